import { ErrorCode } from '../../wire/errors.js';
import type { AbortedTransaction } from '../partition/aborted-index.js';
import { abortedAmong } from '../partition/aborted-reads.js';
import type { Slice } from '../storage/tail.js';
import type { Read } from './read-set.js';

/** Fills one fetch's reply within the limits of the request and of each partition. */
export class ReplyFill {
  recordBytes = 0;
  /** Whether a limit left records out, in which case waiting would add nothing. */
  isFull = false;
  /** A batch was too large for what is left of the reply. The rest is not worth reading for. */
  isClosed = false;
  /** Some partition's records are on their way from the object store. */
  awaitsStore = false;
  maxBytes: number;
  private isWithheld = false;

  constructor(
    readonly wantedBytes: number,
    readonly readsCommitted: boolean,
  ) {
    this.maxBytes = wantedBytes;
  }

  /** To what the tenant's quota and its neighbours allow now. A reply that is withheld does not even get its first batch. */
  limit(grant: number | 'withheld'): void {
    this.isWithheld = grant === 'withheld';
    this.maxBytes = grant === 'withheld' ? 0 : Math.min(grant, this.wantedBytes);
  }

  empty(): void {
    this.recordBytes = 0;
    this.isFull = this.isClosed = this.awaitsStore = false;
  }

  endOffsetOf(read: Read): number {
    return this.readsCommitted ? read.lastStableOffset : read.highWatermark;
  }

  /** How much of a partition may be read now, or undefined if nothing. Only the reply's first batch may exceed it. */
  allowance(read: Read): number | undefined {
    if (read.errorCode !== ErrorCode.None || read.offset >= this.endOffsetOf(read)) return undefined;
    const bytes = Math.min(read.maxBytes, this.maxBytes - this.recordBytes);
    if ((bytes > 0 && !this.isClosed) || (this.recordBytes === 0 && !this.isWithheld)) return bytes;
    this.isFull = true;
    return undefined;
  }

  take(read: Read, slice: Slice, aborted: readonly AbortedTransaction[], allowance: number): void {
    const fits = slice.sizeBytes <= allowance || this.recordBytes === 0;
    if (!fits || slice.endOffset < this.endOffsetOf(read)) this.isFull = true;
    if (!fits && allowance < read.maxBytes) this.isClosed = true;
    if (!fits) return;
    read.records = slice.chunks;
    read.aborted = abortedAmong(slice.chunks, aborted);
    this.recordBytes += slice.sizeBytes;
  }
}
