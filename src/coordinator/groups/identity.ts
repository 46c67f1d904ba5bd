import { ErrorCode } from '../../../wire/errors.js';
import type { MemberIdentity } from './messages.js';

/** Finds the member that a request names, in a group of either protocol. */
export class MemberDirectory<Member extends { readonly memberId: string }> {
  private readonly byId = new Map<string, Member>();
  private readonly byInstanceId = new Map<string, Member>();

  get size(): number {
    return this.byId.size;
  }

  [Symbol.iterator](): Iterator<Member> {
    return this.byId.values();
  }

  get(memberId: string): Member | undefined {
    return this.byId.get(memberId);
  }

  instance(instanceId: string | null): Member | undefined {
    return instanceId === null ? undefined : this.byInstanceId.get(instanceId);
  }

  /** The member that a request comes from, or why it is nobody's. */
  identify({ memberId, groupInstanceId }: MemberIdentity): Member | ErrorCode {
    const member = groupInstanceId === null ? this.get(memberId) : this.instance(groupInstanceId);
    if (member === undefined) return ErrorCode.UnknownMemberId;
    return member.memberId === memberId ? member : ErrorCode.FencedInstanceId;
  }

  /** An administrator names a static member by its instance id alone. */
  identifyLeaver(leaver: MemberIdentity): Member | ErrorCode {
    if (leaver.memberId !== '') return this.identify(leaver);
    return this.instance(leaver.groupInstanceId) ?? ErrorCode.UnknownMemberId;
  }

  protected list(member: Member, instanceId: string | null): void {
    this.byId.set(member.memberId, member);
    if (instanceId !== null) this.byInstanceId.set(instanceId, member);
  }

  protected unlist(member: Member, instanceId: string | null): void {
    this.byId.delete(member.memberId);
    if (instanceId !== null) this.byInstanceId.delete(instanceId);
  }
}
