// Finding the member that a request names, in a group of either protocol.
import { ErrorCode } from '../../../wire/errors.js';
import type { MemberIdentity } from './messages.js';

interface Directory<Member> {
  get(memberId: string): Member | undefined;
  instance(groupInstanceId: string | null): Member | undefined;
}

/** The member that a request comes from, or why it is nobody's. */
export function identify<Member extends { readonly memberId: string }>(
  members: Directory<Member>,
  { memberId, groupInstanceId }: MemberIdentity,
): Member | ErrorCode {
  const member = groupInstanceId === null ? members.get(memberId) : members.instance(groupInstanceId);
  if (member === undefined) return ErrorCode.UnknownMemberId;
  return member.memberId === memberId ? member : ErrorCode.FencedInstanceId;
}

/** An administrator names a static member by its instance id alone. */
export function identifyLeaver<Member extends { readonly memberId: string }>(
  members: Directory<Member>,
  leaver: MemberIdentity,
): Member | ErrorCode {
  if (leaver.memberId !== '') return identify(members, leaver);
  return members.instance(leaver.groupInstanceId) ?? ErrorCode.UnknownMemberId;
}
