// What the transactions topic holds: one record for each transactional id.
import type { IndexSet } from './index-set.js';

export interface TransactionKey {
  readonly tenant: string;
  readonly transactionalId: string;
}

export interface ProducerIdentity {
  readonly producerId: number;
  readonly producerEpoch: number;
}

/** A partition that a transaction writes to. For a group's offsets it is a partition of the offsets topic. */
export interface Participant {
  readonly topicId: string;
  readonly index: number;
}

/** Partition indexes by topic id. */
export type Participants = ReadonlyMap<string, IndexSet>;
export const NO_PARTICIPANTS: Participants = new Map();

export interface Transaction {
  /** Greater than that of every earlier transaction of the id. */
  readonly serial: number;
  readonly startedAtMs: number;
  readonly participants: Participants;
  /** A revision of the metadata store at which all of their topics existed. */
  readonly topicRevision: number;
}

/** The position in this list is stored. */
export const OUTCOMES = ['commit', 'abort', 'timeout', 'fenced'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** Its identity is the one for its markers, and its participants are those that may still lack one. */
export interface EndedTransaction extends Transaction, ProducerIdentity {
  readonly outcome: Outcome;
}

/** The next transaction may open while the last one's markers are on their way, so that the two share a round. */
export interface TransactionalProducer extends ProducerIdentity {
  /** What the same producer was before its epoch was last raised, by which its retry is known. */
  readonly previous: ProducerIdentity | null;
  readonly timeoutMs: number;
  readonly updatedAtMs: number;
  readonly nextSerial: number;
  readonly open: Transaction | null;
  readonly ended: EndedTransaction | null;
}

export interface TransactionRecord {
  readonly key: TransactionKey;
  /** Null forgets the id. */
  readonly value: TransactionalProducer | null;
}

export function isSameProducer(a: ProducerIdentity | null, b: ProducerIdentity): boolean {
  return a?.producerId === b.producerId && a.producerEpoch === b.producerEpoch;
}

export function identityOf({ producerId, producerEpoch }: ProducerIdentity): ProducerIdentity {
  return { producerId, producerEpoch };
}

export function listParticipants(participants: Participants): Participant[] {
  return [...participants].flatMap(([topicId, indexes]) => Array.from(indexes, (index) => ({ topicId, index })));
}
