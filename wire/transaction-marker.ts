// The control batch that ends a transaction in a partition. Its one record has Kafka's key (version, type) and Kafka's
// value (version, coordinator epoch). Clients read no further, so our own fields follow in the value: the serial, the
// first offset, and now and then a page of the aborted index.
import { BATCH_HEADER_BYTES, BatchFlag } from './batch.js';
import { Reader } from './reader.js';
import { encodeBatch } from './records.js';
import { Writer } from './writer.js';

const FIXED_VALUE_BYTES = 22;
const ControlType = { Abort: 0, Commit: 1 } as const;

export interface MarkerFields {
  readonly isCommit: boolean;
  readonly coordinatorEpoch: number;
  /** Orders the transactions of a transactional id, so that a repeated marker cannot end a later one. */
  readonly serial: number;
}

export interface TransactionMarker extends MarkerFields {
  readonly producerId: number;
  readonly producerEpoch: number;
}

export interface StoredMarker extends MarkerFields {
  /** Where the transaction began in this partition, or -1 if it wrote nothing here. */
  readonly firstOffset: number;
  /** How many numbers its page has. It lists only transactions that had ended by then. */
  readonly pageLength: number;
}

/** Ascends with the offset, and stays below every serial of this cluster's coordinators, which it must never fence. */
export function copiedSerialAt(offset: number): number {
  return offset - Number.MAX_SAFE_INTEGER;
}

export function encodeMarker(
  marker: TransactionMarker,
  firstOffset: number,
  page: readonly number[],
  timestampMs: number,
): Buffer {
  const key = Buffer.from([0, 0, 0, marker.isCommit ? ControlType.Commit : ControlType.Abort]);
  const value = new Writer(Buffer.allocUnsafe(FIXED_VALUE_BYTES + 8 * page.length));
  value.int16(0);
  value.int32(marker.coordinatorEpoch);
  value.int64(marker.serial);
  value.int64(firstOffset);
  for (const number of page) value.int64(number);
  const flags = BatchFlag.Transactional | BatchFlag.Control;
  return encodeBatch([{ key, value: value.finish(), timestampMs }], { ...marker, flags });
}

/** Needs no more than the first 128 bytes of the batch, which must have its record. */
export function readMarker(buffer: Buffer, at: number): StoredMarker {
  return readFields(new Reader(buffer.subarray(at + BATCH_HEADER_BYTES)));
}

export function readMarkerPage(batch: Buffer): number[] {
  const reader = new Reader(batch.subarray(BATCH_HEADER_BYTES));
  return Array.from({ length: readFields(reader).pageLength }, () => reader.int64());
}

function readFields(reader: Reader): StoredMarker {
  // The record's length, attributes, time, offset and key length. Each is a varint, or reads as one.
  for (let field = 0; field < 5; field++) skipVarint(reader);
  const isCommit = reader.int32() === ControlType.Commit;
  const valueBytes = reader.uvarint() / 2;
  reader.int16();
  return {
    isCommit,
    coordinatorEpoch: reader.int32(),
    serial: reader.int64(),
    firstOffset: reader.int64(),
    pageLength: (valueBytes - FIXED_VALUE_BYTES) / 8,
  };
}

function skipVarint(reader: Reader): void {
  while (reader.int8() < 0);
}
