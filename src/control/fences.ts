// A fence makes a topic read-only while a copy elsewhere takes its place. Each has an owner, and a topic can have several.
import { ErrorCode } from '../../wire/errors.js';
import type { TopicRecord } from './records.js';
import { Refusal } from './refusal.js';

export const FENCES_PER_TOPIC_MAX = 32;
/** The owner of the fence that a reversal sets in its own cluster, and of one that was stored without an owner. */
export const LOCAL_OWNER = 'local';

export type Fences = Pick<TopicRecord, 'isFenced' | 'fencedBy'>;

/** The id keeps apart mirrors of one name in different clusters. */
export function ownerOf({ name, mirrorId }: { readonly name: string; readonly mirrorId: string }): string {
  return `${name}.${mirrorId}`;
}

export function isOwner(text: string): boolean {
  return /^[\w.-]{1,100}$/.test(text);
}

export function fencesOn({ isFenced, fencedBy }: Fences): readonly string[] {
  return fencedBy ?? (isFenced === true ? [LOCAL_OWNER] : []);
}

export function withFence(record: Fences & Pick<TopicRecord, 'mirror'>, owner: string): Fences | Refusal {
  const owners = fencesOn(record);
  // That mirror may have looked at the topic just before the reversal, and would never lift this fence.
  if (owners.includes(owner) || record.mirror?.reverses === owner) return fencesOf(owners);
  if (owners.length >= FENCES_PER_TOPIC_MAX)
    return new Refusal(ErrorCode.PolicyViolation, `A topic can have at most ${FENCES_PER_TOPIC_MAX} fences.`);
  return fencesOf([...owners, owner]);
}

export function withoutFences(record: Fences, ...owners: readonly string[]): Fences {
  return fencesOf(fencesOn(record).filter((owner) => !owners.includes(owner)));
}

function fencesOf(owners: readonly string[]): Fences {
  return owners.length > 0 ? { isFenced: true, fencedBy: owners } : { isFenced: undefined, fencedBy: undefined };
}
