// What can be told about a source's batches from their headers.
import {
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  BATCH_PREFIX_BYTES,
  batchBaseOffset,
  batchBaseSequence,
  batchEndOffset,
  BatchField,
  batchIsControl,
  batchLastOffsetDelta,
  batchMaxTimestamp,
  batchProducerEpoch,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
} from '../../wire/batch.js';
import { MalformedMessageError, Reader } from '../../wire/reader.js';
import { batchIsGap, GAP_OFFSETS_MAX, writeGap } from '../../wire/thinned-batch.js';
import { copiedSerialAt, type TransactionMarker } from '../../wire/transaction-marker.js';

/** Takes 8,193 gaps. Without a limit, one wrong offset could fill the disk with them. */
export const HOLE_OFFSETS_MAX = 2 ** 44;

/** The whole batches that a reply starts with. Kafka cuts the last one short. */
export interface Run {
  readonly batches: Buffer;
  /** Undefined if there are none. */
  readonly endOffset: number | undefined;
  /** What is wrong with the bytes that follow them. */
  readonly flaw: string | undefined;
}

/** Safe on any bytes. The batches of the result are framed and ascend, and none ends at or before `fromOffset`. */
export function findRun(records: Buffer, fromOffset: number): Run {
  let start = 0;
  let at = 0;
  let endOffset: number | undefined;
  let flaw: string | undefined;
  while (records.length - at > BatchField.Magic) {
    const sizeBytes = batchSizeBytes(records, at);
    const magic = records[at + BatchField.Magic]!;
    if (magic !== BATCH_MAGIC) flaw = `it has message format ${magic}, and only ${BATCH_MAGIC} can be copied`;
    else if (sizeBytes < BATCH_HEADER_BYTES) flaw = `it claims ${sizeBytes - BATCH_PREFIX_BYTES} bytes`;
    if (flaw !== undefined || sizeBytes > records.length - at) break;
    const baseOffset = batchBaseOffset(records, at);
    const nextOffset = batchEndOffset(records, at);
    const isInOrder = baseOffset >= (endOffset ?? 0) && batchLastOffsetDelta(records, at) >= 0;
    if (!isInOrder || !Number.isSafeInteger(nextOffset) || baseOffset - (endOffset ?? fromOffset) > HOLE_OFFSETS_MAX) {
      flaw = `its offset ${baseOffset} is out of order`;
      break;
    }
    at += sizeBytes;
    if (nextOffset > fromOffset) endOffset = nextOffset;
    else start = at;
  }
  return { batches: records.subarray(start, at), endOffset, flaw };
}

/** As much of a hole as one gap can stand for. */
export function gapOf(offset: number, endOffset: number): Buffer {
  const gap = Buffer.allocUnsafe(BATCH_HEADER_BYTES);
  writeGap(gap, offset, Math.min(endOffset, offset + GAP_OFFSETS_MAX), 0);
  return gap;
}

/**
 * The marker in a control batch. Null if it holds none: compaction has emptied it, or it is of a kind that means nothing
 * to a consumer. Undefined if it is malformed.
 */
export function sourceMarkerOf(batch: Buffer): TransactionMarker | null | undefined {
  if (batchRecordCount(batch, 0) === 0) return null;
  try {
    const reader = new Reader(batch, BATCH_HEADER_BYTES);
    reader.varint();
    reader.int8();
    reader.varlong();
    reader.varint();
    const key = new Reader(reader.raw(Math.max(reader.varint(), 0)));
    key.int16();
    const type = key.int16();
    if (type !== 0 && type !== 1) return null;
    const value = new Reader(reader.raw(Math.max(reader.varint(), 0)));
    value.int16();
    const producerId = batchProducerId(batch, 0);
    const isSound =
      batchLastOffsetDelta(batch, 0) === 0 &&
      producerId >= 0 &&
      Number.isSafeInteger(producerId) &&
      Number.isSafeInteger(batchMaxTimestamp(batch, 0));
    if (!isSound) return undefined;
    return {
      isCommit: type === 1,
      coordinatorEpoch: value.int32(),
      producerId,
      producerEpoch: batchProducerEpoch(batch, 0),
      serial: copiedSerialAt(batchBaseOffset(batch, 0)),
    };
  } catch (error) {
    if (error instanceof MalformedMessageError) return undefined;
    throw error;
  }
}

/**
 * Whether the source's first batch from the copy's last offset on can belong to the log that was copied. Either side may
 * have compacted its batch since, and here its large values may have become references.
 */
export function agree(own: Buffer, theirs: Buffer): boolean {
  if (batchBaseOffset(theirs, 0) >= batchEndOffset(own, 0) || batchIsGap(theirs, 0)) return true;
  if (batchEndOffset(theirs, 0) !== batchEndOffset(own, 0)) return false;
  if (batchIsGap(own, 0)) return true;
  const same = (read: (batch: Buffer, at: number) => unknown): boolean => read(own, 0) === read(theirs, 0);
  if (![batchBaseOffset, batchProducerId, batchProducerEpoch].every(same)) return false;
  const count = batchRecordCount(own, 0);
  if (count !== batchRecordCount(theirs, 0) || count <= batchLastOffsetDelta(own, 0)) return true;
  if (!same(batchIsControl) || !same(batchMaxTimestamp)) return false;
  if (batchIsControl(own, 0)) return sourceMarkerOf(own)?.isCommit === sourceMarkerOf(theirs)?.isCommit;
  if (!same(batchBaseSequence)) return false;
  // The CRC covers the attributes, which compaction and references change.
  return (
    !same((batch) => batch.readInt16BE(BatchField.Attributes)) || same((batch) => batch.readInt32BE(BatchField.Crc))
  );
}
