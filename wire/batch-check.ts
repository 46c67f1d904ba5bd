// The door: a batch that passes is stored as it is and can be read by every consumer.
import {
  BATCH_HEADER_BYTES,
  BATCH_MAGIC,
  batchBaseOffset,
  batchBaseSequence,
  batchBaseTimestamp,
  batchCompression,
  batchCrcMatches,
  BatchField,
  BatchFlag,
  batchFlags,
  batchHasReferences,
  batchLastOffsetDelta,
  batchMaxTimestamp,
  batchProducerEpoch,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
  Compression,
  stampMaxTimestamp,
} from './batch.js';
import { invalidRecord, type BatchRefusal, type BatchRules } from './batch-rules.js';
import { ErrorCode } from './errors.js';
import { runLater, runNow } from './inflate/index.js';
import { checkRecords } from './record-check.js';

export type { BatchRefusal, BatchRules };

const NO_PRODUCER_ID = -1;

/**
 * Checks one partition's bytes from a Produce request, and repairs the max timestamp, which some clients leave unset.
 *
 * - Undefined: the batch is sound, and was repaired in place.
 * - A promise, for compressed batches only: it resolves to a refusal, or to a checked and repaired copy to store
 *   instead. The caller may reuse the original's memory at once.
 */
export function checkBatch(
  batch: Buffer,
  rules: BatchRules,
): BatchRefusal | undefined | Promise<BatchRefusal | Buffer> {
  const refusal = checkEnvelope(batch, rules) ?? checkHeader(batch, rules);
  if (refusal !== undefined) return refusal;
  // Kafka's compaction may leave the codec in the header of a batch that it has emptied.
  if (batchCompression(batch, 0) === Compression.None || batchRecordCount(batch, 0) === 0) {
    return conclude(batch, rules, checkRecords(batch, batch, BATCH_HEADER_BYTES, rules));
  }
  const outcome = runNow(batch, { kind: 'check', rules }, rules.uncompressedBytesMax, rules.loopBytesMax);
  if (outcome === undefined) return checkLater(batch, rules);
  return outcome.refusal ?? conclude(batch, rules, outcome.result);
}

/** What can be told from the header alone. */
export function checkHeader(header: Buffer, rules: BatchRules): BatchRefusal | undefined {
  return (
    checkAttributes(header, rules) ??
    (rules.isCopy === true ? checkCopied(header) : checkNumbering(header)) ??
    checkProducer(header)
  );
}

async function checkLater(batch: Buffer, callerRules: BatchRules): Promise<BatchRefusal | Buffer> {
  // Copied like the batch, so that the caller may reuse one rules object.
  const rules = { ...callerRules };
  const { copy, outcome } = await runLater(batch, { kind: 'check', rules }, rules.uncompressedBytesMax);
  return outcome.refusal ?? conclude(copy, rules, outcome.result) ?? copy;
}

function conclude(
  batch: Buffer,
  rules: BatchRules,
  maxTimestampOrRefusal: number | BatchRefusal,
): BatchRefusal | undefined {
  if (typeof maxTimestampOrRefusal !== 'number') return maxTimestampOrRefusal;
  if (rules.isCopy === true) return undefined;
  if (batchMaxTimestamp(batch, 0) !== maxTimestampOrRefusal) stampMaxTimestamp(batch, maxTimestampOrRefusal);
  return undefined;
}

function checkEnvelope(batch: Buffer, rules: BatchRules): BatchRefusal | undefined {
  if (batch.length <= BatchField.Magic || batchSizeBytes(batch, 0) > batch.length) {
    return invalidRecord(`The partition's ${batch.length} bytes do not hold a whole record batch`);
  }
  const magic = batch[BatchField.Magic]!;
  if (magic !== BATCH_MAGIC) {
    const errorCode = magic < BATCH_MAGIC ? ErrorCode.InvalidRecord : ErrorCode.CorruptMessage;
    return { errorCode, message: `The batch has magic ${magic}, and only ${BATCH_MAGIC} is supported` };
  }
  const sizeBytes = batchSizeBytes(batch, 0);
  if (sizeBytes < BATCH_HEADER_BYTES) {
    return { errorCode: ErrorCode.CorruptMessage, message: `A batch of ${sizeBytes} bytes is smaller than its header` };
  }
  if (sizeBytes < batch.length) {
    return invalidRecord(`A partition takes exactly one batch, but ${batch.length - sizeBytes} bytes follow the first`);
  }
  if (sizeBytes > rules.batchBytesMax) {
    const message = `The batch has ${sizeBytes} bytes, and the limit is ${rules.batchBytesMax}`;
    return { errorCode: ErrorCode.MessageTooLarge, message, mayHoldPayloads: true };
  }
  if (!batchCrcMatches(batch, 0)) return { errorCode: ErrorCode.CorruptMessage, message: 'The batch fails its CRC' };
  return undefined;
}

function checkAttributes(batch: Buffer, rules: BatchRules): BatchRefusal | undefined {
  const flags = batchFlags(batch, 0);
  const compression = flags & BatchFlag.CompressionMask;
  if (compression > Compression.Zstd) {
    return { errorCode: ErrorCode.UnsupportedCompressionType, message: `There is no compression codec ${compression}` };
  }
  if (compression === Compression.Zstd && !rules.allowZstd) {
    return { errorCode: ErrorCode.UnsupportedCompressionType, message: 'zstd needs Produce version 7 or later' };
  }
  if (flags & BatchFlag.Control) return invalidRecord('Only a broker may write a control batch');
  if (batchHasReferences(batch, 0)) return invalidRecord('Only a broker may write a reference to a payload');
  if (rules.isCopy === true) return undefined;
  if (flags & BatchFlag.DeleteHorizon) return invalidRecord('Only a broker may set a delete horizon');
  if (flags & BatchFlag.LogAppendTime) {
    return { errorCode: ErrorCode.InvalidTimestamp, message: 'Only a broker may set the log append time' };
  }
  return undefined;
}

function checkNumbering(batch: Buffer): BatchRefusal | undefined {
  const baseOffset = batchBaseOffset(batch, 0);
  if (baseOffset !== 0) return invalidRecord(`The batch has base offset ${baseOffset}, not 0`);
  const count = batchRecordCount(batch, 0);
  if (count <= 0) return invalidRecord(`The batch declares ${count} records`);
  const lastOffsetDelta = batchLastOffsetDelta(batch, 0);
  if (lastOffsetDelta !== count - 1) {
    return invalidRecord(`The batch declares ${count} records but a last offset delta of ${lastOffsetDelta}`);
  }
  if (!Number.isSafeInteger(batchBaseTimestamp(batch, 0))) {
    return { errorCode: ErrorCode.InvalidTimestamp, message: 'The base timestamp does not fit in 53 bits' };
  }
  return undefined;
}

function checkCopied(batch: Buffer): BatchRefusal | undefined {
  const count = batchRecordCount(batch, 0);
  if (count < 0 || count > batchLastOffsetDelta(batch, 0) + 1)
    return invalidRecord(`The batch declares ${count} records`);
  if (Number.isSafeInteger(batchBaseTimestamp(batch, 0)) && Number.isSafeInteger(batchMaxTimestamp(batch, 0)))
    return undefined;
  return { errorCode: ErrorCode.InvalidTimestamp, message: 'A timestamp does not fit in 53 bits' };
}

function checkProducer(batch: Buffer): BatchRefusal | undefined {
  const producerId = batchProducerId(batch, 0);
  if (producerId === NO_PRODUCER_ID) {
    // The epoch and sequence mean nothing here, and kafkajs sends zeros for them.
    const isTransactional = (batchFlags(batch, 0) & BatchFlag.Transactional) !== 0;
    return isTransactional ? invalidRecord('A transactional batch needs a producer id') : undefined;
  }
  if (producerId < 0 || !Number.isSafeInteger(producerId))
    return invalidRecord(`Producer id ${producerId} is not valid`);
  const epoch = batchProducerEpoch(batch, 0);
  const sequence = batchBaseSequence(batch, 0);
  if (epoch < 0 || sequence < 0) {
    return invalidRecord(
      `Producer ${producerId} sent epoch ${epoch} and sequence ${sequence}; neither may be negative`,
    );
  }
  return undefined;
}
