import type { Membership } from '../control/membership.js';
import type { PartitionInfo } from '../control/view.js';
import { type Clock, sleep } from '../platform/clock.js';
import { addToList } from '../platform/lists.js';

const ASK_AGAIN_MS = 50;

export interface AskingParts {
  readonly membership: Membership;
  readonly clock: Clock;
  readonly isStopped: () => boolean;
}

/**
 * Asks each leader about its partitions, and asks again while elections move them. `ask` gives an answer for each
 * partition, or null for one that the node does not serve. Those without an answer in time are left out.
 */
export async function askLeaders<Answer>(
  { membership, clock, isStopped }: AskingParts,
  partitions: readonly PartitionInfo[],
  timeoutMs: number,
  ask: (nodeId: number, indexes: number[]) => Promise<readonly (Answer | null)[] | undefined>,
): Promise<Map<number, Answer>> {
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  const answers = new Map<number, Answer>();
  for (;;) {
    const byLeader = new Map<number, number[]>();
    for (const partition of partitions) {
      const nodeId = answers.has(partition.index) ? undefined : membership.leaderOf(partition)?.nodeId;
      if (nodeId !== undefined) addToList(byLeader, nodeId, partition.index);
    }
    await Promise.all(
      Array.from(byLeader, async ([nodeId, indexes]) => {
        for (const [at, answer] of ((await ask(nodeId, indexes)) ?? []).entries())
          if (answer !== null) answers.set(indexes[at]!, answer);
      }),
    );
    if (answers.size === partitions.length || clock.monotonicMs() >= deadlineMs || isStopped()) return answers;
    await sleep(clock, ASK_AGAIN_MS);
  }
}
