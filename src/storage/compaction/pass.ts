import { bufferPool } from '../../platform/buffer-pool.js';
import type { Random } from '../../platform/random.js';
import type { CounterCell } from '../../telemetry/metrics.js';
import { type DiskSpace, Watermark } from '../disk-space.js';
import type { Log } from '../log.js';
import type { Segment } from '../log-state.js';
import { newestMsOf } from '../retention.js';
import type { SegmentWriter } from '../segment-writer.js';
import type { Slice } from '../tail.js';
import { KeyMap } from './key-map.js';
import { type BatchSink, Sieve } from './sieve.js';
import { type Authors, Survey } from './survey.js';
import type { PacedWorkshop } from './workshop.js';

const SLICE_BYTES = 1024 * 1024;
const NOWHERE: BatchSink = { add() {} };

/** The log has changed under the pass. What the pass has swapped in stays. */
export class InterruptedError extends Error {}

export class OutOfRoomError extends InterruptedError {
  constructor(readonly neededBytes: number) {
    super(`the disk has no room for a new segment of ${neededBytes} bytes or more`);
  }
}

export interface PassParts {
  readonly writer: SegmentWriter;
  readonly workshop: PacedWorkshop;
  readonly space: Pick<DiskSpace, 'watermark' | 'spend' | 'roomToCompactBytes'>;
  readonly random: Random;
  readonly mapBytesMax: number;
  readonly isStopped: () => boolean;
  /** Of the segments that passes went through, and of those that they made. */
  readonly inputBytes: CounterCell;
  readonly outputBytes: CounterCell;
}

/** One pass over one log: a survey of what is new, and then a sieve over everything up to there. */
export class Pass {
  private readonly revision: number;
  /** The segments that the open file will replace. */
  private replaced: Segment[] = [];

  constructor(
    private readonly log: Log,
    private readonly authors: Authors,
    /** Segments whose records differ more in age are not merged, so that retention can still take the older. */
    private readonly mergeMsMax: number,
    private readonly parts: PassParts,
  ) {
    this.revision = log.revision;
  }

  /** Everything below `goalOffset` must be stable and in sealed segments. A full key map ends the pass sooner. */
  async run(goalOffset: number): Promise<void> {
    const { log, authors } = this;
    const { workshop, random, mapBytesMax, writer } = this.parts;
    const { startOffset, compaction } = log.state;
    const fromOffset = Math.min(Math.max(compaction.cleanOffset, startOffset), goalOffset);
    const keys = new KeyMap(goalOffset - fromOffset, mapBytesMax, random.bytes(4).readInt32BE());
    const survey = new Survey(keys, fromOffset, authors, workshop);
    for (const segment of this.segmentsBetween(fromOffset, survey.toOffset)) {
      if (segment.baseOffset >= survey.toOffset) break;
      await this.read(segment, fromOffset, async (batches, endOffset) => {
        await survey.take(batches, endOffset);
        return endOffset < survey.toOffset;
      });
    }
    const sieve = new Sieve(survey, compaction.horizonOffset, authors, workshop);
    try {
      await this.sift(sieve, this.segmentsBetween(0, survey.toOffset));
    } finally {
      if (this.replaced.length > 0) await writer.abandon();
    }
    this.check([]);
    log.compacted(survey.toOffset, sieve.firstWaitingOffset);
  }

  private segmentsBetween(from: number, to: number): Segment[] {
    return this.log.state.segments.filter(({ baseOffset, endOffset }) => endOffset > from && baseOffset < to);
  }

  private async sift(sieve: Sieve, segments: readonly Segment[]): Promise<void> {
    const { log } = this;
    const { writer, inputBytes } = this.parts;
    for (const [index, segment] of segments.entries()) {
      const [first] = this.replaced;
      if (first !== undefined && !this.mayMerge(first, writer.dataBytes, segment)) await this.swap(sieve);
      const next = segments[index + 1];
      const isAlone = this.replaced.length === 0 && !(next && this.mayMerge(segment, segment.dataBytes, next));
      if (!isAlone || (await this.changes(sieve, segment))) {
        this.check([segment]);
        const fromOffset = Math.max(segment.baseOffset, log.state.startOffset);
        if (this.replaced.push(segment) === 1) writer.begin(log.state.identity, fromOffset);
        await this.read(segment, fromOffset, async (batches, endOffset) => {
          await sieve.take(batches, endOffset, writer);
          if (writer.stagedBytes >= SLICE_BYTES) await this.write();
          return true;
        });
      }
      inputBytes.value += segment.dataBytes;
    }
    if (this.replaced.length > 0) await this.swap(sieve);
  }

  /** On a disk that is short of space, room is given back sooner. */
  private mayMerge(first: Segment, bytesSoFar: number, next: Segment): boolean {
    const share = this.parts.space.watermark === Watermark.None ? 1 : 1 / 8;
    return (
      bytesSoFar + next.dataBytes <= share * this.log.roll.segmentBytes &&
      newestMsOf(next) - oldestMsOf(first) <= this.mergeMsMax
    );
  }

  /** Reads only as far as the first change. A segment without any keeps its file. */
  private async changes(sieve: Sieve, segment: Segment): Promise<boolean> {
    const { changeCount } = sieve;
    await this.read(segment, 0, async (batches, endOffset) => {
      await sieve.take(batches, endOffset, NOWHERE);
      return sieve.changeCount === changeCount;
    });
    sieve.closeGap(NOWHERE);
    return sieve.changeCount !== changeCount;
  }

  private async write(): Promise<void> {
    const { writer, space, workshop } = this.parts;
    const { stagedBytes } = writer;
    if (space.roomToCompactBytes < 0) throw new OutOfRoomError(writer.dataBytes);
    space.spend(stagedBytes);
    await writer.write();
    await workshop.transferred(stagedBytes);
  }

  private async swap(sieve: Sieve): Promise<void> {
    const { writer, outputBytes } = this.parts;
    const { replaced } = this;
    sieve.closeGap(writer);
    await this.write();
    const segment = await writer.finish({ writtenMs: replaced.at(-1)!.writtenMs, oldestMs: oldestMsOf(replaced[0]!) });
    this.check(replaced);
    this.log.replaceSegments(replaced, segment);
    this.replaced = [];
    outputBytes.value += segment.dataBytes;
  }

  /** Gives `use` the batches from `fromOffset` on for as long as it returns true, and reads ahead meanwhile. */
  private async read(
    segment: Segment,
    fromOffset: number,
    use: (batches: Buffer, endOffset: number) => Promise<boolean>,
  ): Promise<void> {
    const { log } = this;
    const readAt = async (offset: number): Promise<Slice> => {
      this.check([segment]);
      if (offset < log.state.startOffset) throw new InterruptedError();
      return log.readSegment(segment, offset, segment.endOffset, SLICE_BYTES);
    };
    let reading: Promise<Slice> | undefined = readAt(Math.max(fromOffset, segment.baseOffset, log.state.startOffset));
    while (reading !== undefined) {
      const { chunks, sizeBytes, endOffset, pooled }: Slice = await reading;
      reading = endOffset < segment.endOffset ? readAt(endOffset) : undefined;
      // Its failure counts only if it is awaited.
      reading?.catch(() => {});
      if (!(await use(chunks[0]!, endOffset))) reading = undefined;
      if (pooled !== undefined) bufferPool.give(pooled);
      await this.parts.workshop.transferred(sizeBytes);
    }
  }

  private check(segments: readonly Segment[]): void {
    const { log } = this;
    const isCurrent = !log.deleted && log.revision === this.revision && !this.parts.isStopped();
    // Retention takes segments from the front, so the first stands for all.
    if (!isCurrent || (segments[0]?.endOffset ?? Infinity) <= log.state.startOffset) throw new InterruptedError();
  }
}

function oldestMsOf(segment: Segment): number {
  return segment.oldestMs ?? newestMsOf(segment);
}
