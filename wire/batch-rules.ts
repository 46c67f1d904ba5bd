import { ErrorCode } from './errors.js';
import type { StableRouting } from './key-routing.js';

export interface BatchRules {
  /** Another broker has stored the batch: it has its offsets, may have been compacted, and is never repaired. */
  readonly isCopy?: boolean;
  readonly batchBytesMax: number;
  /** What the records of a compressed batch may inflate to. */
  readonly uncompressedBytesMax: number;
  /** A batch that inflates to more is checked on the other thread, even if it would otherwise be small enough. */
  readonly loopBytesMax?: number;
  /** A batch with a larger value is refused as one that `mayHoldPayloads`. */
  readonly valueBytesMax?: number | undefined;
  /** Inclusive bounds on each record's time. A record with no time (-1) always passes. */
  readonly timestampMinMs: number;
  readonly timestampMaxMs: number;
  /** False before Produce version 7. */
  readonly allowZstd: boolean;
  /** True for compacted topics. */
  readonly requireKeys: boolean;
  /** For a topic with `key.routing=stable`: every key must belong in this partition. */
  readonly routing?: (StableRouting & { readonly index: number }) | undefined;
}

/** A whole batch of librdkafka's, at its default `batch.num.messages`. */
export const RECORD_ERRORS_MAX = 10_000;

/** As a Produce reply names a record (KIP-467). */
export interface RecordError {
  readonly batchIndex: number;
  readonly batchIndexErrorMessage: string;
}

export interface BatchRefusal {
  readonly errorCode: ErrorCode;
  readonly message: string;
  /** The well-formed records that break a rule of the topic, so that the client can tell them from the rest. */
  readonly recordErrors?: readonly RecordError[];
  /** It was refused for its size or that of a value, and might pass with its large values taken out. */
  readonly mayHoldPayloads?: boolean;
}

/** Clients do not retry this code, unlike CorruptMessage: it is for bytes that would be just as wrong a second time. */
export function invalidRecord(message: string): BatchRefusal {
  return { errorCode: ErrorCode.InvalidRecord, message };
}
