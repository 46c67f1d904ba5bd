// What the offsets topic holds. Members and assignments have keys of their own, so that one member coming or going
// costs a record or two however large its group is.
import { EMPTY_BYTES } from '../../../wire/codec.js';
import type { ConsumerRecord } from './consumer/records.js';

export interface GroupKey {
  readonly tenant: string;
  readonly groupId: string;
}

/** Kafka's names. The position in this list is stored. */
export const GROUP_STATES = ['Empty', 'PreparingRebalance', 'CompletingRebalance', 'Stable'] as const;
export type GroupState = (typeof GROUP_STATES)[number];

export interface GroupHeader {
  readonly state: GroupState;
  readonly generationId: number;
  readonly protocolType: string;
  readonly protocolName: string | null;
  readonly leaderId: string | null;
  readonly changedAtMs: number;
}

export interface Protocol {
  readonly name: string;
  /** Consumers, Connect and Streams each have their own format, and a rebalance rests on none of them. */
  readonly metadata: Buffer;
}

/** What a member said about itself when it last joined. */
export interface MemberProfile {
  readonly groupInstanceId: string | null;
  readonly clientId: string;
  readonly clientHost: string;
  readonly sessionTimeoutMs: number;
  readonly rebalanceTimeoutMs: number;
  /** In order of preference, without repeats. */
  readonly protocols: readonly Protocol[];
}

/** As a stored leader epoch, marks an offset that a mirror has copied. Clients see it as no epoch. */
export const COPIED_EPOCH = -0x7fff_ffff;

export interface StoredOffset {
  readonly offset: number;
  readonly leaderEpoch: number;
  readonly metadata: string;
  readonly committedAtMs: number;
  /** A revision of the metadata store at which the topic existed. */
  readonly topicRevision: number;
}

/** A null value deletes the entity. */
export type GroupRecord = { readonly key: GroupKey } & (
  | ConsumerRecord
  | { readonly kind: 'header'; readonly value: GroupHeader | null }
  | { readonly kind: 'member'; readonly memberId: string; readonly value: MemberProfile | null }
  | { readonly kind: 'assignment'; readonly memberId: string; readonly value: Buffer | null }
  | {
      readonly kind: 'offset';
      readonly topicId: string;
      readonly partitionIndex: number;
      readonly value: StoredOffset | null;
    }
);

/** A copy in memory of its own, so that keeping it pins neither a frame nor one of Node's shared slabs. */
export function ownCopy(bytes: Buffer): Buffer {
  if (bytes.length === 0) return EMPTY_BYTES;
  const copy = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(copy);
  return copy;
}
