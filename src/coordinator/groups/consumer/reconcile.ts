// How one member moves towards its target. It gives partitions up before it gets a new epoch, and gets a partition
// only once nobody holds it.
import type { ConsumerGroup } from './group.js';
import {
  countPartitions,
  grantsFor,
  includes,
  isSubset,
  overlap,
  type PartitionSet,
  somePartition,
} from './partitions.js';
import { type Grants, NO_GRANTS } from './records.js';
import type { Consumer } from './roster.js';

/** Takes the next step. `owned` is what the member says it reads, if it says. `knownEpoch` is the epoch that it has. */
export function reconcile(
  group: ConsumerGroup,
  member: Consumer,
  owned: PartitionSet | undefined,
  knownEpoch: number,
): void {
  if (!group.unsettled.has(member)) return;
  const { holding, target } = member;
  const { assigned, revoking } = holding;
  const mayRead = (grants: Grants): boolean => grants.size > 0 && (owned === undefined || overlap(grants, owned));
  if (mayRead(revoking)) return;
  member.patience.cancel();

  const epoch = group.assignmentEpoch;
  const surplus = grantsFor(assigned, assigned, epoch, (topicId, index) => !includes(target, topicId, index));
  if (mayRead(surplus)) {
    const kept = grantsFor(assigned, assigned, epoch, (topicId, index) => includes(target, topicId, index));
    group.hold(member, { ...holding, assigned: kept, revoking: surplus });
    group.waitFor(member);
    return;
  }

  if (holding.epoch !== epoch || surplus.size > 0 || revoking.size > 0 || canTakeMore(group, member)) {
    const isAvailable = (topicId: string, index: number): boolean =>
      includes(assigned, topicId, index) || includes(revoking, topicId, index) || !group.members.isHeld(topicId, index);
    const granted = grantsFor(target, assigned, epoch, isAvailable);
    const isSame = surplus.size === 0 && isSubset(granted, assigned);
    group.hold(member, {
      epoch,
      previousEpoch: knownEpoch,
      assigned: isSame ? assigned : granted,
      revoking: NO_GRANTS,
    });
  }
  if (countPartitions(member.holding.assigned) < countPartitions(target)) return;
  group.unsettled.delete(member);
  if (group.state === 'Stable') group.context.events.rebalanced(group.key, epoch, group.members.size);
}

/** Whether a partition that the member waits for has been released. */
export function canTakeMore({ members }: ConsumerGroup, { target }: Consumer): boolean {
  return somePartition(target, (topicId, index) => !members.isHeld(topicId, index));
}
