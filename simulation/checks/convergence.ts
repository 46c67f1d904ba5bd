// What must come to hold once every fault has ended.
import type { PartitionInfo } from '../../src/control/view.js';
import type { Partition } from '../../src/partition/partition.js';
import { DamageError } from '../../src/storage/errors.js';
import { splitBatches } from '../../wire/records.js';
import type { Cluster } from '../cluster.js';
import { checkCompactedCopy, checkProducers, findUncompacted } from './compaction.js';
import { recordsOf } from './history.js';

/** Far more than any timeout or backoff of the broker. */
export const PATIENCE_MS = 60_000;
const REPAIR_POLL_MS = 100;

/** Waits for a condition that returns what is still missing, if anything. */
export async function demand(cluster: Cluster, missing: () => string | undefined, rule = 'progress'): Promise<void> {
  const { world } = cluster;
  if (!(await world.until(() => missing() === undefined, PATIENCE_MS))) world.violate(rule, missing()!);
}

/** Waits for full voter sets and equal copies, then reads every copy back and holds it against the history. */
export async function demandConvergence(cluster: Cluster): Promise<void> {
  await demand(cluster, () => findUnsettled(cluster));
  const copies = copiesOf(cluster);
  for (const copy of copies) checkProducers(cluster, copy);
  await Promise.all(copies.map((copy) => readBack(cluster, copy)));
  const compacted = copies.filter(({ config }) => config.isCompacted);
  await demand(cluster, () => {
    const late = compacted.find((copy) => !copy.log.deleted && findUncompacted(copy) !== undefined);
    return late && `${cluster.historyOf(late.info).name} ${findUncompacted(late)}`;
  });
  await Promise.all(compacted.map((copy) => readBack(cluster, copy)));
}

/** Waits until timeouts and markers have ended every transaction, on every copy. */
export async function demandStability(cluster: Cluster): Promise<void> {
  await demand(cluster, () => findUnsettled(cluster));
  await demand(cluster, () => findHanging(cluster), 'no transaction hangs');
}

function copiesOf({ machines }: Cluster): Partition[] {
  return machines.flatMap(({ node }) => [...(node?.partitions.byLogId.values() ?? [])]);
}

function findHanging(cluster: Cluster): string | undefined {
  for (const { info, producers } of copiesOf(cluster)) {
    const { name, stableOffset, endOffset } = cluster.historyOf(info);
    if (stableOffset < endOffset) return `${name} has no marker for the batch at ${stableOffset}`;
    // A follower that nobody reads is not told of the last commit.
    const ownOffset = producers.transactions?.stableOffset(endOffset) ?? endOffset;
    if (ownOffset < endOffset) return `a copy of ${name} is stable only to ${ownOffset}`;
  }
  return undefined;
}

export function findUnsettled(cluster: Cluster): string | undefined {
  const stopped = cluster.machines.find(({ node }) => node === undefined);
  if (stopped !== undefined) return `${stopped.host} has not started`;
  if (cluster.view!.tombstones.size > 0) return 'the data of a deleted topic has not been removed';
  const partitions = cluster.allPartitions();
  if (partitions.length === 0) return 'the cluster has not become ready';
  for (const info of partitions) {
    const trouble = troubleWith(cluster, info);
    if (trouble !== undefined) return `${cluster.historyOf(info).name} ${trouble}`;
  }
  return undefined;
}

function troubleWith(cluster: Cluster, info: PartitionInfo): string | undefined {
  const { leader, epoch, nodeIds, voters, nextVoters } = info.assignment;
  if (leader === null || cluster.copyOn(leader.nodeId, info)?.leader?.epoch !== epoch) return 'has no leader';
  if (nextVoters !== null || voters.length !== nodeIds.length) return 'is changing its voters';
  const history = cluster.historyOf(info);
  for (const { nodeId, host } of cluster.machines) {
    const log = cluster.copyOn(nodeId, info)?.log;
    if (nodeIds.includes(nodeId) !== (log !== undefined)) return `has ${log ? 'a stray' : 'no'} copy on ${host}`;
    if (log === undefined) continue;
    const { replicaId } = log.state.identity;
    if (!voters.some((voter) => voter.replicaId === replicaId)) return `has no voter on ${host}`;
    const isLevel = log.state.endOffset === history.endOffset && log.durable.offset === history.endOffset;
    if (!isLevel || log.durable.epoch !== epoch) return `is not level on ${host}`;
  }
  return undefined;
}

async function readBack(cluster: Cluster, copy: Partition): Promise<void> {
  const { info, log } = copy;
  const { world } = cluster;
  const history = cluster.historyOf(info);
  const { state } = log;
  const endOffset = Math.min(state.endOffset, history.endOffset);
  const deadlineMs = world.nowMs + PATIENCE_MS;
  const before = { ...state.compaction, startOffset: state.startOffset };
  const offsets: number[] = [];
  for (let offset = 0; (offset = Math.max(offset, state.startOffset)) < endOffset && !log.deleted;) {
    try {
      // The disk is read even where memory has the records too.
      const slice = await (offset < state.flushedOffset
        ? log.readSegment(state.segmentHolding(offset), offset, endOffset, Infinity)
        : log.read(offset, endOffset, Infinity));
      offset = history.checkRead(slice.chunks[0]!, offset, world.nowMs);
      if (history.keys)
        offsets.push(
          ...splitBatches(slice.chunks[0]!)
            .flatMap(recordsOf)
            .map((record) => record.offset),
        );
    } catch (error) {
      if (!(error instanceof DamageError)) throw error;
      if (world.nowMs > deadlineMs) history.violate('progress', `${error.message}, and stays so`);
      await world.sleep(REPAIR_POLL_MS);
    }
  }
  if (!log.deleted && endOffset === history.endOffset) checkCompactedCopy(cluster, copy, offsets, before);
}
