import type { Grants } from './records.js';

/** Partition indexes by topic id. A member's grants are one too. */
export type PartitionSet = ReadonlyMap<
  string,
  { readonly size: number; has(index: number): boolean; keys(): Iterable<number> }
>;

export interface TopicPartitions {
  readonly topicId: string;
  readonly partitions: readonly number[];
}

export const NO_PARTITIONS: PartitionSet = new Map();

export function includes(set: PartitionSet, topicId: string, index: number): boolean {
  return set.get(topicId)?.has(index) ?? false;
}

export function somePartition(set: PartitionSet, test: (topicId: string, index: number) => boolean): boolean {
  for (const [topicId, indexes] of set) for (const index of indexes.keys()) if (test(topicId, index)) return true;
  return false;
}

export function overlap(first: PartitionSet, second: PartitionSet): boolean {
  return somePartition(first, (topicId, index) => includes(second, topicId, index));
}

export function isSubset(part: PartitionSet, whole: PartitionSet): boolean {
  return !somePartition(part, (topicId, index) => !includes(whole, topicId, index));
}

export function countPartitions(set: PartitionSet): number {
  let count = 0;
  for (const indexes of set.values()) count += indexes.size;
  return count;
}

export function addPartition(set: Map<string, Set<number>>, topicId: string, index: number): void {
  const indexes = set.get(topicId);
  if (indexes === undefined) set.set(topicId, new Set([index]));
  else indexes.add(index);
}

/** The grants that cover those of `set` that pass the test. What `earlier` has keeps its epoch. */
export function grantsFor(
  set: PartitionSet,
  earlier: Grants,
  epoch: number,
  test: (topicId: string, index: number) => boolean,
): Grants {
  const grants = new Map<string, Map<number, number>>();
  for (const [topicId, indexes] of set) {
    const [epochs, earlierEpochs] = [new Map<number, number>(), earlier.get(topicId)];
    for (const index of indexes.keys()) if (test(topicId, index)) epochs.set(index, earlierEpochs?.get(index) ?? epoch);
    if (epochs.size > 0) grants.set(topicId, epochs);
  }
  return grants;
}

export function partitionSetOf(topics: readonly TopicPartitions[]): PartitionSet {
  const set = new Map<string, Set<number>>();
  for (const { topicId, partitions } of topics) for (const index of partitions) addPartition(set, topicId, index);
  return set;
}

export function listPartitions(set: PartitionSet): TopicPartitions[] {
  return Array.from(set, ([topicId, indexes]) => ({ topicId, partitions: [...indexes.keys()].sort((a, b) => a - b) }));
}
