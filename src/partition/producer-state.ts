import {
  batchBaseOffset,
  batchBaseSequence,
  batchEndOffset,
  batchHasReferences,
  batchIsControl,
  batchIsTransactional,
  batchLastOffsetDelta,
  batchProducerEpoch,
  batchProducerId,
} from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import type { Clock } from '../platform/clock.js';
import { checkFormatVersion } from '../storage/errors.js';
import type { DerivedState } from '../storage/log-state.js';
import { TransactionState } from './transaction-state.js';

const FORMAT_VERSION = 1;
/** As many as a client may have in flight, and so may send again. */
const BATCHES_KEPT = 5;
/** Beyond this, the tenth of a partition's producers that has been quiet for longest is forgotten. */
export const PRODUCERS_PER_PARTITION_MAX = 50_000;
const SURPLUS_SHARE = 8;
const SEQUENCE_MODULUS = 2 ** 31;
/** In the row of a marker from a producer that was unknown. */
const ANY_SEQUENCE = -1;
/** Stands in place of a producer id, before the encoded transactions. */
const TRANSACTIONS_FOLLOW = -1;
/** Likewise, before `referencesEndOffset`. */
const REFERENCES_END_FOLLOWS = -2;

/**
 * A producer is one flat array: these two numbers, then a row for each batch. With many producers and partitions an
 * append finds none of it in the CPU's cache, so each further object would cost as much as all the rest.
 */
type Producer = number[];
/** By our own clock: record timestamps are whatever the client says. */
const SEEN_MS = 0;
/** Where the rows end. The array itself never shrinks, which would have it allocated anew. */
const END = 1;
const FIRST_ROW = 2;
/** A span counts offsets, of which compaction may have emptied some. A marker has the next sequence and no span. */
const Column = { Epoch: 0, Sequence: 1, Offset: 2, Span: 3 } as const;
const COLUMNS = 4;

export type SequenceVerdict =
  | { readonly kind: 'next' }
  | { readonly kind: 'duplicate'; readonly baseOffset: number }
  | { readonly kind: 'refused'; readonly errorCode: ErrorCode; readonly message: string };

export interface ProducerSummary {
  readonly producerId: number;
  readonly producerEpoch: number;
  /** -1 if it has sent nothing in this epoch. */
  readonly lastSequence: number;
  readonly seenMs: number;
}

const NEXT: SequenceVerdict = { kind: 'next' };

/** The recent batches of each idempotent producer. Every replica derives it from its log, so failover keeps it. */
export class ProducerState implements DerivedState {
  /** Undefined until the log has a transaction. */
  transactions: TransactionState | undefined;
  /** No batch from here on holds a reference to a payload. A truncation leaves it as it is, which errs safely. */
  referencesEndOffset = 0;
  /** The log that this is derived from. Recovery does without, since it counts nothing as committed. */
  source: { readonly flushedOffset: number } = { flushedOffset: 0 };
  private readonly producers = new Map<number, Producer>();

  constructor(private readonly clock: Clock) {}

  get size(): number {
    return this.producers.size;
  }

  /** Whether the producer's next sequence is known. */
  knows(producerId: number): boolean {
    const rows = this.producers.get(producerId);
    return rows !== undefined && nextSequence(rows, lastEpochOf(rows)) !== ANY_SEQUENCE;
  }

  /** -1 for a producer that is unknown. */
  epochOf(producerId: number): number {
    const rows = this.producers.get(producerId);
    return rows === undefined ? -1 : lastEpochOf(rows);
  }

  summarize(): ProducerSummary[] {
    return Array.from(this.producers, ([producerId, rows]) => {
      const producerEpoch = lastEpochOf(rows);
      const lastSequence = Math.max(nextSequence(rows, producerEpoch) - 1, -1);
      return { producerId, producerEpoch, lastSequence, seenMs: rows[SEEN_MS]! };
    });
  }

  /** A producer that is unknown may have been forgotten, so it may start at any sequence. */
  judge(batch: Buffer, numbersRequests = false): SequenceVerdict {
    const producerId = batchProducerId(batch, 0);
    if (producerId < 0) return NEXT;
    const span = batchLastOffsetDelta(batch, 0) + 1;
    return this.judgeNumbers(
      producerId,
      batchProducerEpoch(batch, 0),
      batchBaseSequence(batch, 0),
      span,
      numbersRequests,
    );
  }

  /** A producer that `numbersRequests` does not know partitions, so any higher sequence is its next in each. */
  judgeNumbers(
    producerId: number,
    epoch: number,
    sequence: number,
    span: number,
    numbersRequests: boolean,
  ): SequenceVerdict {
    const rows = this.producers.get(producerId);
    if (rows === undefined) return NEXT;
    const last = rows[END]! - COLUMNS;
    const lastEpoch = rows[last + Column.Epoch]!;
    if (epoch < lastEpoch) {
      const message = `Producer ${producerId} sent epoch ${epoch}, but has moved on to ${lastEpoch}`;
      return { kind: 'refused', errorCode: ErrorCode.InvalidProducerEpoch, message };
    }
    const expected = nextSequence(rows, epoch);
    const lastSequence = rows[last + Column.Sequence]!;
    if (
      numbersRequests
        ? epoch > lastEpoch || sequence > lastSequence
        : sequence === expected || expected === ANY_SEQUENCE
    )
      return NEXT;
    for (let row = last; row >= FIRST_ROW && rows[row + Column.Epoch] === epoch; row -= COLUMNS) {
      if (rows[row + Column.Sequence] === sequence && rows[row + Column.Span] === span) {
        return { kind: 'duplicate', baseOffset: rows[row + Column.Offset]! };
      }
    }
    const message = numbersRequests
      ? `Sequence ${sequence} is not above ${lastSequence}, and repeats none of the producer's last ${BATCHES_KEPT} requests here`
      : `Producer ${producerId} sent sequence ${sequence}, but ${expected} is next`;
    return { kind: 'refused', errorCode: ErrorCode.OutOfOrderSequenceNumber, message };
  }

  append(buffer: Buffer, at: number, commitOffset: number): void {
    if (batchHasReferences(buffer, at))
      this.referencesEndOffset = Math.max(this.referencesEndOffset, batchEndOffset(buffer, at));
    const producerId = batchProducerId(buffer, at);
    if (producerId < 0) return;
    const rows = this.producers.get(producerId) ?? this.add(producerId);
    let end = rows[END]!;
    let epoch = batchProducerEpoch(buffer, at);
    let sequence = batchBaseSequence(buffer, at);
    let span = batchLastOffsetDelta(buffer, at) + 1;
    if (batchIsTransactional(buffer, at)) {
      (this.transactions ??= new TransactionState()).append(buffer, at, commitOffset, this.source.flushedOffset);
      if (batchIsControl(buffer, at)) {
        if (end > FIRST_ROW) epoch = Math.max(epoch, lastEpochOf(rows));
        sequence = end > FIRST_ROW ? nextSequence(rows, epoch) : ANY_SEQUENCE;
        span = 0;
      }
    }
    // Enough committed batches stay for a truncation to leave the last five.
    const firstSpare = FIRST_ROW + BATCHES_KEPT * COLUMNS;
    let surplus = 0;
    while (firstSpare + surplus < end && rows[firstSpare + surplus + Column.Offset]! < commitOffset) surplus += COLUMNS;
    // A long list is moved only for a good share of itself.
    if (surplus > 0 && surplus * SURPLUS_SHARE >= end - FIRST_ROW) {
      end -= surplus;
      for (let index = FIRST_ROW; index < end; index++) rows[index] = rows[index + surplus]!;
    }
    rows[end + Column.Epoch] = epoch;
    rows[end + Column.Sequence] = sequence;
    rows[end + Column.Offset] = batchBaseOffset(buffer, at);
    rows[end + Column.Span] = span;
    rows[END] = end + COLUMNS;
    rows[SEEN_MS] = this.clock.wallMs();
  }

  /** Where the batches begin that the producer may still send again, whatever becomes of those from `commitOffset` on. */
  recentFrom(producerId: number, commitOffset: number): number | undefined {
    const rows = this.producers.get(producerId);
    if (rows === undefined) return undefined;
    const end = endBelow(rows, commitOffset);
    const first = Math.max(FIRST_ROW, end - BATCHES_KEPT * COLUMNS);
    let row = first;
    while (row < end && rows[row + Column.Span] === 0) row += COLUMNS;
    // After nothing but markers, the batch that gives the next sequence may lie anywhere.
    const isHidden = row === end && end > first && rows[end - COLUMNS + Column.Sequence]! > 0;
    return isHidden ? 0 : rows[first + Column.Offset];
  }

  truncate(endOffset: number): void {
    this.transactions = this.transactions?.below(endOffset);
    for (const [producerId, rows] of this.producers) {
      rows[END] = endBelow(rows, endOffset);
      if (rows[END] === FIRST_ROW) this.producers.delete(producerId);
    }
  }

  forgetIfQuietSince(producerId: number, offset: number): void {
    const rows = this.producers.get(producerId);
    if (rows !== undefined && rows[rows[END]! - COLUMNS + Column.Offset]! < offset) this.forget(producerId);
  }

  forgetBefore(wallMs: number): void {
    const busy = this.transactions?.busyProducers();
    for (const [producerId, rows] of this.producers) {
      if (rows[SEEN_MS]! < wallMs && !busy?.has(producerId)) this.forget(producerId);
    }
  }

  /** It sorts plain numbers and allocates nothing else, since every tenant on the node waits for it. */
  forgetQuietest(count: number): void {
    const { producers } = this;
    const busy = this.transactions?.busyProducers();
    const seenMs = new Float64Array(producers.size);
    let idleCount = 0;
    producers.forEach((rows, producerId) => {
      if (!busy?.has(producerId)) seenMs[idleCount++] = rows[SEEN_MS]!;
    });
    const quietest = seenMs.subarray(0, idleCount).sort().subarray(0, count);
    const lastMs = quietest.at(-1) ?? -Infinity;
    let tieCount = quietest.length - quietest.indexOf(lastMs);
    let leftCount = quietest.length;
    for (const [producerId, rows] of producers) {
      if (rows[SEEN_MS]! > lastMs || busy?.has(producerId) || (rows[SEEN_MS] === lastMs && tieCount-- <= 0)) continue;
      this.forget(producerId);
      if (--leftCount === 0) return;
    }
  }

  /**
   * Big-endian doubles: the version, then for each producer its id, when it was seen, a count and that many numbers.
   * The transactions follow, if there are any, as counted lists.
   */
  encode(endOffset: number): Buffer {
    const lists = this.transactions?.below(endOffset).encode() ?? [];
    let count = lists.reduce((sum, list) => sum + 1 + list.length, 4);
    for (const rows of this.producers.values()) count += 1 + rows[END]!;
    const view = new DataView(new ArrayBuffer(count * 8));
    let at = 0;
    const put = (value: number): void => {
      view.setFloat64(at, value);
      at += 8;
    };
    put(FORMAT_VERSION);
    if (this.referencesEndOffset > 0) {
      put(REFERENCES_END_FOLLOWS);
      put(this.referencesEndOffset);
    }
    for (const [producerId, rows] of this.producers) {
      const end = endBelow(rows, endOffset);
      if (end === FIRST_ROW) continue;
      put(producerId);
      put(rows[SEEN_MS]!);
      put(end - FIRST_ROW);
      for (let index = FIRST_ROW; index < end; index++) put(rows[index]!);
    }
    if (lists.length > 0) put(TRANSACTIONS_FOLLOW);
    for (const list of lists) {
      put(list.length);
      for (const value of list) put(value);
    }
    return Buffer.from(view.buffer, 0, at);
  }

  load(encoded: Buffer): void {
    let at = 0;
    const next = (): number => encoded.readDoubleBE((at += 8) - 8);
    checkFormatVersion('the stored producer state', next(), FORMAT_VERSION);
    this.producers.clear();
    this.transactions = undefined;
    this.referencesEndOffset = 0;
    while (at < encoded.length) {
      const producerId = next();
      if (producerId === REFERENCES_END_FOLLOWS) {
        this.referencesEndOffset = next();
        continue;
      }
      if (producerId === TRANSACTIONS_FOLLOW) {
        this.transactions = TransactionState.load(() => Array.from({ length: next() }, next));
        return;
      }
      const rows = [next(), FIRST_ROW + next()];
      while (rows.length < rows[END]!) rows.push(next());
      this.producers.set(producerId, rows);
    }
  }

  private add(producerId: number): Producer {
    if (this.producers.size >= PRODUCERS_PER_PARTITION_MAX) this.forgetQuietest(PRODUCERS_PER_PARTITION_MAX / 10);
    const producer: Producer = [this.clock.wallMs(), FIRST_ROW];
    this.producers.set(producerId, producer);
    return producer;
  }

  private forget(producerId: number): void {
    this.producers.delete(producerId);
    this.transactions?.forget(producerId);
  }
}

function lastEpochOf(rows: Producer): number {
  return rows[rows[END]! - COLUMNS + Column.Epoch]!;
}

/** For an epoch that is not before the last. */
function nextSequence(rows: Producer, epoch: number): number {
  const last = rows[END]! - COLUMNS;
  if (epoch > rows[last + Column.Epoch]!) return 0;
  return (rows[last + Column.Sequence]! + rows[last + Column.Span]!) % SEQUENCE_MODULUS;
}

function endBelow(rows: Producer, endOffset: number): number {
  let end = rows[END]!;
  while (end > FIRST_ROW && rows[end - COLUMNS + Column.Offset]! >= endOffset) end -= COLUMNS;
  return end;
}
