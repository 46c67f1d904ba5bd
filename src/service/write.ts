import type { RecordError } from '../../wire/batch-rules.js';
import { ErrorCode } from '../../wire/errors.js';
import type { CommitWaiter } from '../partition/partition.js';
import type { LeaderHint, PartitionName } from './locator.js';
import type { LargeWrite } from './payloads/large-write.js';
import type { Admission } from './transactions.js';

/** One batch for one partition, and then its outcome. */
export class Write implements PartitionName, CommitWaiter {
  errorCode: ErrorCode = ErrorCode.None;
  errorMessage: string | null = null;
  recordErrors: readonly RecordError[] | undefined;
  baseOffset = -1;
  logAppendTimeMs = -1;
  logStartOffset = -1;
  currentLeader: LeaderHint | undefined;
  endOffset = -1;
  durableMs = Infinity;
  isDuplicate = false;
  isChecked = false;
  /** Under `key.routing=stable`, the partition count for which its keys were checked. */
  routedFor = -1;
  /** Set for a batch that may have values for the object store. It then does the checking. */
  large: LargeWrite | undefined;
  /** A majority has confirmed the leader's epoch since the batch arrived. */
  isLeaderConfirmed = false;
  /** What the transaction's coordinator said about writing to a log, and whether it was known to lead still. */
  admission: (Admission & { readonly logId: number; readonly isCurrent: boolean }) | undefined;
  /** Set while the write waits for its commit. */
  operation: { settle(write: Write, errorCode: ErrorCode): void } | undefined;

  constructor(
    readonly topicName: string,
    readonly topicId: string,
    readonly index: number,
    public batch: Buffer,
  ) {}

  settle(errorCode: ErrorCode): void {
    this.operation?.settle(this, errorCode);
  }

  /** Some clients look only at the offset, so a failed write never has one. */
  fail(errorCode: ErrorCode, message: string | null): void {
    this.errorCode = errorCode;
    this.errorMessage = message;
    this.baseOffset = this.logAppendTimeMs = -1;
  }
}
