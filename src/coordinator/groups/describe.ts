import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { AnyGroup } from './any-group.js';
import { Group } from './group.js';
import type { MemberIdentity } from './messages.js';
import type { Holdings } from './ownership.js';
import type { GroupKey, GroupState, StoredOffset } from './records.js';

export interface MemberDescription extends MemberIdentity {
  readonly clientId: string;
  readonly clientHost: string;
  readonly memberMetadata: Buffer;
  readonly memberAssignment: Buffer;
}

export interface GroupDescription {
  readonly errorCode: ErrorCode;
  readonly groupId: string;
  /** Why a group is called `Dead`. */
  readonly absence?: string;
  /** `Dead` if there is no such classic group, and empty beside an error. */
  readonly groupState: GroupState | 'Dead' | '';
  readonly protocolType: string;
  readonly protocolName: string;
  readonly members: MemberDescription[];
}

export interface GroupSummary {
  readonly groupId: string;
  readonly groupState: AnyGroup['state'];
  readonly groupType: 'classic' | 'consumer';
  readonly protocolType: string;
}

/** What lag is measured from. */
export interface GroupStanding {
  /** The same object for as long as this coordinator has the group. */
  readonly key: GroupKey;
  readonly state: AnyGroup['state'];
  readonly memberCount: number;
  /** By topic id, then by partition. Later commits show in it. */
  readonly offsets: ReadonlyMap<string, ReadonlyMap<number, StoredOffset>>;
  /** The partitions that its members hold at the time of the call. */
  readonly holdings: () => Iterable<Holdings>;
}

export function describeRefusal(errorCode: ErrorCode, groupId: string): GroupDescription {
  return { errorCode, groupId, groupState: '', protocolType: '', protocolName: '', members: [] };
}

/** As in Kafka, a group that is rebalancing shows no protocol or metadata, and the assignments that it is replacing. */
export function describeGroup(groupId: string, group: AnyGroup | undefined): GroupDescription {
  if (!(group instanceof Group)) {
    const absence = group === undefined ? `Group ${groupId} not found.` : `Group ${groupId} is not a classic group.`;
    return { ...describeRefusal(ErrorCode.None, groupId), groupState: 'Dead', absence };
  }
  const isStable = group.state === 'Stable';
  return {
    groupId,
    groupState: group.state,
    protocolType: group.protocolType,
    errorCode: ErrorCode.None,
    protocolName: isStable ? (group.protocolName ?? '') : '',
    members: Array.from(group.members, (member) => ({
      memberId: member.memberId,
      groupInstanceId: member.profile.groupInstanceId,
      clientId: member.profile.clientId,
      clientHost: member.profile.clientHost,
      memberMetadata: isStable ? group.metadataOf(member) : EMPTY_BYTES,
      memberAssignment: member.assignment,
    })),
  };
}

export function summarizeGroup(group: AnyGroup): GroupSummary {
  const groupType = group instanceof Group ? 'classic' : 'consumer';
  return { groupId: group.key.groupId, groupState: group.state, groupType, protocolType: group.protocolType };
}
