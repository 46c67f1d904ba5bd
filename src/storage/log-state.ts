import { batchEndOffset } from '../../wire/batch.js';
import { type CompactionProgress, UNCOMPACTED, withCleanOffset } from './compaction/progress.js';
import { ORIGIN, type Position } from './epochs.js';

export interface LogIdentity {
  readonly logId: number;
  readonly topicId: string;
  readonly partition: number;
  /** Random, and made anew whenever a node creates its copy. */
  readonly replicaId: number;
}

/** What a segment file is known to hold. Bytes past `fileBytes` or `endOffset` mean nothing. */
export interface Segment {
  /** Unique in the data directory, so a file name is never used for two contents. */
  readonly serial: number;
  readonly baseOffset: number;
  readonly endOffset: number;
  readonly fileBytes: number;
  /** The batches alone, without the file's header and padding. */
  readonly dataBytes: number;
  readonly maxTimestamp: number;
  readonly writtenMs: number;
  /** After compaction: the age of the oldest segment that went into this one. */
  readonly oldestMs?: number | undefined;
  /** Only in a piece. */
  readonly packSerial?: number;
  readonly packPosition?: number;
}

/** A small segment that lies in a pack, a file that it shares with other logs' pieces. It never grows. */
export type Piece = Segment & { readonly packSerial: number; readonly packPosition: number };

export function isPiece(segment: Segment | undefined): segment is Piece {
  return segment?.packSerial !== undefined;
}

/** As much of a batch as the journal always has: the header, and the fields of a transaction marker. */
export const BATCH_HEAD_BYTES = 128;

/** State that higher layers compute from the batches of a log, and that storage keeps in step with it. */
export interface DerivedState {
  /** Only the batch's first `BATCH_HEAD_BYTES` may be read. No truncation will reach below `commitOffset`. */
  append(buffer: Buffer, at: number, commitOffset: number): void;
  truncate(endOffset: number): void;
  /** The part of the state that comes from batches below `endOffset`. */
  encode(endOffset: number): Buffer;
  /** Replaces the state by one that `encode` returned. */
  load(encoded: Buffer): void;
}

/** What a copy needs in order to begin at another's start offset. */
export interface LogStart {
  readonly marker: Position;
  readonly offset: number;
  readonly derivedBase64: string;
}

/** Everything but a batch that can happen to a log. */
export type LogChange =
  | { readonly kind: 'promise'; readonly epoch: number }
  | { readonly kind: 'marker'; readonly epoch: number }
  | { readonly kind: 'flushed'; readonly segment: Segment }
  | { readonly kind: 'replaced'; readonly serial: number; readonly count: number; readonly segment: Segment }
  | { readonly kind: 'compaction'; readonly progress: CompactionProgress }
  | { readonly kind: 'truncate'; readonly to: Position }
  | { readonly kind: 'trim'; readonly startOffset: number }
  | { readonly kind: 'deleteRecords'; readonly offset: number }
  | { readonly kind: 'restart'; readonly start: LogStart };

/** All that is known of a log apart from its bytes. Live traffic and recovery change it through the same two calls. */
export class LogState<Derived extends DerivedState = DerivedState> {
  /** Messages from older epochs are refused. */
  promisedEpoch = ORIGIN.epoch;
  markers: Position[] = [ORIGIN];
  segments: Segment[] = [];
  startOffset = 0;
  /** A client has deleted the records below this. Unlike the start offset it can lie inside a batch. */
  deletedOffset = 0;
  /** Records below this are in segments. */
  flushedOffset = 0;
  endOffset = 0;
  compaction = UNCOMPACTED;

  constructor(
    public identity: LogIdentity,
    readonly derived: Derived,
  ) {}

  get lastEpoch(): number {
    return this.markers[this.markers.length - 1]!.epoch;
  }

  /** The first offset that clients may read. */
  get firstOffset(): number {
    return Math.max(this.startOffset, this.deletedOffset);
  }

  get end(): Position {
    return { epoch: this.lastEpoch, offset: this.endOffset };
  }

  /** For an offset from the start offset up to the flushed offset. */
  segmentHolding(offset: number): Segment {
    return this.segments.findLast(({ baseOffset }) => baseOffset <= offset)!;
  }

  applyBatch(buffer: Buffer, at: number, commitOffset: number): void {
    this.endOffset = batchEndOffset(buffer, at);
    this.derived.append(buffer, at, commitOffset);
  }

  /** Returns the segments that the log no longer needs. */
  apply(change: LogChange): Segment[] {
    switch (change.kind) {
      case 'promise':
        this.promisedEpoch = change.epoch;
        return [];
      case 'marker':
        this.markers.push({ epoch: change.epoch, offset: this.endOffset });
        return [];
      case 'flushed':
        if (this.segments.at(-1)?.serial === change.segment.serial) this.segments.pop();
        this.segments.push(change.segment);
        this.flushedOffset = change.segment.endOffset;
        return this.trim(this.startOffset);
      case 'compaction':
        this.compaction = change.progress;
        return [];
      case 'replaced': {
        const first = this.segments.findIndex(({ serial }) => serial === change.serial);
        const replaced = this.segments.splice(first, change.count, change.segment);
        // A segment that has taken in the pieces after it replaces itself.
        return replaced.filter(({ serial }) => serial !== change.segment.serial);
      }
      case 'truncate':
        return this.truncate(change.to);
      case 'trim':
        return this.trim(change.startOffset);
      case 'deleteRecords':
        this.deletedOffset = change.offset;
        return [];
      case 'restart':
        this.deletedOffset = Math.min(this.deletedOffset, change.start.offset);
        this.markers = [change.start.marker];
        this.compaction = UNCOMPACTED;
        this.startOffset = this.flushedOffset = this.endOffset = change.start.offset;
        this.derived.load(Buffer.from(change.start.derivedBase64, 'base64'));
        return this.segments.splice(0);
    }
  }

  private truncate({ epoch, offset }: Position): Segment[] {
    this.markers = this.markers.filter((marker) => marker.epoch <= epoch);
    // Only an unclean election cuts into what was compacted.
    if (offset < Math.min(this.compaction.cleanOffset, this.endOffset))
      this.compaction = withCleanOffset(this.compaction, offset);
    this.endOffset = offset;
    // After a loss of data these offsets are used again, by records that nobody has deleted.
    this.deletedOffset = Math.min(this.deletedOffset, offset);
    this.flushedOffset = Math.min(this.flushedOffset, offset);
    this.derived.truncate(offset);
    const dropped = this.segments.splice(this.segments.findLastIndex((segment) => segment.baseOffset < offset) + 1);
    // The file stays as it is: its blocks may hold the only durable copy of the records that remain.
    const last = this.segments.pop();
    if (last !== undefined) this.segments.push({ ...last, endOffset: Math.min(last.endOffset, offset) });
    // A cut at the start offset leaves nothing of it that can be read, or moved.
    return [...dropped, ...this.trim(this.startOffset)];
  }

  private trim(startOffset: number): Segment[] {
    this.startOffset = startOffset;
    // A marker at the start offset itself may still be truncated, so the one before it stays.
    while (this.markers.length > 1 && this.markers[1]!.offset < startOffset) this.markers.shift();
    const firstKept = this.segments.findIndex((segment) => segment.endOffset > startOffset);
    return this.segments.splice(0, firstKept === -1 ? this.segments.length : firstKept);
  }
}
