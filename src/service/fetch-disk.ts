import { ErrorCode } from '../../wire/errors.js';
import { ObjectStoreError } from '../objects/store.js';
import type { AbortedTransaction } from '../partition/aborted-index.js';
import { abortedBetween, NONE_ABORTED } from '../partition/aborted-reads.js';
import type { Partition } from '../partition/partition.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { readSurvivors } from '../storage/compaction/survivors.js';
import { isNews } from '../storage/errors.js';
import type { Slot } from '../storage/remote/block-cache.js';
import type { Slice } from '../storage/tail.js';
import type { Logger } from '../telemetry/logger.js';
import type { ReplyFill } from './fetch-fill.js';
import { READ_BYTES_ASSUMED_MIN, type ReadAhead } from './read-ahead.js';
import type { Read } from './read-set.js';

/** Reading stops once it has taken this much memory, counting what turned out not to fit the reply. */
const READ_BYTES_MAX = 28 * 1024 * 1024;

export interface DiskFetchParts {
  readonly readAhead: ReadAhead;
  readonly logger: Logger;
}

interface Found {
  readonly read: Read;
  readonly slice: Slice;
  /** Undefined if they could not be read, which makes the slice useless. */
  readonly aborted: readonly AbortedTransaction[] | undefined;
  readonly wasReadAhead: boolean;
}

/** One attempt at a fetch that has to wait: for the disk, or for a majority to confirm an offset out of range. */
export class DiskFetch {
  private readonly finds: Found[] = [];
  private readonly remoteBlocks: Slot[] = [];

  constructor(
    private readonly parts: DiskFetchParts,
    private readonly fill: ReplyFill,
    private readonly reads: readonly Read[],
  ) {}

  async read(isCancelled: () => boolean): Promise<void> {
    const { fill, reads } = this;
    let heldBytes = 0;
    fill.empty();
    for (const read of reads) read.clear();
    await Promise.all(reads.filter(({ errorCode }) => errorCode === ErrorCode.OffsetOutOfRange).map(confirmOutOfRange));
    for (let next = 0; next < reads.length && !isCancelled();) {
      // As many are read together as cannot overfill the reply, so that the disk works while batches are verified.
      const wave: Promise<Found | undefined>[] = [];
      for (let roomBytes = fill.maxBytes - fill.recordBytes; next < reads.length; next++) {
        const read = reads[next]!;
        const allowance = fill.allowance(read);
        if (allowance === undefined) continue;
        roomBytes -= Math.max(allowance, READ_BYTES_ASSUMED_MIN);
        if (roomBytes < 0 && wave.length > 0) break;
        wave.push(this.find(read, allowance));
      }
      for (const found of await Promise.all(wave)) {
        if (found === undefined) continue;
        const { read, slice, aborted } = found;
        this.finds.push(found);
        if (aborted !== undefined) fill.take(read, slice, aborted, fill.allowance(read) ?? 0);
        heldBytes += slice.pooled?.length ?? slice.sizeBytes;
      }
      if (heldBytes >= READ_BYTES_MAX) fill.isClosed = true;
    }
  }

  /** Only if every partition got its own full allowance is the next fetch sure to ask for the same ones again. */
  readAhead(): void {
    const { fill, finds } = this;
    if (finds.reduce((bytes, { read }) => bytes + read.maxBytes, 0) > fill.maxBytes || fill.isClosed) return;
    for (const { read, slice, wasReadAhead } of finds) {
      if (read.records.length === 0) continue;
      // One stretch alone lets the disk rest between fetches. With several partitions, a second only cools the caches.
      const depth = wasReadAhead && finds.length === 1 ? 2 : 1;
      this.parts.readAhead.start(read.partition!, slice.endOffset, fill.endOffsetOf(read), read.maxBytes, depth);
    }
  }

  /** Call once the reply has been delivered, or is not wanted. */
  release(): void {
    for (const block of this.remoteBlocks.splice(0)) block.release();
    for (const { slice } of this.finds) if (slice.pooled !== undefined) bufferPool.give(slice.pooled);
  }

  private async find(read: Read, allowance: number): Promise<Found | undefined> {
    const { config, log: local } = read.partition!;
    if (config.isTiered && read.offset < local.state.startOffset) return this.findRemote(read, allowance);
    const { horizonOffset } = read.partition!.log.state.compaction;
    const range = [read.offset, this.fill.endOffsetOf(read), allowance] as const;
    const ahead = await this.parts.readAhead.take(read.partition!, ...range);
    const slice = ahead ?? (await this.fromLog(read, (log) => readSurvivors(log, ...range)));
    if (slice === undefined) return undefined;
    const aborted = this.fill.readsCommitted ? await this.readAborted(read, slice, horizonOffset) : NONE_ABORTED;
    return { read, slice, aborted, wasReadAhead: ahead !== undefined };
  }

  /**
   * Never waits for the store, so a slow one delays no other partition. Nor is an outage an error, for which kafkajs
   * would drop the whole reply.
   */
  private async findRemote(read: Read, allowance: number): Promise<Found | undefined> {
    const { fill } = this;
    const { remote } = read.partition!;
    if (remote === undefined) {
      read.fail(ErrorCode.KafkaStorageError);
      return undefined;
    }
    const found = await this.orFail(read, () =>
      remote.read(read.offset, fill.endOffsetOf(read), allowance, this.remoteBlocks),
    );
    fill.awaitsStore ||= found === undefined;
    if (found === undefined) return undefined;
    return {
      read,
      slice: found.slice,
      aborted: fill.readsCommitted ? found.aborted : NONE_ABORTED,
      wasReadAhead: false,
    };
  }

  private async readAborted(
    read: Read,
    slice: Slice,
    horizonOffset: number,
  ): Promise<readonly AbortedTransaction[] | undefined> {
    const aborted = await this.fromLog(read, (log) => abortedBetween(log, read.offset, slice.endOffset));
    // The index goes with the records, so it may have lost entries that the slice needs.
    if (aborted === undefined || this.isOvertaken(read)) return undefined;
    if (read.partition!.log.state.compaction.horizonOffset === horizonOffset) return aborted;
    this.fill.isFull = true;
    return undefined;
  }

  /** Retention or a deletion may have got there during an earlier read. The next fetch is told which. */
  private isOvertaken(read: Read): boolean {
    const { log } = read.partition!;
    if (!log.deleted && read.offset >= log.state.firstOffset) return false;
    this.fill.isFull = true;
    return true;
  }

  private async fromLog<Result>(
    read: Read,
    get: (log: Partition['log']) => Promise<Result>,
  ): Promise<Result | undefined> {
    return this.isOvertaken(read) ? undefined : this.orFail(read, () => get(read.partition!.log));
  }

  private async orFail<Result>(read: Read, get: () => Promise<Result>): Promise<Result | undefined> {
    const { info } = read.partition!;
    try {
      return await get();
    } catch (error) {
      const { tenant, name } = info.topic;
      if (isNews(error) && !(error instanceof ObjectStoreError))
        this.parts.logger.error({ err: error, tenant, topic: name, partition: info.index }, 'cannot read for a fetch');
      read.fail(ErrorCode.KafkaStorageError);
      return undefined;
    }
  }
}

/** A stale leader's "out of range" would make the consumer skip or repeat records. */
async function confirmOutOfRange(read: Read): Promise<void> {
  const confirmed = await read.partition!.leader!.confirm();
  read.fail(confirmed ? ErrorCode.OffsetOutOfRange : ErrorCode.NotLeaderOrFollower);
}
