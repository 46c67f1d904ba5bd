import { agreeOnMark, judgeMark, MARK_OWNER } from '../coordinator/objects/mark-rule.js';
import { type MarkedStore, type Sighting, withMark } from '../objects/marked-store.js';
import { ObjectMetrics } from '../objects/object-metrics.js';
import { type ObjectStore, ObjectStoreError } from '../objects/store.js';
import { ObjectCatalog, type ObjectCatalogParts } from '../service/object-catalog.js';
import { collectObjects, exportCatalogMetrics } from '../service/object-collector.js';
import { every, type NodeParts } from './parts.js';

const COLLECT_EVERY_MS = 1000;
const KEEP_MARK_EVERY_MS = 5000;

export interface Objects {
  /** Undefined on a cluster node without `object.store.url`, which still keeps its share of the catalog. */
  readonly store: ObjectStore | undefined;
  readonly catalog: ObjectCatalog;
  readonly objectMetrics: ObjectMetrics;
}

/** The catalog of objects, and its collector. */
export function wireObjects(parts: NodeParts & ObjectCatalogParts, clusterId: string, processId: number): Objects {
  const { objectStore, settings, metrics, clock, teardown } = parts;
  const catalog = new ObjectCatalog(parts);
  const graceMs = settings['object.store.grace.ms'];
  const agree = catalog.define('mark', agreeOnMark).bind(undefined, MARK_OWNER);
  const judge = catalog
    .define('judgeMark', (shelf, sighting: Sighting, { nowMs }) =>
      judgeMark({ processId, graceMs }, shelf, sighting, nowMs),
    )
    .bind(undefined, MARK_OWNER);
  const mayMark = settings['object.store.url'] !== undefined;
  const store = objectStore && withMark(objectStore, { clusterId, agree, judge, mayMark, clock, random: parts.random });
  const objectMetrics = new ObjectMetrics(parts);
  teardown.add(() => store?.close());
  teardown.add(() => catalog.runtime.close());
  exportCatalogMetrics(catalog, metrics, clock, graceMs);
  if (store !== undefined)
    every(parts, COLLECT_EVERY_MS, () => collectObjects({ catalog, store, objectMetrics, settings, clock }));
  if (store !== undefined && mayMark) every(parts, KEEP_MARK_EVERY_MS, () => keepMark(store, catalog, objectMetrics));
  return { store, catalog, objectMetrics };
}

/** The mark's coordinator renews it even while nothing is written, or a copy of an idle cluster could take the store. */
async function keepMark(store: MarkedStore, { runtime }: ObjectCatalog, objectMetrics: ObjectMetrics): Promise<void> {
  const key = runtime.machines().flatMap((machine) => machine.shelf(MARK_OWNER).fence?.markKey ?? [])[0];
  if (key === undefined) return;
  try {
    await store.checkMark();
  } catch (error) {
    if (!(error instanceof ObjectStoreError)) throw error;
    objectMetrics.failed('write', MARK_OWNER.tenant, key, error);
  }
}
