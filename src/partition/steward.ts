import type { AssignmentWriter } from '../control/assignment-writer.js';
import { nextVoterStep } from '../control/voter-changes.js';
import type { Partition } from './partition.js';

/** What a leader does for its partition besides serving it. Call a few times a second. */
export function tendPartition(partition: Partition, writer: AssignmentWriter): void {
  const { leader, info } = partition;
  partition.review();
  if (leader?.epoch !== info.assignment.epoch || writer.isPending(info)) return;
  const step = nextVoterStep(info.assignment, [leader.self, ...leader.followers]);
  if (step !== undefined) writer.propose(info, step, () => {});
}
