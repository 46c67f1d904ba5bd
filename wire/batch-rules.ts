import { ErrorCode } from './errors.js';

export interface BatchRules {
  readonly batchBytesMax: number;
  /** What the records of a compressed batch may inflate to. */
  readonly uncompressedBytesMax: number;
  /** Inclusive bounds on each record's time. A record with no time (-1) always passes. */
  readonly timestampMinMs: number;
  readonly timestampMaxMs: number;
  /** False before Produce version 7. */
  readonly allowZstd: boolean;
  /** True for compacted topics. */
  readonly requireKeys: boolean;
}

export interface BatchRefusal {
  readonly errorCode: ErrorCode;
  readonly message: string;
}

/** Clients do not retry this code, unlike CorruptMessage: it is for bytes that would be just as wrong a second time. */
export function invalidRecord(message: string): BatchRefusal {
  return { errorCode: ErrorCode.InvalidRecord, message };
}
