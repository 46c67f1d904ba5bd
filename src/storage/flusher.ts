import { allocateAligned } from '../platform/aligned-memory.js';
import type { Clock } from '../platform/clock.js';
import { alignUp, type Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import { type ActiveSegment, planExtent } from './extent.js';
import type { StorageLimits } from './limits.js';
import type { Log } from './log.js';
import type { Segment } from './log-state.js';
import type { MemoryRing } from './memory-ring.js';
import type { SegmentFiles } from './segment-files.js';
import { segmentPath } from './segment-format.js';
import { SegmentIndex } from './segment-index.js';

/** Node has four I/O threads, and flushes alone must never keep the journal from one. */
const WRITES_AT_ONCE = 3;

export interface FlusherParts {
  readonly disk: Disk;
  readonly clock: Clock;
  readonly limits: StorageLimits;
  readonly ring: MemoryRing;
  readonly files: SegmentFiles;
  readonly fail: (error: unknown) => void;
}

interface Goal {
  readonly offset: number;
  readonly reached: () => void;
}

/** Moves batches from memory into segments, with at most one write under way for each log. */
export class Flusher {
  /** Logs with a direct batch: a producer is waiting. */
  private readonly urgent = new Set<Log>();
  private readonly background = new Set<Log>();
  private readonly writes = new Map<Log, { readonly startMs: number; readonly done: Promise<void> }>();
  private readonly goals = new Map<Log, Goal[]>();
  private readonly idleStaging: Buffer[] = [];
  private scheduled = false;
  private stopped = false;

  constructor(private readonly parts: FlusherParts) {}

  get writingMs(): number {
    const [oldest] = this.writes.values();
    return oldest === undefined ? 0 : this.parts.clock.monotonicMs() - oldest.startMs;
  }

  request(log: Log, urgent: boolean): void {
    (urgent ? this.urgent : this.background).add(log);
    if (this.scheduled) return;
    this.scheduled = true;
    this.parts.clock.defer(() => {
      this.scheduled = false;
      this.startWrites();
    });
  }

  /** Calls back once every batch that the log has now is in a segment, or is gone. */
  drain(log: Log, reached: () => void): void {
    const goals = this.goals.get(log) ?? [];
    this.goals.set(log, [...goals, { offset: log.state.endOffset, reached }]);
    this.request(log, false);
  }

  async close(): Promise<void> {
    this.stopped = true;
    await Promise.all([...this.writes.values()].map(({ done }) => done));
  }

  private startWrites(): void {
    for (const queue of [this.urgent, this.background]) {
      for (const log of queue) {
        if (this.stopped || this.writes.size >= WRITES_AT_ONCE) return;
        if (this.writes.has(log)) continue;
        const wasUrgent = this.urgent.delete(log);
        this.background.delete(log);
        if (log.deleted || log.state.flushedOffset === log.state.endOffset) this.settle(log, log.state.endOffset);
        else this.writes.set(log, { startMs: this.parts.clock.monotonicMs(), done: this.run(log, wasUrgent) });
      }
    }
  }

  private async run(log: Log, urgent: boolean): Promise<void> {
    const { limits } = this.parts;
    const staging = this.idleStaging.pop() ?? allocateAligned(alignUp(2 * (limits.flushBytes + limits.directBytesMin)));
    const { endOffset } = log.state;
    try {
      await this.writeExtent(log, staging);
    } catch (error) {
      this.stopped = true;
      this.parts.fail(error);
      return;
    }
    this.idleStaging.push(staging);
    this.writes.delete(log);
    this.settle(log, log.state.flushedOffset);
    // The extent was full, or a truncation made it void.
    if (log.state.flushedOffset < endOffset) (urgent ? this.urgent : this.background).add(log);
    else if (this.goals.has(log)) this.background.add(log);
    this.startWrites();
  }

  private settle(log: Log, flushedOffset: number): void {
    const goals = this.goals.get(log);
    if (goals === undefined) return;
    const isReached = (goal: Goal): boolean => Math.min(goal.offset, log.state.endOffset) <= flushedOffset;
    const open = goals.filter((goal) => !isReached(goal));
    if (open.length === 0) this.goals.delete(log);
    else this.goals.set(log, open);
    for (const goal of goals.filter(isReached)) goal.reached();
  }

  private async writeExtent(log: Log, staging: Buffer): Promise<void> {
    const { files, ring, limits, clock } = this.parts;
    const { identity } = log.state;
    const nowMs = clock.wallMs();
    const active = this.activeSegmentOf(log, nowMs);
    const before = active.segment;
    const { buffers, segment } = planExtent(active, {
      tail: log.tail,
      ring,
      staging,
      segmentBytes: log.roll.segmentBytes,
      nowMs,
    });
    log.unflushedBytes = 0;
    const isNew = before.fileBytes === 0;
    await files.use(identity, before, async (open) => {
      const file = await open().catch((error: unknown) => (isNew ? Promise.reject(error) : unlessUnreadable(error)));
      // A file that has vanished is damage, for a read to find. The log goes on in a new one.
      if (file === undefined) {
        if (log.active === active) log.sealActive();
        return;
      }
      await Promise.all([file.write(buffers, before.fileBytes), isNew ? files.syncNames() : undefined]);
    });
    if (log.active !== active) {
      if (isNew) await files.remove(identity, before);
      return;
    }
    active.segment = segment;
    log.flushed(segment);
    if (log.active === active && segment.fileBytes - active.indexedBytes >= limits.indexSaveBytes) {
      await this.saveIndex(log, active);
    }
  }

  private activeSegmentOf(log: Log, nowMs: number): ActiveSegment {
    const { active, roll, state } = log;
    if (active !== undefined) {
      if (active.segment.dataBytes < roll.segmentBytes && nowMs - active.createdMs < roll.segmentMs) return active;
      log.sealActive();
    }
    const segment: Segment = {
      serial: this.parts.files.newSerial(),
      baseOffset: state.flushedOffset,
      endOffset: state.flushedOffset,
      fileBytes: 0,
      dataBytes: 0,
      maxTimestamp: -1,
      writtenMs: nowMs,
    };
    const index = new SegmentIndex(this.parts.limits.indexIntervalBytes);
    log.active = { segment, index, createdMs: nowMs, indexedBytes: 0 };
    return log.active;
  }

  private saveIndex({ state: { identity } }: Log, active: ActiveSegment): Promise<void> {
    const { files, disk } = this.parts;
    const { segment, index } = active;
    active.indexedBytes = segment.fileBytes;
    const path = segmentPath(identity, segment, 'index');
    return files.use(identity, segment, () => disk.writeFileUnsynced(path, index.encode()));
  }
}
