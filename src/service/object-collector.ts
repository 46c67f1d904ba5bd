import type { Settings } from '../config/settings.js';
import type { Garbage } from '../coordinator/objects/machine.js';
import type { ObjectMetrics } from '../objects/object-metrics.js';
import { type ObjectStore, ObjectStoreError } from '../objects/store.js';
import type { Clock } from '../platform/clock.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { ObjectCatalog } from './object-catalog.js';

const DELETES_AT_ONCE = 16;

export interface ObjectCollectorParts {
  readonly catalog: ObjectCatalog;
  readonly store: ObjectStore;
  readonly objectMetrics: ObjectMetrics;
  readonly settings: Settings;
  readonly clock: Clock;
}

/**
 * Deletes the doomed objects of the catalog's partitions that this node leads. It acts only on committed entries, and
 * a doomed object never returns, so a collector that has been replaced does no harm.
 */
export async function collectObjects(parts: ObjectCollectorParts): Promise<void> {
  const { catalog, settings, clock } = parts;
  const { runtime } = catalog;
  const graceMs = settings['object.store.grace.ms'];
  if (!runtime.machines().some((machine) => machine.hasWorkDue(clock.wallMs(), graceMs))) return;
  for (const index of catalog.ledIndexes()) {
    for (let hasMore = true; hasMore;) {
      const garbage = await runtime.write<Garbage[]>(
        index,
        (machine) => machine.findGarbage(clock.wallMs(), graceMs),
        () => [],
      );
      const { deleted, absent } = await deleteAll(parts, garbage);
      const isNoted = await runtime.write(
        index,
        (machine) => ({
          records: [...machine.forget(deleted), ...machine.lookAgain(absent, clock.wallMs())],
          reply: true,
        }),
        () => false,
      );
      hasMore = isNoted && deleted.length + absent.length > 0;
    }
  }
}

/** Stops when a whole wave fails, which is how an outage looks. One object that cannot go holds up no other. */
async function deleteAll(
  { store, objectMetrics }: ObjectCollectorParts,
  garbage: Garbage[],
): Promise<Record<'deleted' | 'absent', Garbage[]>> {
  const deleted: Garbage[] = [];
  const absent: Garbage[] = [];
  const remove = async (item: Garbage): Promise<void> => {
    const { owner, entry } = item;
    try {
      if (entry.isUnfinished === true && (await store.stat(entry.key)) === undefined) return void absent.push(item);
      await store.delete(entry.key);
      objectMetrics.deleted.cell(entry.kind).value++;
      deleted.push(item);
    } catch (error) {
      if (!(error instanceof ObjectStoreError)) throw error;
      objectMetrics.failed('delete', owner.tenant, entry.key, error);
    }
  };
  for (let first = 0; first < garbage.length; first += DELETES_AT_ONCE) {
    const countBefore = deleted.length + absent.length;
    await Promise.all(garbage.slice(first, first + DELETES_AT_ONCE).map(remove));
    if (deleted.length + absent.length === countBefore) break;
  }
  return { deleted, absent };
}

/** Each node counts the partitions of the catalog that it leads, so the cluster's figures are sums. */
export function exportCatalogMetrics(
  { runtime }: ObjectCatalog,
  metrics: Metrics,
  clock: Clock,
  graceMs: number,
): void {
  const gauge = (name: string, help: string, figure: 'count' | 'bytes'): void =>
    metrics.gauge(name, help, ['tenant', 'kind', 'state'], (emit) => {
      const sums = new Map<string, number>();
      for (const [tenant, usage] of runtime.machines().flatMap((machine) => [...machine.usage])) {
        for (const [kind, tallies] of Object.entries(usage)) {
          for (const [state, tally] of Object.entries(tallies)) {
            const labels = `${tenant}/${kind}/${state}`;
            sums.set(labels, (sums.get(labels) ?? 0) + tally[figure]);
          }
        }
      }
      for (const [labels, sum] of sums) emit(sum, ...labels.split('/'));
    });
  gauge('quorate_objects', 'Objects in the parts of the catalog that this node leads.', 'count');
  gauge('quorate_object_bytes', 'Size of the objects in the parts of the catalog that this node leads.', 'bytes');
  const orphansHelp = 'Objects that nothing refers to, and that are still in the store after their grace period.';
  metrics.gauge('quorate_object_orphans', orphansHelp, [], (emit) =>
    emit(runtime.machines().reduce((sum, machine) => sum + [...machine.overdue(clock.wallMs(), graceMs)].length, 0)),
  );
}
