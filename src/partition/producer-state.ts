import {
  batchBaseOffset,
  batchBaseSequence,
  batchProducerEpoch,
  batchProducerId,
  batchRecordCount,
} from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import type { Clock } from '../platform/clock.js';
import { checkFormatVersion } from '../storage/errors.js';
import type { DerivedState } from '../storage/log-state.js';

const FORMAT_VERSION = 1;
/** As many as a client may have in flight, and so may send again. */
const BATCHES_KEPT = 5;
/** Beyond this, the tenth of a partition's producers that has been quiet for longest is forgotten. */
export const PRODUCERS_PER_PARTITION_MAX = 50_000;
const SURPLUS_SHARE = 8;
const SEQUENCE_MODULUS = 2 ** 31;

/** A producer's batches are rows of these numbers in one flat array, so that an append allocates nothing. */
const Column = { Epoch: 0, Sequence: 1, Offset: 2, RecordCount: 3 } as const;
const COLUMNS = 4;

interface Producer {
  /** By our own clock: record timestamps are whatever the client says. */
  seenMs: number;
  readonly rows: number[];
}

export type SequenceVerdict =
  | { readonly kind: 'next' }
  | { readonly kind: 'duplicate'; readonly baseOffset: number }
  | { readonly kind: 'refused'; readonly errorCode: ErrorCode; readonly message: string };

const NEXT: SequenceVerdict = { kind: 'next' };

/** The recent batches of each idempotent producer. Every replica derives it from its log, so failover keeps it. */
export class ProducerState implements DerivedState {
  private readonly producers = new Map<number, Producer>();

  constructor(private readonly clock: Clock) {}

  knows(producerId: number): boolean {
    return this.producers.has(producerId);
  }

  /** A producer that is unknown may have been forgotten, so it may start at any sequence. */
  judge(batch: Buffer): SequenceVerdict {
    const producerId = batchProducerId(batch, 0);
    const rows = producerId < 0 ? undefined : this.producers.get(producerId)?.rows;
    if (rows === undefined) return NEXT;
    const epoch = batchProducerEpoch(batch, 0);
    const sequence = batchBaseSequence(batch, 0);
    const last = rows.length - COLUMNS;
    const lastEpoch = rows[last + Column.Epoch]!;
    if (epoch < lastEpoch) {
      const message = `Producer ${producerId} sent epoch ${epoch}, but has moved on to ${lastEpoch}`;
      return { kind: 'refused', errorCode: ErrorCode.InvalidProducerEpoch, message };
    }
    const expected =
      epoch > lastEpoch ? 0 : (rows[last + Column.Sequence]! + rows[last + Column.RecordCount]!) % SEQUENCE_MODULUS;
    if (sequence === expected) return NEXT;
    for (let row = last; row >= 0 && rows[row + Column.Epoch] === epoch; row -= COLUMNS) {
      if (rows[row + Column.Sequence] === sequence && rows[row + Column.RecordCount] === batchRecordCount(batch, 0)) {
        return { kind: 'duplicate', baseOffset: rows[row + Column.Offset]! };
      }
    }
    const message = `Producer ${producerId} sent sequence ${sequence}, but ${expected} is next`;
    return { kind: 'refused', errorCode: ErrorCode.OutOfOrderSequenceNumber, message };
  }

  append(buffer: Buffer, at: number, commitOffset: number): void {
    const producerId = batchProducerId(buffer, at);
    if (producerId < 0) return;
    const producer = this.producers.get(producerId) ?? this.add(producerId);
    producer.seenMs = this.clock.wallMs();
    const { rows } = producer;
    // Enough committed batches stay for a truncation to leave the last five.
    let surplus = 0;
    while (
      surplus + BATCHES_KEPT * COLUMNS < rows.length &&
      rows[surplus + BATCHES_KEPT * COLUMNS + Column.Offset]! < commitOffset
    ) {
      surplus += COLUMNS;
    }
    // A long list is moved only for a good share of itself. `splice` would have the array allocated anew.
    if (surplus > 0 && surplus * SURPLUS_SHARE >= rows.length) {
      for (let index = surplus; index < rows.length; index++) rows[index - surplus] = rows[index]!;
      rows.length -= surplus;
    }
    rows.push(
      batchProducerEpoch(buffer, at),
      batchBaseSequence(buffer, at),
      batchBaseOffset(buffer, at),
      batchRecordCount(buffer, at),
    );
  }

  truncate(endOffset: number): void {
    for (const [producerId, { rows }] of this.producers) {
      rows.length = lengthBelow(rows, endOffset);
      if (rows.length === 0) this.producers.delete(producerId);
    }
  }

  forgetBefore(wallMs: number): void {
    for (const [producerId, { seenMs }] of this.producers) if (seenMs < wallMs) this.producers.delete(producerId);
  }

  /** Big-endian doubles: the version, then for each producer its id, when it was seen, a count and that many numbers. */
  encode(endOffset: number): Buffer {
    let count = 1;
    for (const { rows } of this.producers.values()) count += 3 + rows.length;
    const view = new DataView(new ArrayBuffer(count * 8));
    let at = 0;
    const put = (value: number): void => {
      view.setFloat64(at, value);
      at += 8;
    };
    put(FORMAT_VERSION);
    for (const [producerId, { seenMs, rows }] of this.producers) {
      const length = lengthBelow(rows, endOffset);
      if (length === 0) continue;
      put(producerId);
      put(seenMs);
      put(length);
      for (let index = 0; index < length; index++) put(rows[index]!);
    }
    return Buffer.from(view.buffer, 0, at);
  }

  load(encoded: Buffer): void {
    let at = 0;
    const next = (): number => encoded.readDoubleBE((at += 8) - 8);
    checkFormatVersion('the stored producer state', next(), FORMAT_VERSION);
    this.producers.clear();
    while (at < encoded.length)
      this.producers.set(next(), { seenMs: next(), rows: Array.from({ length: next() }, next) });
  }

  private add(producerId: number): Producer {
    if (this.producers.size >= PRODUCERS_PER_PARTITION_MAX) {
      const quietFirst = [...this.producers].sort(([, a], [, b]) => a.seenMs - b.seenMs);
      for (const [quietId] of quietFirst.slice(0, PRODUCERS_PER_PARTITION_MAX / 10)) this.producers.delete(quietId);
    }
    const producer: Producer = { seenMs: 0, rows: [] };
    this.producers.set(producerId, producer);
    return producer;
  }
}

function lengthBelow(rows: readonly number[], endOffset: number): number {
  let length = rows.length;
  while (length > 0 && rows[length - COLUMNS + Column.Offset]! >= endOffset) length -= COLUMNS;
  return length;
}
