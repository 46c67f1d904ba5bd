// Steps through one side of a partition, as a consumer of committed records is sent it.
import { createHash } from 'node:crypto';
import {
  batchBaseOffset,
  batchBaseSequence,
  batchCrcMatches,
  batchEndOffset,
  BatchField,
  batchHasReferences,
  batchIsControl,
  batchIsTransactional,
  batchProducerEpoch,
  batchProducerId,
  batchRecordCount,
} from '../../../wire/batch.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { MalformedMessageError } from '../../../wire/reader.js';
import { decodeBatch, type DecodedRecord, splitBatches } from '../../../wire/records.js';
import type { Reference } from '../../../wire/references.js';
import { findRun, sourceMarkerOf } from '../batches.js';
import { SourceError } from '../source/connection.js';
import type { Fetched } from '../source/records.js';
import type { Entry } from './comparison.js';

const CHECKSUMS_PER_PAUSE = 500;
const HASHED_BYTES_PER_PAUSE = 1024 * 1024;

export interface Bounds {
  readonly startOffset: number;
  readonly stableOffset: number;
  readonly endOffset: number;
}

/** Each call rejects with SourceError if it may work later. */
export interface Side {
  bounds(): Promise<Bounds>;
  fetch(offset: number): Promise<Fetched>;
  /** SHA-256 in hex of the object's bytes as they are now. */
  digestOf(reference: Reference): Promise<string>;
}

export interface CursorHost {
  /** Repeats the attempt while it rejects with SourceError, for a while. */
  persist<Value>(attempt: () => Promise<Value>): Promise<Value>;
  /** Lets other work run. */
  breathe(): Promise<void>;
}

interface Batch {
  readonly bytes: Buffer;
  readonly isAborted: boolean;
}

export class Cursor {
  /** Retention has taken what lies below. */
  startOffset = 0;
  /** The rest of the batch that was opened last, last first. */
  private entries: Entry[] = [];
  /** Last first. */
  private batches: Batch[] = [];

  constructor(
    private readonly side: Side,
    private readonly host: CursorHost,
    private nextOffset: number,
    /** Nothing is fetched from here on. */
    public endOffset: number,
  ) {}

  /** Undefined while a batch is open. */
  get batch(): Batch | undefined {
    return this.entries.length > 0 ? undefined : this.batches.at(-1);
  }

  get entry(): Entry | undefined {
    return this.entries.at(-1);
  }

  /** No entry that is still to come is lower. */
  get offset(): number {
    return this.entry?.offset ?? (this.batch === undefined ? Infinity : batchBaseOffset(this.batch.bytes, 0));
  }

  get needsFilling(): boolean {
    return this.offset === Infinity && this.nextOffset < this.endOffset;
  }

  async fill(): Promise<void> {
    while (this.needsFilling) await this.host.persist(() => this.fetch());
  }

  skipBatch(): void {
    this.batches.pop();
  }

  take(): Entry | undefined {
    return this.entries.pop();
  }

  async openBatch(): Promise<void> {
    const batch = this.batches.pop()!;
    const offset = batchBaseOffset(batch.bytes, 0);
    try {
      if (!batchCrcMatches(batch.bytes, 0)) throw new MalformedMessageError('its CRC is wrong');
      this.entries = (await this.entriesOf(batch)).reverse();
    } catch (error) {
      if (!(error instanceof MalformedMessageError)) throw error;
      this.entries = [{ offset, checksum: `unreadable (${error.message})`, key: undefined, isDispensable: false }];
    }
  }

  private async fetch(): Promise<void> {
    const { errorCode, records, aborted } = await this.side.fetch(this.nextOffset);
    if (errorCode === ErrorCode.OffsetOutOfRange) {
      const { startOffset } = await this.side.bounds();
      if (startOffset > this.nextOffset) return void (this.startOffset = this.nextOffset = startOffset);
    }
    if (errorCode !== ErrorCode.None) throw new SourceError(`Fetch: ${errorName(errorCode)}`);
    const { batches, endOffset, flaw } = findRun(records, this.nextOffset);
    if (endOffset === undefined)
      throw new SourceError(`offset ${this.nextOffset} cannot be read: ${flaw ?? 'nothing came'}`);
    const waiting = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
    const aborting = new Set<number>();
    for (const bytes of splitBatches(batches)) {
      while ((waiting.at(-1)?.firstOffset ?? Infinity) < batchEndOffset(bytes, 0))
        aborting.add(waiting.pop()!.producerId);
      const producerId = batchProducerId(bytes, 0);
      if (batchIsControl(bytes, 0)) aborting.delete(producerId);
      const isAborted = batchIsTransactional(bytes, 0) && aborting.has(producerId);
      if (batchRecordCount(bytes, 0) > 0) this.batches.push({ bytes, isAborted });
    }
    this.batches.reverse();
    this.nextOffset = endOffset;
  }

  private async entriesOf({ bytes, isAborted }: Batch): Promise<Entry[]> {
    const offset = batchBaseOffset(bytes, 0);
    const producer = `${batchProducerId(bytes, 0)} ${batchProducerEpoch(bytes, 0)}`;
    if (batchIsControl(bytes, 0)) {
      // Markers are encoded anew here, so only their meaning can be compared.
      const marker = sourceMarkerOf(bytes);
      if (marker === null) return [];
      const checksum = `${marker === undefined ? 'malformed' : marker.isCommit ? 'commit' : 'abort'} of ${producer}`;
      return [{ offset, checksum, key: undefined, isDispensable: true, isMarker: true }];
    }
    const context = `${producer} ${batchBaseSequence(bytes, 0)} ${isAborted}`;
    const entries: Entry[] = [];
    for (const record of await decodeBatch(bytes)) {
      const { key, value, reference } = record;
      const valueDigest = reference
        ? await this.host.persist(() => this.side.digestOf(reference))
        : value && (await this.digest(value));
      entries.push({
        offset: record.offset,
        checksum: checksumOf(record, valueDigest, context),
        key:
          key === null || isAborted ? undefined : createHash('sha256').update(key).digest().toString('latin1', 0, 12),
        isDispensable: isAborted || value === null,
      });
      if (entries.length % CHECKSUMS_PER_PAUSE === 0) await this.host.breathe();
    }
    return entries;
  }

  private async digest(value: Buffer): Promise<string> {
    const hash = createHash('sha256');
    for (let at = 0; at < value.length; at += HASHED_BYTES_PER_PAUSE) {
      if (at > 0) await this.host.breathe();
      hash.update(value.subarray(at, at + HASHED_BYTES_PER_PAUSE));
    }
    return hash.digest('hex');
  }
}

/** Whether the two are one batch of records with a sound CRC. Most are, and need no decoding. */
export function areIdentical(a: Batch | undefined, b: Batch | undefined): boolean {
  if (a === undefined || b === undefined || a.isAborted !== b.isAborted || batchHasReferences(a.bytes, 0)) return false;
  if (batchBaseOffset(a.bytes, 0) !== batchBaseOffset(b.bytes, 0)) return false;
  return a.bytes.subarray(BatchField.Crc).equals(b.bytes.subarray(BatchField.Crc)) && batchCrcMatches(a.bytes, 0);
}

function checksumOf({ timestampMs, key, headers }: DecodedRecord, valueDigest: string | null, context: string): string {
  const named = headers.map((header) => [header.key, header.value?.toString('base64')]);
  const text = JSON.stringify([context, timestampMs, key?.toString('base64'), valueDigest, named]);
  return createHash('sha256').update(text).digest('hex').slice(0, 24);
}
