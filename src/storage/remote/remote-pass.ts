import { batchBaseOffset, batchEndOffset, batchSizeBytes } from '../../../wire/batch.js';
import { cutGap } from '../../../wire/thinned-batch.js';
import type { AbortedTransaction } from '../compaction/aborts.js';
import { KeyMap } from '../compaction/key-map.js';
import { type BatchSink, Sieve } from '../compaction/sieve.js';
import { type Authors, Survey } from '../compaction/survey.js';
import type { PacedWorkshop } from '../compaction/workshop.js';
import { newestMsOf } from '../retention.js';
import { EPOCHS_MAX, MARKERS_MAX, type RemoteSegment, SegmentPlan } from './remote-segment.js';
import { fetchBlocks, fetchIndex, type SegmentStore } from './transfers.js';

/** Keeps one change of the catalog small. */
const MERGED_MAX = 256;

/** A segment to be made. */
export interface Draft {
  readonly plan: SegmentPlan;
  /** Gives the planned batches once more, in memory of their own. */
  readonly batches: () => AsyncIterable<Buffer>;
  readonly aborted: readonly AbortedTransaction[];
  readonly writtenMs: number;
  readonly oldestMs?: number;
}

export interface RemotePassParts {
  readonly source: SegmentStore;
  readonly workshop: PacedWorkshop;
  readonly blockBytes: number;
  readonly mapBytesMax: number;
  readonly seed: number;
  /** Segments are merged up to this size, unless their records differ more in age than this. */
  readonly mergeBytesMax: number;
  readonly mergeMsMax: number;
  /** Throws if the pass should stop. */
  readonly check: () => void;
  /** Resolves once the new segment has taken the place of the old. */
  readonly replace: (old: readonly RemoteSegment[], draft: Draft) => Promise<void>;
}

/** Compaction's survey and sieve, over remote segments. Each swap leaves a whole log, so a pass can stop anywhere. */
export class RemotePass {
  /** Those of the segment that is being read. */
  private aborted: readonly AbortedTransaction[] = [];
  /** No copy is ever filled from the store, so nothing needs to stay for the sake of a producer's state. */
  private readonly authors: Authors = {
    abortedBetween: (from, to) =>
      Promise.resolve(this.aborted.filter(({ firstOffset, markerOffset }) => markerOffset >= from && firstOffset < to)),
    neededFrom: () => Infinity,
    lastSerialOf: () => NaN,
  };

  constructor(private readonly parts: RemotePassParts) {}

  /** A full key map ends the pass before `goalOffset`. */
  async run(
    segments: readonly RemoteSegment[],
    fromOffset: number,
    goalOffset: number,
    horizonOffset: number,
  ): Promise<{ cleanOffset: number; sweptOffset: number }> {
    const { workshop, mapBytesMax, seed } = this.parts;
    const survey = new Survey(
      new KeyMap(goalOffset - fromOffset, mapBytesMax, seed),
      fromOffset,
      this.authors,
      workshop,
    );
    for (const segment of segments.filter(({ endOffset }) => endOffset > fromOffset)) {
      if (segment.baseOffset >= survey.toOffset) break;
      for await (const batches of this.batchesOf(segment)) {
        await survey.take(batches, segment.endOffset);
        if (batchBaseOffset(batches, 0) >= survey.toOffset) break;
      }
    }
    const sieve = new Sieve(survey, horizonOffset, this.authors, workshop);
    for (const group of this.groupsOf(segments.filter(({ baseOffset }) => baseOffset < survey.toOffset)))
      await this.rewrite(sieve, group, horizonOffset);
    return { cleanOffset: survey.toOffset, sweptOffset: sieve.firstWaitingOffset };
  }

  private async rewrite(sieve: Sieve, group: readonly RemoteSegment[], horizonOffset: number): Promise<void> {
    const { changeCount } = sieve;
    const plan = new SegmentPlan(this.parts.blockBytes);
    const aborted = new Map<number, AbortedTransaction>();
    let seen: readonly AbortedTransaction[] | undefined;
    for await (const batches of this.sifted(sieve, group)) {
      plan.add(batches);
      if (seen === this.aborted) continue;
      seen = this.aborted;
      for (const each of seen) if (each.markerOffset >= horizonOffset) aborted.set(each.markerOffset, each);
    }
    if (group.length === 1 && sieve.changeCount === changeCount) return;
    await this.parts.replace(group, {
      plan,
      batches: () => this.sifted(sieve, group),
      aborted: [...aborted.values()],
      writtenMs: group.at(-1)!.writtenMs,
      oldestMs: oldestMsOf(group[0]!),
    });
  }

  private async *sifted(sieve: Sieve, group: readonly RemoteSegment[]): AsyncGenerator<Buffer> {
    const kept: Buffer[] = [];
    const sink: BatchSink = {
      add: (buffer, at) => void kept.push(Buffer.from(buffer.subarray(at, at + batchSizeBytes(buffer, at)))),
    };
    for (const segment of group) {
      for await (const batches of this.batchesOf(segment)) {
        await sieve.take(batches, segment.endOffset, sink);
        if (kept.length > 0) yield Buffer.concat(kept.splice(0));
      }
    }
    sieve.closeGap(sink);
    if (kept.length > 0) yield Buffer.concat(kept);
  }

  private async *batchesOf(segment: RemoteSegment): AsyncGenerator<Buffer> {
    const { source, workshop, check } = this.parts;
    const { endOffset } = segment;
    const index = await fetchIndex(source, segment);
    this.aborted = index.aborted;
    const blocks = index.blocks.filter(({ baseOffset }) => baseOffset < endOffset);
    for await (const batches of fetchBlocks(source, segment.key, blocks)) {
      check();
      let end = 0;
      for (; end < batches.length && batchBaseOffset(batches, end) < endOffset; end += batchSizeBytes(batches, end))
        if (batchEndOffset(batches, end) > endOffset) cutGap(batches, end, 0, endOffset);
      yield batches.subarray(0, end);
      await workshop.transferred(end);
    }
  }

  private groupsOf(segments: readonly RemoteSegment[]): RemoteSegment[][] {
    const groups: RemoteSegment[][] = [];
    for (const segment of segments) {
      const group = groups.at(-1);
      if (group !== undefined && this.mayMerge(group, segment)) group.push(segment);
      else groups.push([segment]);
    }
    return groups;
  }

  private mayMerge(group: readonly RemoteSegment[], next: RemoteSegment): boolean {
    const total = (figure: (segment: RemoteSegment) => number): number =>
      group.reduce((sum, segment) => sum + figure(segment), figure(next));
    return (
      group.length < MERGED_MAX &&
      isContinuedBy(group.at(-1)!, next) &&
      newestMsOf(next) - oldestMsOf(group[0]!) <= this.parts.mergeMsMax &&
      total(({ dataBytes }) => dataBytes) <= this.parts.mergeBytesMax &&
      total(({ epochs }) => epochs.length) <= EPOCHS_MAX &&
      total(({ markerCount }) => markerCount) <= MARKERS_MAX
    );
  }
}

/**
 * The winner of an unclean election goes on where the store ends. An abort whose marker was lost with the old leader
 * must not come to cover what its producer commits after that.
 */
export function isContinuedBy({ endOffset, endsInAbort, epochs }: RemoteSegment, next: RemoteSegment): boolean {
  return endOffset === next.baseOffset && (endsInAbort !== true || epochs.at(-1)?.epoch === next.epochs[0]?.epoch);
}

function oldestMsOf(segment: RemoteSegment): number {
  return segment.oldestMs ?? newestMsOf(segment);
}
