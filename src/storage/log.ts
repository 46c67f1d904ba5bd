import { batchBaseOffset, batchEndOffset, batchSizeBytes } from '../../wire/batch.js';
import { cutGap } from '../../wire/thinned-batch.js';
import { assert } from '../platform/assert.js';
import type { CompactionProgress } from './compaction/progress.js';
import { Durability } from './durability.js';
import { ORIGIN, type Position } from './epochs.js';
import { SegmentDamageError } from './errors.js';
import type { ActiveSegment } from './extent.js';
import type { GroupCommit } from './group-commit.js';
import type { Journal } from './journal.js';
import { RecordKind } from './journal-format.js';
import {
  BATCH_HEAD_BYTES,
  type DerivedState,
  isPiece,
  type LogChange,
  type LogStart,
  type LogState,
  type Segment,
} from './log-state.js';
import type { MemoryRing } from './memory-ring.js';
import { lastIndexAtMost } from './search.js';
import type { SegmentIndex } from './segment-index.js';
import type { SegmentReader } from './segment-reader.js';
import { type Slice, Tail } from './tail.js';

/** What every log of a node shares. */
export interface LogHost {
  readonly ring: MemoryRing;
  readonly journal: Journal;
  readonly commit: GroupCommit;
  readonly reader: SegmentReader;
  readonly repairs: { note(log: Log, segment: Segment, error: SegmentDamageError): void };
  /** The log has gained a batch that is not in a segment. */
  appended(log: Log, sizeBytes: number): void;
  /** Removes the files once the journal says durably that they are not needed. */
  discard(log: Log, segments: readonly Segment[]): void;
}

/** When a log starts a new segment. */
export interface RollPolicy {
  readonly segmentBytes: number;
  readonly segmentMs: number;
}

/** One node's copy of one partition. Changes take effect at once, and `durable` follows as the disk catches up. */
export class Log<Derived extends DerivedState = DerivedState> extends Durability<Derived> {
  readonly tail: Tail;
  /** Grows whenever stored batches are taken back or exchanged for another copy's. */
  revision = 0;
  /** Set by replication: no truncation will reach below it. */
  commitOffset = 0;
  roll: RollPolicy = { segmentBytes: 1024 ** 3, segmentMs: Infinity };
  /** Undefined after a restart or a truncation: an old file is never added to. Pieces may follow it. */
  active: ActiveSegment | undefined;
  /** Roughly how much has been appended since the last flush began. */
  unflushedBytes = 0;
  /** The log's part of the last checkpoint, for as long as nothing changes. */
  checkpointEntry: Buffer | undefined;
  deleted = false;

  constructor(
    state: LogState<Derived>,
    private readonly host: LogHost,
  ) {
    super(state);
    this.tail = new Tail(host.ring);
  }

  /** Roughly what the batches take, without the files' headers and padding. */
  get sizeBytes(): number {
    const { segments, startOffset, endOffset } = this.state;
    return startOffset === endOffset
      ? 0
      : segments.reduce((sum, { dataBytes }) => sum + dataBytes, this.unflushedBytes);
  }

  /** Records below this are in segments that will neither grow nor be moved. */
  get sealedOffset(): number {
    const { segments, flushedOffset } = this.state;
    return Math.min(this.active?.segment.baseOffset ?? flushedOffset, segments.find(isPiece)?.baseOffset ?? Infinity);
  }

  /** Copies in one batch, already stamped. The caller has asked the storage for room. */
  append(source: Buffer, at: number): void {
    const { state, host } = this;
    assert(batchBaseOffset(source, at) === state.endOffset, 'a batch does not continue its log');
    const sizeBytes = batchSizeBytes(source, at);
    if (host.ring.isDirect(sizeBytes)) {
      this.directOffsets.push(state.endOffset);
      host.journal.add(RecordKind.BatchHeader, state.identity.logId, source, at, Math.min(sizeBytes, BATCH_HEAD_BYTES));
    } else {
      host.journal.add(RecordKind.Batch, state.identity.logId, source, at, sizeBytes);
      host.commit.request(this);
    }
    state.applyBatch(source, at, this.commitOffset);
    this.checkpointEntry = undefined;
    this.keepInMemory(source, at, sizeBytes);
  }

  /** For a batch that the state already counts. */
  keepInMemory(source: Buffer, at: number, sizeBytes: number): void {
    this.tail.add(source, at, sizeBytes);
    this.unflushedBytes += sizeBytes;
    this.host.appended(this, sizeBytes);
  }

  promise(epoch: number): void {
    assert(epoch > this.state.promisedEpoch, 'a promise went backwards');
    this.record({ kind: 'promise', epoch });
  }

  appendMarker(epoch: number): void {
    assert(epoch > this.state.lastEpoch && epoch <= this.state.promisedEpoch, 'a marker is out of order');
    this.record({ kind: 'marker', epoch });
  }

  truncate(to: Position): void {
    assert(to.offset >= Math.max(this.commitOffset, this.state.startOffset), 'a truncation reached committed records');
    this.cutBack(to);
    this.record({ kind: 'truncate', to });
  }

  /** Gives up the records below `startOffset`, as far as the log is durable: recovery may cut anything later. */
  trim(startOffset: number): void {
    const offset = Math.min(startOffset, this.durable.offset);
    if (offset > this.state.startOffset) this.record({ kind: 'trim', startOffset: offset });
  }

  /** Hides the committed records below `offset` from clients. A copy that lacks some of them is told again later. */
  deleteRecords(offset: number): void {
    const { deletedOffset, endOffset } = this.state;
    if (offset > deletedOffset && offset <= endOffset) this.record({ kind: 'deleteRecords', offset });
  }

  describeStart(): LogStart {
    const { markers, startOffset, derived } = this.state;
    return { marker: markers[0]!, offset: startOffset, derivedBase64: derived.encode(startOffset).toString('base64') };
  }

  /** Drops everything, to begin where another copy starts. */
  restartAt(start: LogStart): void {
    this.cutBack(ORIGIN);
    this.record({ kind: 'restart', start });
  }

  /** The segment's new extent is durable. */
  flushed(segment: Segment): void {
    while (this.directOffsets.length > 0 && this.directOffsets[0]! < segment.endOffset) this.directOffsets.shift();
    this.record({ kind: 'flushed', segment });
    this.tail.forgetOverwritten();
  }

  /** The replacement is durable, and covers the same offsets as the consecutive old segments. */
  replaceSegments(old: readonly Segment[], segment: Segment): void {
    // Memory may hold records that the new file lacks, and they must not outlast their tombstones.
    this.tail.forgetBelow(segment.endOffset);
    this.moved(old, segment);
  }

  /** As `replaceSegments`, for one that holds the very same batches. */
  moved(old: readonly Segment[], segment: Segment): void {
    this.record({ kind: 'replaced', serial: old[0]!.serial, count: old.length, segment });
  }

  /** A pass has swapped in all its segments. */
  compacted(cleanOffset: number, sweptOffset: number): void {
    this.noteCompaction({ ...this.state.compaction, cleanOffset, sweptOffset });
  }

  noteCompaction(progress: CompactionProgress): void {
    this.record({ kind: 'compaction', progress });
  }

  /** Ends the active segment. A write to it that is under way will be ignored. */
  sealActive(): void {
    if (this.active === undefined) return;
    this.host.reader.cache(this.active.segment.serial, Promise.resolve(this.active.index));
    this.active = undefined;
  }

  /** As `Tail.read`, but from wherever the batches are, into memory that stays as it is, and with gaps cut to fit. */
  async read(offset: number, endOffset: number, maxBytes: number): Promise<Slice> {
    const { state } = this;
    assert(offset >= state.startOffset && offset < Math.min(endOffset, state.endOffset), 'a read is outside the log');
    const recent = this.tail.read(offset, endOffset, maxBytes);
    if (recent !== undefined) return fitGaps({ ...recent, chunks: [Buffer.concat(recent.chunks)] }, offset, endOffset);
    return this.readSegment(state.segmentHolding(offset), offset, endOffset, maxBytes);
  }

  /** From the disk, even if the batches are in memory too. */
  async readSegment(segment: Segment, offset: number, endOffset: number, maxBytes: number): Promise<Slice> {
    const range = { offset, endOffset, maxBytes };
    const reading = this.host.reader.read(this.state, segment, this.growingIndexOf(segment), range);
    return fitGaps(await this.noteDamage(segment, reading), offset, Math.min(endOffset, segment.endOffset));
  }

  /** An offset in the segment before which no record is as late as `timestampMs`. */
  async offsetBefore(segment: Segment, timestampMs: number): Promise<number> {
    if (isPiece(segment)) return segment.baseOffset;
    return (await this.indexOf(segment)).offsetBefore(timestampMs);
  }

  /** The next point of the segment's index, and the size of the batches from there on, taking padding to be spread evenly. */
  async pointAfter(segment: Segment, offset: number): Promise<{ offset: number; laterBytes: number }> {
    const { endOffset, fileBytes, dataBytes } = segment;
    if (isPiece(segment)) return { offset: endOffset, laterBytes: 0 };
    const { offsets, filePositions } = await this.indexOf(segment);
    const point = lastIndexAtMost(offsets, offset) + 1;
    if ((offsets[point] ?? endOffset) >= endOffset) return { offset: endOffset, laterBytes: 0 };
    return { offset: offsets[point]!, laterBytes: dataBytes * (1 - filePositions[point]! / fileBytes) };
  }

  private async indexOf(segment: Segment): Promise<SegmentIndex> {
    return (
      this.growingIndexOf(segment) ?? this.noteDamage(segment, this.host.reader.indexOf(this.state.identity, segment))
    );
  }

  private growingIndexOf({ serial }: Segment): SegmentIndex | undefined {
    return this.active?.segment.serial === serial ? this.active.index : undefined;
  }

  private async noteDamage<Result>(segment: Segment, reading: Promise<Result>): Promise<Result> {
    try {
      return await reading;
    } catch (error) {
      if (error instanceof SegmentDamageError) this.host.repairs.note(this, segment, error);
      throw error;
    }
  }

  private cutBack(to: Position): void {
    this.revision++;
    this.withdrawAfter(to);
    this.tail.truncate(to.offset);
    this.sealActive();
  }

  private record(change: LogChange): void {
    const { host, state } = this;
    host.journal.addEvent(state.identity.logId, change);
    host.commit.request(this);
    this.checkpointEntry = undefined;
    const dropped = state.apply(change);
    if (dropped.length === 0) return;
    if (dropped.some(({ serial }) => serial === this.active?.segment.serial)) this.active = undefined;
    host.discard(this, dropped);
  }
}

export function byLogId(a: Log, b: Log): number {
  return a.state.identity.logId - b.state.identity.logId;
}

/** Each copy joins removed batches in its own way, so what another copy needs may begin or end inside a gap. */
function fitGaps(slice: Slice, offset: number, endOffset: number): Slice {
  const batches = slice.chunks[0]!;
  if (batchBaseOffset(batches, 0) < offset) cutGap(batches, 0, offset, Infinity);
  if (slice.endOffset <= endOffset) return slice;
  let last = 0;
  while (last + batchSizeBytes(batches, last) < batches.length) last += batchSizeBytes(batches, last);
  cutGap(batches, last, offset, endOffset);
  return { ...slice, endOffset: batchEndOffset(batches, last) };
}
