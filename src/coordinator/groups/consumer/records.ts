// What the offsets topic holds of a group that uses the consumer protocol (KIP-848). The target assignment is not
// among it: the assignors leave a settled group as it is, so the next coordinator computes the same one again.
import type { Subject } from '../../../tenancy/acl-table.js';

export interface ConsumerGroupHeader {
  /** Grows whenever the assignment has to change. */
  readonly epoch: number;
  /** The epoch that the target assignment was computed for. */
  readonly assignmentEpoch: number;
  /** A revision of the metadata store at which every assigned topic existed. */
  readonly topicRevision: number;
  readonly changedAtMs: number;
}

export interface Subscription {
  /** Sorted, without repeats. */
  readonly topicNames: readonly string[];
  /** In RE2 syntax, or empty. */
  readonly pattern: string;
  /** The pattern matches only the topics that this one may describe. Null without a pattern, or if it may see all. */
  readonly viewer: Subject | null;
}

export interface ConsumerProfile {
  readonly instanceId: string | null;
  readonly rackId: string | null;
  readonly clientId: string;
  readonly clientHost: string;
  readonly rebalanceTimeoutMs: number;
  readonly subscription: Subscription;
  readonly assignor: string | null;
  /** For a member that still speaks JoinGroup and SyncGroup. */
  readonly classic: { readonly protocolName: string; readonly sessionTimeoutMs: number } | null;
}

/** By topic id and partition, the member epoch from which the member has had it. No inner map is empty. */
export type Grants = ReadonlyMap<string, ReadonlyMap<number, number>>;

/** What a member may be reading. No partition is in two members' holdings. */
export interface Holding {
  readonly epoch: number;
  /** The epoch that the member still has if it missed our last reply. */
  readonly previousEpoch: number;
  readonly assigned: Grants;
  /** It has been told to give these up, and has yet to say that it has. */
  readonly revoking: Grants;
}

export type ConsumerRecord =
  | { readonly kind: 'consumerHeader'; readonly value: ConsumerGroupHeader | null }
  | { readonly kind: 'consumer'; readonly memberId: string; readonly value: ConsumerProfile | null }
  | { readonly kind: 'holding'; readonly memberId: string; readonly value: Holding | null };

/** Member epochs with a meaning of their own. */
export const JOIN_EPOCH = 0;
export const LEAVE_EPOCH = -1;
/** A static member that means to come back. */
export const AWAY_EPOCH = -2;

export const NO_GRANTS: Grants = new Map();
export const NO_HOLDING: Holding = {
  epoch: JOIN_EPOCH,
  previousEpoch: JOIN_EPOCH,
  assigned: NO_GRANTS,
  revoking: NO_GRANTS,
};

export function subscriptionOf(
  topicNames: readonly string[],
  pattern: string,
  viewer: Subject | null = null,
): Subscription {
  return { topicNames: [...new Set(topicNames)].sort(), pattern, viewer: pattern === '' ? null : viewer };
}
