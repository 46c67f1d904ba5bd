// What must hold of tiered partitions and of the object store.
import type { PartitionInfo } from '../../src/control/view.js';
import { isMarkKey } from '../../src/objects/marked-store.js';
import type { Partition } from '../../src/partition/partition.js';
import { batchBaseOffset, batchEndOffset, batchSizeBytes } from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import { Connection } from '../clients/connection.js';
import { Consumer } from '../clients/consumer.js';
import type { Cluster } from '../cluster.js';
import type { ObjectServer } from '../fakes/objects.js';
import { demand, PATIENCE_MS } from './convergence.js';
import { recordsOf } from './history.js';

/** Past any jump of a clock, by which an object's grace period may have been stamped. */
const LATER_MS = 700_000;
const RETRY_MS = 20;

/** The first offset of the range that is in no object that has been read back. It looks at the bytes alone. */
export function findUnstored(server: ObjectServer, { topic, index }: PartitionInfo, from: number, to: number) {
  const spans = [...server.objects]
    .filter(([key]) => key.includes(`/${topic.topicId}/${index}.`) && server.readBack.has(key))
    .map(([, bytes]) => spanOf(bytes))
    .toSorted((a, b) => a.baseOffset - b.baseOffset);
  let offset = from;
  for (const { baseOffset, endOffset } of spans) if (baseOffset <= offset) offset = Math.max(offset, endOffset);
  return offset < to ? offset : undefined;
}

function spanOf(object: Buffer): { baseOffset: number; endOffset: number } {
  const indexAt = object.lastIndexOf('QRIX');
  let endOffset = -1;
  for (let at = 0; at + 61 <= indexAt && batchSizeBytes(object, at) > 0; at += batchSizeBytes(object, at))
    endOffset = batchEndOffset(object, at);
  return { baseOffset: batchBaseOffset(object, 0), endOffset };
}

/** Every record that is kept can be read, and the store comes to hold exactly what the leaders list. */
export async function demandWholeTiers(cluster: Cluster): Promise<void> {
  const tiered = cluster.allPartitions().filter(({ topic }) => topic.record.config['remote.storage.enable'] === 'true');
  if (tiered.length === 0) return;
  for (const info of tiered) await replay(cluster, info);
  for (const { process } of cluster.machines) if (process !== undefined) process.wallSkewMs = LATER_MS;
  await demand(cluster, () => findStray(cluster, tiered), 'no object is lost or orphaned');
  for (const info of tiered) await replay(cluster, info);
}

function leaderOf(cluster: Cluster, info: PartitionInfo): Partition | undefined {
  const { leader } = info.assignment;
  return leader === null ? undefined : cluster.copyOn(leader.nodeId, info);
}

function findStray(cluster: Cluster, tiered: readonly PartitionInfo[]): string | undefined {
  const listed = new Set<string>();
  for (const info of tiered) {
    const copy = leaderOf(cluster, info);
    const manifest = copy?.remote?.manifest;
    if (manifest === undefined) return `${cluster.historyOf(info).name} has not read the catalog`;
    const { startOffset, flushedOffset } = copy!.log.state;
    if (copy!.config.localRetention.retentionMs >= 0 && startOffset < Math.min(flushedOffset, copy!.decidedOffset))
      return `${cluster.historyOf(info).name} keeps old records on its disks`;
    for (const { key } of manifest.segments) listed.add(key);
  }
  const { objects } = cluster.objects;
  const dangling = [...listed].find((key) => !objects.has(key));
  const orphan = [...objects.keys()].find((key) => !listed.has(key) && !isMarkKey(key));
  return (dangling && `${dangling} is listed, and not stored`) ?? (orphan && `${orphan} is stored, and not listed`);
}

async function replay(cluster: Cluster, info: PartitionInfo): Promise<void> {
  const { world } = cluster;
  const history = cluster.historyOf(info);
  const consumer = new Consumer(cluster, info, world.dice.chance(0.5));
  const standing = () => {
    const copy = leaderOf(cluster, info);
    return [copy?.remote?.manifest, copy?.log.state.startOffset, copy?.log.state.compaction.horizonOffset];
  };
  const before = standing();
  const deadlineMs = world.nowMs + PATIENCE_MS;
  const offsets: number[] = [];
  consumer.onRecords = (batches) => {
    if (history.keys) for (const { offset } of splitBatches(batches).flatMap(recordsOf)) offsets.push(offset);
  };
  let connection: Connection | undefined;
  while (consumer.position < history.stableOffset) {
    const { position } = consumer;
    connection = Connection.to(cluster, cluster.rumouredLeader(info), connection);
    await consumer.fetch(connection, world.dice.pick([2000, 1 << 20]));
    if (world.nowMs > deadlineMs) history.violate('progress', `a replay is stuck at ${position}`);
    if (consumer.position === position) await world.sleep(RETRY_MS);
  }
  // A reader that compaction or retention overtakes may miss a tombstone.
  const isSteady = standing().every((value, at) => value === before[at]);
  const key = isSteady ? history.keys?.revivedKey(offsets) : undefined;
  if (key !== undefined) history.violate('deleted keys stay deleted', `a replay has a value for ${key}`);
  const cleanOffset = leaderOf(cluster, info)?.remote?.cleanOffset ?? 0;
  if (cleanOffset > 0) world.reach('remote segments were compacted');
}
