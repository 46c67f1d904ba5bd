import { batchSizeBytes } from '../../wire/batch.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterCell } from '../telemetry/metrics.js';
import { type SegmentDamageError, unlessDamaged } from './errors.js';
import type { Log } from './log.js';
import type { Segment } from './log-state.js';
import type { SegmentWriter } from './segment-writer.js';

const COPY_BYTES = 1024 * 1024;

/** Verified batches of the log from another copy: at least the one at `offset`, and none from `endOffset` on. */
export type Borrow = (log: Log, offset: number, endOffset: number) => Promise<Buffer | undefined>;

/** Remembers which segments are damaged, and replaces them with whole ones. */
export class Repairs {
  repaired: CounterCell = { value: 0 };
  /** By serial. */
  private readonly known = new Map<number, { readonly log: Log; readonly error: SegmentDamageError }>();

  constructor(
    private readonly writer: SegmentWriter,
    private readonly logger: Logger,
  ) {}

  get damagedCount(): number {
    return this.known.size;
  }

  affects(log: Log): boolean {
    if (this.known.size === 0) return false;
    return log.state.segments.some(({ serial }) => this.known.has(serial));
  }

  note(log: Log, segment: Segment, error: SegmentDamageError): void {
    // A read can outlast its segment, above all when a consumer retries during the repair.
    if (listedIn(log, segment.serial) === undefined) return;
    const { topicId, partition } = log.state.identity;
    const { fromOffset, toOffset } = error;
    if (this.known.get(segment.serial)?.error.fromOffset !== fromOffset) {
      this.logger.error({ topicId, partition, fromOffset, toOffset }, error.message);
    }
    this.known.set(segment.serial, { log, error });
  }

  async repairAll(borrow: Borrow): Promise<void> {
    for (const [serial, { log, error }] of this.known) {
      const listed = (): Segment | undefined => listedIn(log, serial);
      const from = Math.max(error.fromOffset, log.state.startOffset);
      // Retention or a truncation may have made the damage irrelevant.
      if (from >= Math.min(error.toOffset + 1, listed()?.endOffset ?? 0)) {
        this.known.delete(serial);
        continue;
      }
      // Copying the segment is pointless unless someone has the missing part.
      if ((await borrow(log, from, listed()!.endOffset)) === undefined) continue;
      if (log.active?.segment.serial === serial) log.sealActive();
      const segment = listed();
      const replacement = segment && (await this.rewrite(log, segment, borrow, () => listed() === segment));
      if (replacement === undefined) continue;
      this.known.delete(serial);
      this.repaired.value++;
      const { topicId, partition } = log.state.identity;
      this.logger.info({ topicId, partition, fromOffset: error.fromOffset }, 'repaired a segment from a peer');
    }
  }

  /** Into a new file, because the old one's blocks may hold the only good copy of other records. */
  private async rewrite(log: Log, old: Segment, borrow: Borrow, isWanted: () => boolean): Promise<Segment | undefined> {
    const { writer } = this;
    const { identity, startOffset, compaction } = log.state;
    // What was borrowed suits the copy only as it was at the time.
    const isCurrent = (): boolean => isWanted() && log.state.compaction.cleanOffset === compaction.cleanOffset;
    writer.begin(identity, Math.max(old.baseOffset, startOffset));
    const copy = async (): Promise<Segment | undefined> => {
      // Batches that the start has passed can no longer be verified, and would be taken for damaged.
      while (writer.endOffset < old.endOffset && writer.endOffset >= log.state.startOffset && isCurrent()) {
        const { endOffset } = writer;
        const batches = (await readIntact(log, old, endOffset)) ?? (await borrow(log, endOffset, old.endOffset));
        if (batches === undefined) break;
        for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) writer.add(batches, at);
        await writer.write();
      }
      return writer.endOffset === old.endOffset ? writer.finish(old) : undefined;
    };
    const segment = await copy().catch(unlessDamaged);
    if (segment === undefined || !isCurrent()) {
      await writer.abandon();
      return undefined;
    }
    log.revision++;
    log.replaceSegments([old], segment);
    return segment;
  }
}

function listedIn(log: Log, serial: number): Segment | undefined {
  return log.deleted ? undefined : log.state.segments.find((segment) => segment.serial === serial);
}

async function readIntact(log: Log, segment: Segment, offset: number): Promise<Buffer | undefined> {
  return (await log.readSegment(segment, offset, segment.endOffset, COPY_BYTES).catch(unlessDamaged))?.chunks[0];
}
