// Asks every node for offsets all the time, whether it should know them or not, so that a stale owner's answer is seen.
import { setTimeout as sleep } from 'node:timers/promises';
import { ConnectionClosedError, WireClient } from '../../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../../wire/errors.js';
import { ListOffsets } from '../../../wire/generated/list-offsets.js';
import { OffsetFetch } from '../../../wire/generated/offset-fetch.js';
import { SpecialTime } from '../../support/requests.js';
import { range } from '../../support/values.js';
import { type History, LIBRARIES, PARTITION_COUNT, TOPIC } from './history.js';

const PACE_MS = 250;

export async function observe(address: string, history: History, signal: AbortSignal): Promise<void> {
  let client: WireClient | undefined;
  while (!signal.aborted) {
    if (!client?.isOpen) client = await WireClient.connect(address).catch(() => undefined);
    try {
      if (client !== undefined) await readOffsets(client, history);
    } catch (error) {
      if (!(error instanceof ConnectionClosedError)) throw error;
    }
    await sleep(PACE_MS);
  }
  client?.close();
}

/** The requests are all written before this first waits. */
export async function readOffsets(client: WireClient, history: History): Promise<void> {
  const startMs = performance.now();
  const partitionIndexes = range(PARTITION_COUNT);
  const readLatest = async () => {
    const partitions = partitionIndexes.map((partitionIndex) => ({ partitionIndex, timestamp: SpecialTime.Latest }));
    const { topics } = await client.send(ListOffsets, 7, { replicaId: -1, topics: [{ name: TOPIC, partitions }] });
    for (const { partitionIndex: partition, errorCode, offset } of topics.flatMap((topic) => topic.partitions)) {
      if (errorCode !== ErrorCode.None) continue;
      history.latestReadings.push({ partition, offset, startMs, endMs: performance.now() });
    }
  };
  const readCommitted = async (groupId: string) => {
    const reply = await client.send(OffsetFetch, 7, { groupId, topics: [{ name: TOPIC, partitionIndexes }] });
    for (const found of reply.topics.flatMap((topic) => topic.partitions)) {
      const { partitionIndex: partition, committedOffset: offset } = found;
      if (reply.errorCode !== ErrorCode.None || found.errorCode !== ErrorCode.None) continue;
      history.committedReadings.push({ groupId, partition, offset, startMs, endMs: performance.now() });
    }
  };
  await Promise.all([readLatest(), ...LIBRARIES.map(readCommitted)]);
}
