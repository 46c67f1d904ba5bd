// Work on a compressed batch, as plain data, so that the same code runs on the event loop or on the worker thread.
import { BATCH_HEADER_BYTES, batchCompression } from '../batch.js';
import { invalidRecord, type BatchRefusal, type BatchRules } from '../batch-rules.js';
import { OutputLimitError } from '../compression/compressor.js';
import { compressorFor } from '../compression/index.js';
import { ErrorCode } from '../errors.js';
import { MalformedMessageError } from '../reader.js';
import { checkRecords } from '../record-check.js';
import { findRecord, type RecordPosition } from '../record-reader.js';

export type Job =
  | { readonly kind: 'check'; readonly rules: BatchRules }
  | { readonly kind: 'find'; readonly least: RecordPosition }
  | { readonly kind: 'inflate' }
  /** The batch's records are not compressed yet, although its header names the codec. */
  | { readonly kind: 'deflate' };

interface Results {
  check: number | BatchRefusal;
  find: RecordPosition | undefined;
  inflate: Uint8Array;
  deflate: Uint8Array;
}

/** A refusal means that the records could not be inflated or read. */
export type Outcome<J extends Job = Job> =
  | { readonly refusal: BatchRefusal }
  | { readonly refusal?: undefined; readonly result: Results[J['kind']]; readonly inflatedBytes: number };

/** The batch's codec must be loaded. */
export function runJob<J extends Job>(batch: Buffer, job: J, bytesMax: number): Outcome<J> {
  const compressor = compressorFor(batchCompression(batch, 0));
  let records: Buffer;
  try {
    const body = batch.subarray(BATCH_HEADER_BYTES);
    records = job.kind === 'deflate' ? body : compressor.decompress(body, bytesMax);
  } catch (error) {
    const message = `Cannot decompress the batch: ${error instanceof Error ? error.message : String(error)}`;
    const errorCode = error instanceof OutputLimitError ? ErrorCode.MessageTooLarge : ErrorCode.InvalidRecord;
    return { refusal: { errorCode, message } };
  }
  try {
    return { result: workOn(batch, records, job) as Results[J['kind']], inflatedBytes: records.length };
  } catch (error) {
    if (error instanceof MalformedMessageError) return { refusal: invalidRecord(error.message) };
    throw error;
  }
}

function workOn(batch: Buffer, records: Buffer, job: Job): Results[Job['kind']] {
  switch (job.kind) {
    case 'check':
      return checkRecords(batch, records, 0, job.rules);
    case 'find':
      return findRecord(batch, records, job.least);
    case 'inflate':
      return new Uint8Array(records);
    case 'deflate':
      return new Uint8Array(compressorFor(batchCompression(batch, 0)).compress(records));
  }
}
