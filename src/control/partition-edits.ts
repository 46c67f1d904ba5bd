import { ErrorCode } from '../../wire/errors.js';
import type { Clock } from '../platform/clock.js';
import type { Assignment } from '../replication/assignment.js';
import type { AssignmentWriter } from './assignment-writer.js';
import { Refusal } from './refusal.js';
import type { ClusterView, PartitionInfo } from './view.js';

const LOOK_AGAIN_MS = 20;

export const UNKNOWN_PARTITION = new Refusal(ErrorCode.UnknownTopicOrPartition, 'There is no such topic or partition.');
const UNFINISHED = new Refusal(
  ErrorCode.RequestTimedOut,
  'The change was not confirmed in time. It may still take effect.',
);

/** Looks at a partition as it now stands, and gives an outcome, or a record to write, or asks to look again later. */
export type Edit = () => 'done' | Refusal | Assignment | 'wait';

export interface EditParts {
  readonly view: ClusterView;
  readonly writer: AssignmentWriter;
  readonly clock: Clock;
  readonly isStopped: () => boolean;
}

/**
 * Repeats each edit until it has an outcome, and resolves to those that were refused. A write is never taken to have
 * worked: the edit sees its effect in the view, or decides again from whatever record won.
 */
export async function editPartitions(
  { view, writer, clock, isStopped }: EditParts,
  edits: ReadonlyMap<PartitionInfo, Edit>,
  timeoutMs: number,
): Promise<Map<PartitionInfo, Refusal>> {
  const deadlineMs = clock.monotonicMs() + timeoutMs;
  const open = new Map(edits);
  const refusals = new Map<PartitionInfo, Refusal>();
  for (;;) {
    for (const [partition, edit] of open) {
      const step = !view.holds(partition.topic) ? UNKNOWN_PARTITION : writer.isPending(partition) ? 'wait' : edit();
      if (step instanceof Refusal) refusals.set(partition, step);
      if (step instanceof Refusal || step === 'done') open.delete(partition);
      else if (step !== 'wait') writer.propose(partition, step, () => {});
    }
    if (open.size === 0 || clock.monotonicMs() >= deadlineMs || isStopped()) break;
    await new Promise<void>((resolve) => clock.after(LOOK_AGAIN_MS, resolve));
  }
  for (const partition of open.keys()) refusals.set(partition, UNFINISHED);
  return refusals;
}
