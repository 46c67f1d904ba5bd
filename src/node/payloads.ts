import type { Reference } from '../../wire/references.js';
import type { GroupRouter } from '../service/group-router.js';
import type { ObjectCatalog } from '../service/object-catalog.js';
import { Budget } from '../service/payloads/budget.js';
import { type KeeperParts, PayloadKeeper } from '../service/payloads/keeper.js';
import { Links } from '../service/payloads/links.js';
import { Pace } from '../service/payloads/pace.js';
import { defineRegistry } from '../service/payloads/registry.js';
import { type PayloadParts, PayloadService } from '../service/payloads/service.js';
import { payloadKey, Vault } from '../service/payloads/vault.js';
import { defineAskGroups } from '../service/payloads/waiting.js';
import type { Foundation } from './foundation.js';
import type { Objects } from './objects.js';
import { every, type NodeParts } from './parts.js';

/** Each review walks all the payloads that this node's share of the catalog knows. */
const REVIEW_MS_MAX = 10_000;

type PayloadWiring = NodeParts &
  Foundation &
  Pick<KeeperParts, 'calls' | 'membership' | 'partitionOf' | 'isStopped'> &
  Pick<PayloadParts, 'counters' | 'meterOf' | 'links'> & { readonly router: GroupRouter };

/** Undefined on a node without a store, which still answers for its logs and its share of the catalog. */
export function wirePayloads(
  parts: PayloadWiring,
  { store, catalog, objectMetrics }: Objects,
): PayloadService | undefined {
  const { settings, clock, metrics, scratch } = parts;
  const { clusterId } = parts.identity;
  const shared = { ...parts, registry: defineRegistry(catalog), inFlight: new Set<string>() };
  const keyOf = (reference: Reference): string => payloadKey(clusterId, reference);
  const keeper = new PayloadKeeper({
    ...shared,
    catalog,
    keyOf,
    askGroups: defineAskGroups(parts.calls, parts.router),
  });
  if (store === undefined || scratch === undefined) return undefined;
  every(parts, Math.min(settings['log.retention.check.interval.ms'], REVIEW_MS_MAX), () => keeper.sweep());

  const pace = new Pace(clock);
  const memory = new Budget(settings['payload.memory.bytes'], clock);
  const disk = new Budget(settings['payload.spool.bytes'], clock);
  const memoryHelp = 'The part of payload.memory.bytes that transfers of large payloads hold.';
  metrics.gauge('quorate_payload_memory_bytes', memoryHelp, [], (emit) => emit(memory.usedBytes));
  const diskHelp = 'The part of payload.spool.bytes that large requests hold.';
  metrics.gauge('quorate_payload_spool_bytes', diskHelp, [], (emit) => emit(disk.usedBytes));
  const inlineHelp = 'Batches whose large values stayed in the log because the object store was down.';
  return new PayloadService({
    ...shared,
    vault: new Vault({ store, objectMetrics, pace, clusterId, clock }),
    pace,
    keptInline: metrics.counter('quorate_payload_inline_batches_total', inlineHelp, ['tenant']),
    memory,
    disk,
    scratch,
  });
}

export function wireLinks({ settings, clock }: NodeParts, { registration, view }: Foundation): Links {
  const findSecret = async (): Promise<string> => view.loginKey?.key ?? registration.findLoginKey();
  return new Links({ findSecret, validMs: settings['payload.url.expiry.ms'], clock });
}

/** What the tenant's payloads take, in the parts of the catalog that this node leads. */
export function payloadBytesOf({ runtime }: ObjectCatalog, tenant: string): number {
  return runtime.machines().reduce((sum, { usage }) => {
    const tallies = usage.get(tenant)?.payload;
    return sum + (tallies === undefined ? 0 : tallies.intended.bytes + tallies.live.bytes);
  }, 0);
}
