// How requests change a transactional producer. Everything here is a pure function of the state before.
import { ErrorCode } from '../../../wire/errors.js';
import { addToList } from '../../platform/lists.js';
import { IndexSet } from './index-set.js';
import {
  identityOf,
  isSameProducer,
  NO_PARTICIPANTS,
  type Outcome,
  type Participant,
  type ProducerIdentity,
  type Transaction,
  type TransactionalProducer,
} from './records.js';

/** The last epoch is never given out, so that a marker can always fence its producer with a higher one. */
export const PRODUCER_EPOCH_MAX = 32_766;
export const TRANSACTION_PARTITIONS_MAX = 20_000;
const SERIALS_PER_MS = 10;

export interface RuleContext {
  readonly wallMs: number;
  /** Undefined while none is reserved. */
  readonly newProducerId: () => number | undefined;
}

export interface Step {
  readonly errorCode: ErrorCode;
  readonly next?: TransactionalProducer;
  /** What must wait for the markers of the transaction that has ended: the reply, or another try at the request. */
  readonly waits?: 'reply' | 'retry';
}

export interface AddRequest extends ProducerIdentity {
  readonly participants: readonly Participant[];
  readonly topicRevision: number;
  /** Only checks that they have been added. */
  readonly isCheck: boolean;
}

export interface EndRequest extends ProducerIdentity {
  readonly isCommit: boolean;
  /** Version 2 of the protocol, in which nothing sent for one transaction is valid in the next. */
  readonly raisesEpoch: boolean;
}

const UNCHANGED: Step = { errorCode: ErrorCode.None };
const AFTER_MARKERS: Step = { errorCode: ErrorCode.None, waits: 'retry' };
const NO_PRODUCER_ID: Step = { errorCode: ErrorCode.CoordinatorLoadInProgress };

/** `claimed` is what the producer was, if it is not a new instance. */
export function initialize(
  producer: TransactionalProducer | undefined,
  claimed: ProducerIdentity | null,
  timeoutMs: number,
  context: RuleContext,
): Step {
  if (producer !== undefined && claimed !== null && !isSameProducer(producer, claimed)) {
    return isSameProducer(producer.previous, claimed)
      ? { ...UNCHANGED, waits: 'reply' }
      : { errorCode: ErrorCode.ProducerFenced };
  }
  if (producer !== undefined && isMarking(producer)) return AFTER_MARKERS;
  if (producer?.open) {
    const { errorCode, next } = conclude(producer, claimed === null ? 'fenced' : 'abort', true, context);
    return next === undefined ? { errorCode } : { ...AFTER_MARKERS, next: { ...next, previous: claimed } };
  }
  const identity = successor(producer, context);
  if (identity === undefined) return NO_PRODUCER_ID;
  const kept = { nextSerial: producer?.nextSerial ?? 0, open: null, ended: null };
  return { ...UNCHANGED, next: { ...identity, ...kept, previous: claimed, timeoutMs, updatedAtMs: context.wallMs } };
}

export function add(producer: TransactionalProducer | undefined, request: AddRequest, context: RuleContext): Step {
  if (producer === undefined || !isSameProducer(producer, request)) return stranger(producer, request);
  const open = producer.open ?? emptyTransaction(producer, context);
  const missing = request.participants.filter(({ topicId, index }) => !open.participants.get(topicId)?.has(index));
  if (missing.length === 0) return { ...UNCHANGED, waits: 'reply' };
  if (request.isCheck) return { errorCode: ErrorCode.TransactionAbortable };
  const added = new Map<string, number[]>();
  for (const { topicId, index } of missing) addToList(added, topicId, index);
  const participants = new Map(open.participants);
  for (const [topicId, indexes] of added)
    participants.set(topicId, (participants.get(topicId) ?? IndexSet.EMPTY).with(indexes));
  let count = 0;
  for (const indexes of participants.values()) count += indexes.size;
  if (count > TRANSACTION_PARTITIONS_MAX) return { errorCode: ErrorCode.PolicyViolation };
  const topicRevision = Math.max(open.topicRevision, request.topicRevision);
  const next = {
    ...producer,
    updatedAtMs: context.wallMs,
    nextSerial: open.serial + 1,
    open: { ...open, participants, topicRevision },
  };
  return { errorCode: ErrorCode.None, next, waits: 'reply' };
}

export function end(producer: TransactionalProducer | undefined, request: EndRequest, context: RuleContext): Step {
  const { isCommit, raisesEpoch } = request;
  if (raisesEpoch && producer?.ended && producer.open === null && isSameProducer(producer.previous, request)) {
    const isTooLate = isCommit && producer.ended.outcome === 'timeout';
    return isTooLate ? { errorCode: ErrorCode.ProducerFenced } : repeat(producer, isCommit);
  }
  if (producer === undefined || !isSameProducer(producer, request)) return stranger(producer, request);
  if (producer.open === null && !raisesEpoch) return repeat(producer, isCommit);
  // In version 2 a producer cannot know whether a write of its own opened a transaction, so it may always abort.
  if (producer.open === null && isCommit) return { errorCode: ErrorCode.InvalidTxnState };
  return isMarking(producer) ? AFTER_MARKERS : conclude(producer, isCommit ? 'commit' : 'abort', raisesEpoch, context);
}

export function timeOut(producer: TransactionalProducer, context: RuleContext): Step {
  return isMarking(producer) ? AFTER_MARKERS : conclude(producer, 'timeout', true, context);
}

export function isMarking({ ended }: TransactionalProducer): boolean {
  return ended !== null && ended.participants.size > 0;
}

function conclude(producer: TransactionalProducer, outcome: Outcome, raisesEpoch: boolean, context: RuleContext): Step {
  const identity = raisesEpoch ? successor(producer, context) : identityOf(producer);
  if (identity === undefined) return NO_PRODUCER_ID;
  const transaction = producer.open ?? emptyTransaction(producer, context);
  const producerEpoch = producer.producerEpoch + (raisesEpoch ? 1 : 0);
  const next = {
    ...producer,
    ...identity,
    previous: raisesEpoch ? identityOf(producer) : producer.previous,
    updatedAtMs: context.wallMs,
    nextSerial: transaction.serial + 1,
    open: null,
    ended: { ...transaction, producerId: producer.producerId, producerEpoch, outcome },
  };
  return { errorCode: ErrorCode.None, next };
}

function repeat({ ended }: TransactionalProducer, isCommit: boolean): Step {
  const isSame = ended !== null && (ended.outcome === 'commit') === isCommit;
  return isSame ? UNCHANGED : { errorCode: ErrorCode.InvalidTxnState };
}

function stranger(producer: TransactionalProducer | undefined, claimed: ProducerIdentity): Step {
  const isKnown = producer?.producerId === claimed.producerId || producer?.previous?.producerId === claimed.producerId;
  return { errorCode: isKnown ? ErrorCode.ProducerFenced : ErrorCode.InvalidProducerIdMapping };
}

function successor(identity: ProducerIdentity | undefined, context: RuleContext): ProducerIdentity | undefined {
  if (identity !== undefined && identity.producerEpoch < PRODUCER_EPOCH_MAX) {
    return { producerId: identity.producerId, producerEpoch: identity.producerEpoch + 1 };
  }
  const producerId = context.newProducerId();
  return producerId === undefined ? undefined : { producerId, producerEpoch: 0 };
}

/** A serial keeps up with the clock, so that after an unclean election it does not repeat one that was lost. */
function emptyTransaction({ nextSerial }: TransactionalProducer, { wallMs }: RuleContext): Transaction {
  const serial = Math.max(nextSerial, Math.floor(wallMs) * SERIALS_PER_MS);
  return { serial, startedAtMs: wallMs, participants: NO_PARTICIPANTS, topicRevision: 0 };
}
