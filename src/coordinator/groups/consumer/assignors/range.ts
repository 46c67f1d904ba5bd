import type { Work } from '../pacer.js';
import type { PartitionSet } from '../partitions.js';
import { type Assignee, poolsOf } from './assignor.js';

/** Cuts each topic into consecutive runs, so topics of equal size and subscribers are split alike, as joins need. */
export function* assignRanges(assignees: readonly Assignee[]): Work<PartitionSet[]> {
  const all = assignees.map((assignee) => ({ ...assignee, target: new Map<string, Set<number>>() }));
  for (const { topics, members } of yield* poolsOf(all)) {
    for (const { topicId, partitionCount } of topics) {
      let next = 0;
      for (const [position, { target }] of members.entries()) {
        if (next === partitionCount) break;
        const length = Math.ceil((partitionCount - next) / (members.length - position));
        target.set(topicId, new Set(Array.from({ length }, () => next++)));
        yield 2 + length;
      }
    }
  }
  return all.map(({ target }) => target);
}
