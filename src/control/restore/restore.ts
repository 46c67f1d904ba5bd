import { type Clock, sleep } from '../../platform/clock.js';
import { type Random, randomUuid } from '../../platform/random.js';
import type { StoreFiller } from './filler.js';
import { headKey, readReport, reportingNodeIds } from './reports.js';
import { expectedNodeIds, planRestore, type RestorePlan } from './restore-plan.js';
import type { NodeReport, Snapshot } from './snapshot.js';

const LOOK_AGAIN_MS = 200;

export interface RestoreOptions {
  /** Allows a store that still holds this cluster. */
  readonly replaces: boolean;
  /** Nodes that will not report. */
  readonly lostNodeIds: readonly number[];
  readonly timeoutMs: number;
  readonly clock: Clock;
  readonly random: Random;
  readonly onProgress: (text: string) => void;
}

/** Marks the store, waits until every node has said what it holds, and then writes metadata that fits that. */
export async function restore(
  filler: StoreFiller,
  backup: Snapshot,
  options: RestoreOptions,
): Promise<RestorePlan['findings'] & { nodeIds: number[] }> {
  const { clusterId } = backup;
  await filler.sync();
  const { cluster } = filler;
  if (cluster !== undefined && cluster.clusterId !== clusterId)
    throw new Error(
      `etcd holds cluster ${cluster.clusterId}, but the backup is of ${clusterId}; check etcd.prefix, and that no ` +
        'node with an empty directory was started before this command',
    );
  if (cluster !== undefined && cluster.filling !== 'restore' && !options.replaces)
    throw new Error(
      'etcd holds this cluster already. If an earlier restore got that far, just start the nodes. ' +
        'Otherwise give --replace to overwrite it, which stops every node',
    );
  await filler.begin(clusterId, 'restore');
  const reports = await collectReports(filler, backup, options);
  const { entries, revisionBase, findings } = planRestore(backup, reports, () => randomUuid(options.random));
  await filler.fill(entries, (done, total) => options.onProgress(`Wrote ${done} of ${total} records`));
  await filler.finish(clusterId, revisionBase);
  return { nodeIds: reports.map(({ nodeId }) => nodeId).sort((a, b) => a - b), ...findings };
}

async function collectReports(
  filler: StoreFiller,
  backup: Snapshot,
  { lostNodeIds, timeoutMs, clock, onProgress }: RestoreOptions,
): Promise<NodeReport[]> {
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  const reports = new Map<number, NodeReport>();
  const heads = new Map<number, string>();
  const valueOf = (key: string): string => filler.entries.get(key)!.value;
  for (;;) {
    for (const nodeId of reportingNodeIds(filler.entries.keys())) {
      // A node may be started again on another directory, such as the right one.
      const head = valueOf(headKey(nodeId));
      if (heads.get(nodeId) !== head) reports.set(nodeId, readReport(nodeId, valueOf));
      heads.set(nodeId, head);
    }
    const awaited = expectedNodeIds(backup, [...reports.values()], lostNodeIds).filter(
      (nodeId) => !reports.has(nodeId),
    );
    if (awaited.length === 0 && reports.size > 0) return [...reports.values()];
    const whom = awaited.length === 0 ? 'any node' : `node ${awaited.join(', ')}`;
    if (clock.monotonicMs() >= deadlineMs)
      throw new Error(`no report from ${whom}; run this again, with --without for a node that is gone for good`);
    onProgress(`Waiting for ${whom} to start and report`);
    await sleep(clock, LOOK_AGAIN_MS);
  }
}
