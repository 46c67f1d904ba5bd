import { ErrorCode } from '../../../wire/errors.js';
import { ListOffsets } from '../../../wire/generated/list-offsets.js';
import { groupBy } from '../../platform/lists.js';
import type { SourceClient } from './client.js';

export const Landmark = { Latest: -1, Earliest: -2 } as const;

export interface SourcePartition {
  readonly topic: string;
  readonly index: number;
}

/** Groups partitions as requests list them. */
export function byTopic<Item extends SourcePartition>(items: Iterable<Item>): [string, Item[]][] {
  return [...groupBy(items, ({ topic }) => topic)];
}

/** For partitions that the broker leads: one offset each, in order, or undefined where it answered with an error. */
export async function listOffsets(
  client: SourceClient,
  nodeId: number,
  partitions: readonly SourcePartition[],
  timestamp: number,
  isolationLevel = 0,
): Promise<(number | undefined)[]> {
  const topics = byTopic(partitions).map(([name, items]) => ({
    name,
    partitions: items.map(({ index }) => ({ partitionIndex: index, timestamp })),
  }));
  const reply = await client.send(nodeId, ListOffsets, { replicaId: -1, isolationLevel, topics, timeoutMs: 10_000 });
  const found = new Map<string, number>();
  for (const { name, partitions: answers } of reply.topics) {
    for (const { partitionIndex, errorCode, offset } of answers) {
      if (errorCode === ErrorCode.None && offset >= 0 && Number.isSafeInteger(offset))
        found.set(`${name}/${partitionIndex}`, offset);
    }
  }
  return partitions.map(({ topic, index }) => found.get(`${topic}/${index}`));
}
