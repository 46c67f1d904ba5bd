import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { Group } from './group.js';
import type { MemberIdentity } from './messages.js';
import type { GroupState } from './records.js';

export interface MemberDescription extends MemberIdentity {
  readonly clientId: string;
  readonly clientHost: string;
  readonly memberMetadata: Buffer;
  readonly memberAssignment: Buffer;
}

export interface GroupDescription {
  readonly errorCode: ErrorCode;
  readonly groupId: string;
  /** `Dead` if there is no such group, and empty beside an error. */
  readonly groupState: GroupState | 'Dead' | '';
  readonly protocolType: string;
  readonly protocolName: string;
  readonly members: MemberDescription[];
}

export interface GroupSummary {
  readonly groupId: string;
  readonly groupState: GroupState;
  readonly protocolType: string;
}

export function describeRefusal(errorCode: ErrorCode, groupId: string): GroupDescription {
  return { errorCode, groupId, groupState: '', protocolType: '', protocolName: '', members: [] };
}

/** The protocol, metadata and assignments are shown only for a stable group, since a rebalance is replacing them. */
export function describeGroup(groupId: string, group: Group | undefined): GroupDescription {
  if (group === undefined) return { ...describeRefusal(ErrorCode.None, groupId), groupState: 'Dead' };
  const isStable = group.state === 'Stable';
  return {
    ...summarizeGroup(group),
    errorCode: ErrorCode.None,
    protocolName: isStable ? (group.protocolName ?? '') : '',
    members: Array.from(group.members, (member) => ({
      memberId: member.memberId,
      groupInstanceId: member.profile.groupInstanceId,
      clientId: member.profile.clientId,
      clientHost: member.profile.clientHost,
      memberMetadata: isStable ? group.metadataOf(member) : EMPTY_BYTES,
      memberAssignment: isStable ? member.assignment : EMPTY_BYTES,
    })),
  };
}

export function summarizeGroup({ key, state, protocolType }: Group): GroupSummary {
  return { groupId: key.groupId, groupState: state, protocolType };
}
