// Changing a group's protocol. A classic group is upgraded while its members keep reading, and goes back once empty.
import { CONSUMER_PROTOCOL_TYPE, readAssignment, readSubscription } from '../../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../../wire/errors.js';
import { Group } from '../group.js';
import { GROUP_RECORDS_BYTES_MAX } from '../limits.js';
import { classicProfile, partitionsByTopicId } from './classic-members.js';
import { ConsumerGroup, FIRST_EPOCH } from './group.js';
import { grantsFor, type PartitionSet } from './partitions.js';
import { NO_GRANTS } from './records.js';

/** A topic's id can be longer than its name, and each partition gains an epoch. */
const GROWTH_FACTOR_MAX = 3;

/** The group that takes the classic one's place, or why there can be none, in which case nothing has changed. */
export function upgrade(classic: Group): ConsumerGroup | string {
  const group = new ConsumerGroup(classic.key, classic.context);
  if (classic.state !== 'Empty' && classic.protocolType !== CONSUMER_PROTOCOL_TYPE)
    return 'its members are not consumers';
  if (classic.members.size >= classic.context.settings['group.consumer.max.size']) return 'it has too many members';
  const carried = [];
  let totalBytes = 0;
  for (const member of classic.members) {
    // One that waits for its first generation has nothing, and joins again.
    if (member.isNew) continue;
    const [protocol] = member.profile.protocols;
    const subscription = protocol && readSubscription(protocol.metadata);
    const assignment = readAssignment(member.assignment);
    if (!subscription || !assignment) return "a member's subscription or assignment cannot be read";
    if (assignment.hasUserData) return 'its assignor passes data of its own, which would be lost';
    const profile = classicProfile(member.profile, classic.protocolName ?? protocol.name, subscription);
    carried.push({ memberId: member.memberId, profile, subscription, assignment });
    totalBytes += 2 * group.members.keyBytesOf(member.memberId) + Buffer.byteLength(JSON.stringify(profile));
    totalBytes += GROWTH_FACTOR_MAX * (protocol.metadata.length + member.assignment.length);
    if (totalBytes > GROUP_RECORDS_BYTES_MAX) return 'it is too large to convert at once';
  }

  for (const member of classic.members) classic.remove(member, ErrorCode.RebalanceInProgress);
  classic.dissolve();
  const epoch = carried.length === 0 ? FIRST_EPOCH : classic.generationId;
  group.epoch = group.assignmentEpoch = epoch;
  const grantFree = (partitions: PartitionSet) =>
    grantsFor(partitions, NO_GRANTS, epoch, (topicId, index) => !group.members.isHeld(topicId, index));
  const members = carried.map(({ memberId, profile, subscription, assignment }) => {
    const member = group.enrol(memberId, profile, group.members.interests.find(profile.subscription));
    const assigned = grantFree(partitionsByTopicId(group, assignment.partitions));
    group.members.hold(member, { epoch, previousEpoch: epoch, assigned, revoking: NO_GRANTS });
    member.target = assigned;
    return { member, owned: partitionsByTopicId(group, subscription.ownedPartitions) };
  });
  for (const { member, owned } of members) {
    group.storeProfile(member);
    // A cooperative member may still be reading what its last assignment took away.
    group.hold(member, { ...member.holding, revoking: grantFree(owned) });
  }
  for (const { holding } of group.members) {
    for (const topicId of [...holding.assigned.keys(), ...holding.revoking.keys()]) {
      const revision = group.context.view.topicById(group.key.tenant, topicId)?.revision ?? 0;
      group.topicRevision = Math.max(group.topicRevision, revision);
    }
  }
  group.storeHeader();
  return group;
}

/** Takes an empty group. */
export function downgrade(group: ConsumerGroup): Group {
  const classic = new Group(group.key, group.context);
  group.dissolve();
  classic.storeHeader();
  return classic;
}
