// A reset must hold. So it is refused while a member could commit over it, unless that member can be fenced.
import type { AnyGroup } from './any-group.js';
import { ConsumerGroup } from './consumer/group.js';
import { isHttpMember } from './consumer/http-members.js';

export interface ResetReply {
  readonly fencedMembers: number;
  /** In the order of the records. */
  readonly previousOffsets: readonly (number | null)[];
}

/** An HTTP member's position ends with its membership. A Kafka client may join again and go on from its own. */
export function admitsReset(group: AnyGroup): boolean {
  if (!(group instanceof ConsumerGroup)) return group.members.size === 0;
  return Array.from(group.members).every(({ profile }) => isHttpMember(profile));
}

export function fenceMembers(group: AnyGroup): void {
  if (!(group instanceof ConsumerGroup) || group.members.size === 0) return;
  for (const member of Array.from(group.members)) group.remove(member);
  group.advance('member_left');
}
