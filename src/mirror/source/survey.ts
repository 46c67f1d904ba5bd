import type { SourceClient } from './client.js';
import { SourceError } from './connection.js';
import { listOffsets, type SourcePartition } from './offsets.js';
import type { NamedTopic } from './topics.js';

/** A topic's name holds no slash. */
export function placeOf({ topic, index }: SourcePartition): string {
  return `${topic}/${index}`;
}

/** By `placeOf`, without the partitions whose leader does not answer. `topics` come from the client's last metadata. */
export async function surveyOffsets(
  client: SourceClient,
  topics: readonly NamedTopic[],
  timestamp: number,
): Promise<Map<string, number>> {
  const byLeader = new Map<number, SourcePartition[]>();
  for (const { name, partitions } of topics) {
    for (const { leaderId, partitionIndex: index } of partitions)
      (byLeader.get(leaderId) ?? byLeader.set(leaderId, []).get(leaderId)!).push({ topic: name, index });
  }
  const found = new Map<string, number>();
  await Promise.all(
    Array.from(byLeader, async ([nodeId, partitions]) => {
      const offsets = await orSourceError(listOffsets(client, nodeId, partitions, timestamp));
      for (const [at, offset] of offsets instanceof SourceError ? [] : offsets.entries())
        if (offset !== undefined) found.set(placeOf(partitions[at]!), offset);
    }),
  );
  return found;
}

export async function orSourceError<Value>(attempt: Promise<Value>): Promise<Value | SourceError> {
  try {
    return await attempt;
  } catch (error) {
    if (error instanceof SourceError) return error;
    throw error;
  }
}
