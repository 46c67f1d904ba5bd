import type { Partition } from '../partition/partition.js';
import { bufferPool } from '../platform/buffer-pool.js';
import type { Clock } from '../platform/clock.js';
import { readSurvivors } from '../storage/compaction/survivors.js';
import type { Log } from '../storage/log.js';
import type { Slice } from '../storage/tail.js';

const HELD_BYTES_MAX = 16 * 1024 * 1024;
/** However little is asked for, a read takes a whole batch, which by default can be this large. */
export const READ_BYTES_ASSUMED_MIN = 1024 * 1024;
/** A tenant displaces nothing of its own sooner, so consumers that never come back waste at most the budget in this time. */
const KEEP_MS = 5000;

interface Entry {
  readonly tenant: string;
  readonly log: Log;
  readonly revision: number;
  readonly offset: number;
  readonly endOffset: number;
  readonly maxBytes: number;
  readonly startMs: number;
  readonly slice: Promise<Slice | undefined>;
}

/**
 * Reads what a lagging consumer will ask for next while it works on its last reply. Direct I/O gets no such help from
 * the kernel. Compacted logs are left out, because their committed batches can change.
 */
export class ReadAhead {
  /** Oldest first. */
  private readonly entries: Entry[] = [];
  private heldBytes = 0;

  constructor(private readonly clock: Pick<Clock, 'monotonicMs'>) {}

  /**
   * As `Log.read`, for a committed range, `depth` times in a row. It does nothing if the batches are in memory, or if
   * too much is held.
   */
  start(partition: Partition, offset: number, endOffset: number, maxBytes: number, depth: number): void {
    const entry = this.entries[this.indexOf(partition.log, offset)] ?? this.add(partition, offset, endOffset, maxBytes);
    if (entry === undefined || depth <= 1) return;
    void entry.slice.then((slice) => slice && this.start(partition, slice.endOffset, endOffset, maxBytes, depth - 1));
  }

  /** Hands over a read that was started for these limits, and with it the duty to give back its memory. */
  async take(partition: Partition, offset: number, endOffset: number, maxBytes: number): Promise<Slice | undefined> {
    const { log } = partition;
    const index = this.indexOf(log, offset);
    if (index === -1) return undefined;
    const entry = this.remove(index);
    const isCurrent = entry.revision === log.revision && !partition.mayNeedCompaction;
    return isCurrent && entry.endOffset <= endOffset && entry.maxBytes === maxBytes ? entry.slice : discard(entry);
  }

  private indexOf(log: Log, offset: number): number {
    return this.entries.findIndex((entry) => entry.log === log && entry.offset === offset);
  }

  private add(partition: Partition, offset: number, endOffset: number, maxBytes: number): Entry | undefined {
    const { log, mayNeedCompaction } = partition;
    const isOnDisk = !log.deleted && offset >= log.state.startOffset && log.tail.entryOf(offset) === -1;
    if (mayNeedCompaction || offset >= Math.min(endOffset, log.state.flushedOffset) || !isOnDisk) return undefined;
    const startMs = this.clock.monotonicMs();
    while (this.entries.length > 0 && startMs - this.entries[0]!.startMs > KEEP_MS) void discard(this.remove(0));
    const { tenant } = partition.info.topic;
    if (!this.makeRoom(tenant, costBytes(maxBytes))) return undefined;
    this.heldBytes += costBytes(maxBytes);
    // The fetch that needs these batches will meet the same error, and report it.
    const slice = readSurvivors(log, offset, endOffset, maxBytes).catch(() => undefined);
    const entry = { tenant, log, revision: log.revision, offset, endOffset, maxBytes, startMs, slice };
    this.entries.push(entry);
    return entry;
  }

  /** Takes it from the tenant that holds most, for as long as that one is left with no less than this one will have. */
  private makeRoom(tenant: string, neededBytes: number): boolean {
    while (this.heldBytes + neededBytes > HELD_BYTES_MAX) {
      const held = new Map<string, number>();
      for (const entry of this.entries)
        held.set(entry.tenant, (held.get(entry.tenant) ?? 0) + costBytes(entry.maxBytes));
      const mostBytes = Math.max(...held.values());
      if (mostBytes - neededBytes < (held.get(tenant) ?? 0) + neededBytes) return false;
      void discard(this.remove(this.entries.findIndex((entry) => held.get(entry.tenant) === mostBytes)));
    }
    return true;
  }

  private remove(index: number): Entry {
    const entry = this.entries.splice(index, 1)[0]!;
    this.heldBytes -= costBytes(entry.maxBytes);
    return entry;
  }
}

function costBytes(maxBytes: number): number {
  return Math.max(maxBytes, READ_BYTES_ASSUMED_MIN);
}

async function discard(entry: Entry): Promise<undefined> {
  const pooled = (await entry.slice)?.pooled;
  if (pooled !== undefined) bufferPool.give(pooled);
}
