import type { ClusterView } from '../control/view.js';
import type { QuotaLedger } from '../tenancy/quotas/ledger.js';
import { Scheduler, type Strain } from '../tenancy/scheduling/scheduler.js';
import type { Cluster } from './cluster.js';
import type { NodeParts } from './parts.js';

const CALL_TIMEOUT_MS = 1000;
/** A peer that replicates less than 1 MB/s here is not what made a write late. */
const SUSPECT_BYTES_PER_MS = 1000;

export interface SchedulerWiring extends NodeParts {
  readonly view: ClusterView;
  readonly ledger: QuotaLedger;
}

/** Gives the scheduler the tenants' weights, and a way to slow the floods that reach this node through its peers. */
export function wireScheduler(parts: SchedulerWiring, { calls, replicas }: Cluster): Scheduler {
  const { view, ledger, settings, teardown } = parts;
  const complain = calls.define('slow-to', (strain: Strain) => {
    scheduler.strained(strain, true);
    return Promise.resolve(true);
  });
  let before = { atMs: -Infinity, bytes: new Map<number, number>() };
  const scheduler: Scheduler = new Scheduler({
    ...parts,
    paceMin: settings['scheduler.pace.min.percent'] / 100,
    slackMs: settings['scheduler.slack.ms'],
    quotasOf: (tenant) => view.tenants.get(tenant)?.quotas,
    timed: (tenant, durationMs) => ledger.meterOf(tenant).take('request.time', durationMs),
    late(strain, nowMs) {
      if (view.tenants.size === 1) return;
      const bytes = replicas.receivedBytesByPeer();
      for (const [nodeId, total] of bytes) {
        const bytesPerMs = (total - (before.bytes.get(nodeId) ?? 0)) / (nowMs - before.atMs);
        if (bytesPerMs >= SUSPECT_BYTES_PER_MS) void complain(nodeId, strain, CALL_TIMEOUT_MS);
      }
      before = { atMs: nowMs, bytes };
    },
  });
  teardown.add(view.subscribe(({ tenants }) => tenants.forEach((name) => scheduler.reconfigure(name))));
  teardown.add(() => scheduler.close());
  return scheduler;
}
