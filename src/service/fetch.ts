import { ErrorCode } from '../../wire/errors.js';
import type { AbortedTransaction } from '../partition/aborted-index.js';
import { abortedAmong, abortedBetween, abortedInMemory, NONE_ABORTED } from '../partition/aborted-reads.js';
import type { Partition } from '../partition/partition.js';
import { batchIsThinned } from '../../wire/thinned-batch.js';
import { bufferPool } from '../platform/buffer-pool.js';
import type { Clock, Timer } from '../platform/clock.js';
import { readSurvivors } from '../storage/compaction/survivors.js';
import { DamageError } from '../storage/errors.js';
import type { Slice } from '../storage/tail.js';
import type { Logger } from '../telemetry/logger.js';
import type { Principal } from '../tenancy/principal.js';
import type { Locator } from './locator.js';
import { READ_BYTES_ASSUMED_MIN, type ReadAhead } from './read-ahead.js';
import type { Read, ReadSet } from './read-set.js';
import type { TrafficCounters } from './traffic-counters.js';
import type { ZoneRoutes } from './zone-routes.js';

/** A reply is built in one turn and may be copied for its socket, so it is kept to this whatever the client allows. */
const REPLY_BYTES_MAX = 7 * 1024 * 1024;
/** Reading from disk stops once it has taken this much memory, counting what turned out not to fit the reply. */
const READ_BYTES_MAX = 4 * REPLY_BYTES_MAX;

export interface FetchParts {
  readonly locator: Locator;
  readonly zones: ZoneRoutes;
  readonly readAhead: ReadAhead;
  readonly counters: TrafficCounters;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly fetchBytesMax: number;
}

export interface FetchOptions {
  readonly principal: Principal;
  /** Empty if the consumer names none. */
  readonly zone: string;
  /** Whether to stop at the last stable offset, and name the aborted transactions. */
  readonly readsCommitted: boolean;
  readonly maxWaitMs: number;
  readonly minBytes: number;
  readonly maxBytes: number;
}

/** Is given the reads that were looked at, with their results. */
export type Deliver = (reads: readonly Read[]) => void;

interface Found {
  readonly read: Read;
  readonly slice: Slice;
  /** Undefined if they could not be read, which makes the slice useless. */
  readonly aborted: readonly AbortedTransaction[] | undefined;
}

export class FetchService {
  readonly zones: ZoneRoutes;

  constructor(private readonly parts: FetchParts) {
    this.zones = parts.zones;
  }

  /** Calls `deliver` once, unless the fetch is cancelled first. */
  start(set: ReadSet, options: FetchOptions, deliver: Deliver): { cancel(): void } {
    const operation = new FetchOperation(this.parts, set, options, deliver);
    operation.attempt();
    return operation;
  }
}

class FetchOperation {
  private readonly maxBytes: number;
  private readonly deadlineMs: number;
  private recordBytes = 0;
  /** Whether a limit left records out, in which case waiting would add nothing. */
  private isFull = false;
  /** A batch was too large for what is left of the reply. The rest is not worth reading for. */
  private isClosed = false;
  private hasSettled = false;
  private isCancelled = false;
  private reads: readonly Read[] = [];
  private timer: Timer | undefined;

  constructor(
    private readonly parts: FetchParts,
    private readonly set: ReadSet,
    private readonly options: FetchOptions,
    private readonly deliver: Deliver,
  ) {
    this.maxBytes = Math.min(options.maxBytes, parts.fetchBytesMax, REPLY_BYTES_MAX);
    this.deadlineMs = parts.clock.monotonicMs() + options.maxWaitMs;
  }

  cancel(): void {
    this.isCancelled = true;
    this.stopWaiting();
  }

  attempt(): void {
    if (this.isCancelled) return;
    this.reads = this.set.snapshot();
    const hasErrors = this.locate();
    if (hasErrors && !this.hasSettled) void this.settle();
    else if (this.readFromMemory()) this.conclude(hasErrors);
    else void this.readFromDisk();
  }

  /** Returns whether any partition is not served. */
  private locate(): boolean {
    const { locator, zones } = this.parts;
    const { principal, zone } = this.options;
    let hasErrors = false;
    for (const read of this.reads) {
      const led = locator.find(principal.tenant, read, read.clientEpoch);
      const readable = typeof led === 'number' || led.isReadable ? led : ErrorCode.NotLeaderOrFollower;
      const found = zone === '' ? readable : zones.route(principal.tenant, read, readable, zone);
      read.clear();
      read.currentLeader =
        typeof led === 'number' && found === led ? locator.hint(principal.tenant, read, led) : undefined;
      if (typeof found === 'number') read.fail(found);
      else if ('toNodeId' in found) read.redirect(found.toNodeId);
      else read.serveFrom(found);
      hasErrors ||= !read.isServed;
    }
    return hasErrors;
  }

  private async settle(): Promise<void> {
    this.hasSettled = true;
    await this.parts.locator.settle(this.options.principal.tenant, this.reads);
    this.attempt();
  }

  private endOffsetOf(read: Read): number {
    return this.options.readsCommitted ? read.lastStableOffset : read.highWatermark;
  }

  /** How much of a partition may be read now, or undefined if nothing. Only the reply's first batch may exceed it. */
  private allowance(read: Read): number | undefined {
    if (read.errorCode !== ErrorCode.None || read.offset >= this.endOffsetOf(read)) return undefined;
    const bytes = Math.min(read.maxBytes, this.maxBytes - this.recordBytes);
    if ((bytes > 0 && !this.isClosed) || this.recordBytes === 0) return bytes;
    this.isFull = true;
    return undefined;
  }

  private take(read: Read, slice: Slice, aborted: readonly AbortedTransaction[], allowance: number): void {
    const fits = slice.sizeBytes <= allowance || this.recordBytes === 0;
    if (!fits || slice.endOffset < this.endOffsetOf(read)) this.isFull = true;
    if (!fits && allowance < read.maxBytes) this.isClosed = true;
    if (!fits) return;
    read.records = slice.chunks;
    read.aborted = abortedAmong(slice.chunks, aborted);
    this.recordBytes += slice.sizeBytes;
  }

  /** Returns false if something is no longer in memory, or has been compacted. */
  private readFromMemory(): boolean {
    this.recordBytes = 0;
    this.isFull = this.isClosed = false;
    for (const read of this.reads) {
      // An offset that is out of range needs a confirmation, for which only the other path can wait.
      if (read.errorCode === ErrorCode.OffsetOutOfRange) return false;
      const allowance = this.allowance(read);
      if (allowance === undefined) continue;
      const { log } = read.partition!;
      const slice = log.tail.read(read.offset, this.endOffsetOf(read), allowance);
      if (slice === undefined || batchIsThinned(slice.chunks[0]!, 0)) return false;
      const aborted = this.options.readsCommitted ? abortedInMemory(log, read.offset, slice.endOffset) : NONE_ABORTED;
      if (aborted === undefined) return false;
      this.take(read, slice, aborted, allowance);
    }
    return true;
  }

  private async readFromDisk(): Promise<void> {
    const pooled: Buffer[] = [];
    const finds: Found[] = [];
    let heldBytes = 0;
    this.recordBytes = 0;
    this.isFull = this.isClosed = false;
    for (const read of this.reads) read.clear();
    await Promise.all(
      this.reads.filter(({ errorCode }) => errorCode === ErrorCode.OffsetOutOfRange).map(confirmOutOfRange),
    );
    for (let next = 0; next < this.reads.length && !this.isCancelled;) {
      // As many are read together as cannot overfill the reply, so that the disk works while batches are verified.
      const wave: Promise<Found | undefined>[] = [];
      for (let roomBytes = this.maxBytes - this.recordBytes; next < this.reads.length; next++) {
        const read = this.reads[next]!;
        const allowance = this.allowance(read);
        if (allowance === undefined) continue;
        roomBytes -= Math.max(allowance, READ_BYTES_ASSUMED_MIN);
        if (roomBytes < 0 && wave.length > 0) break;
        wave.push(this.find(read, allowance));
      }
      for (const found of await Promise.all(wave)) {
        if (found === undefined) continue;
        const { read, slice, aborted } = found;
        finds.push(found);
        if (aborted !== undefined) this.take(read, slice, aborted, this.allowance(read) ?? 0);
        if (slice.pooled !== undefined) pooled.push(slice.pooled);
        heldBytes += slice.pooled?.length ?? slice.sizeBytes;
      }
      if (heldBytes >= READ_BYTES_MAX) this.isClosed = true;
    }
    const hasErrors = this.reads.some(({ isServed }) => !isServed);
    if (!this.isCancelled && !hasErrors) this.readAhead(finds);
    // Commits during the reads went unwatched, so waiting for more is left to the client's next fetch.
    if (!this.isCancelled) this.conclude(hasErrors || this.recordBytes > 0 || this.isFull);
    for (const buffer of pooled) bufferPool.give(buffer);
  }

  /** Only if every partition got its own full allowance is the next fetch sure to ask for the same ones again. */
  private readAhead(finds: readonly Found[]): void {
    if (finds.reduce((bytes, { read }) => bytes + read.maxBytes, 0) > this.maxBytes || this.isClosed) return;
    for (const { read, slice } of finds) {
      if (read.records.length > 0)
        this.parts.readAhead.start(read.partition!, slice.endOffset, this.endOffsetOf(read), read.maxBytes);
    }
  }

  private async find(read: Read, allowance: number): Promise<Found | undefined> {
    const { horizonOffset } = read.partition!.log.state.compaction;
    const range = [read.offset, this.endOffsetOf(read), allowance] as const;
    const slice =
      (await this.parts.readAhead.take(read.partition!, ...range)) ??
      (await this.fromLog(read, (log) => readSurvivors(log, ...range)));
    if (slice === undefined) return undefined;
    const aborted = this.options.readsCommitted ? await this.readAborted(read, slice, horizonOffset) : NONE_ABORTED;
    return { read, slice, aborted };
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
    this.isFull = true;
    return undefined;
  }

  /** Retention or a deletion may have got there during an earlier read. The next fetch is told which. */
  private isOvertaken(read: Read): boolean {
    const { log } = read.partition!;
    if (!log.deleted && read.offset >= log.state.firstOffset) return false;
    this.isFull = true;
    return true;
  }

  private async fromLog<Result>(
    read: Read,
    get: (log: Partition['log']) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { log, info } = read.partition!;
    if (this.isOvertaken(read)) return undefined;
    try {
      return await get(log);
    } catch (error) {
      const { tenant, name } = info.topic;
      // Damage has been reported already, once rather than at every fetch.
      if (!(error instanceof DamageError))
        this.parts.logger.error({ err: error, tenant, topic: name, partition: info.index }, 'cannot read for a fetch');
      read.fail(ErrorCode.KafkaStorageError);
      return undefined;
    }
  }

  private conclude(mustReply: boolean): void {
    const { counters, clock } = this.parts;
    const { principal, minBytes } = this.options;
    const remainingMs = this.deadlineMs - clock.monotonicMs();
    if (mustReply || this.isFull || this.recordBytes >= minBytes || remainingMs < 1) {
      for (const { errorCode } of this.reads)
        if (errorCode !== ErrorCode.None) counters.refused(principal.tenant, 'fetch', errorCode);
      counters.of(principal.tenant).fetchedBytes.value += this.recordBytes;
      this.deliver(this.reads);
      return;
    }
    for (const read of this.reads) read.watch(read.partition);
    this.set.onChange = (newBytes) => this.changed(newBytes);
    this.timer = clock.after(remainingMs, () => {
      this.stopWaiting();
      this.attempt();
    });
  }

  private changed(newBytes: number): void {
    // An estimate, which saves reading everything again at each commit.
    this.recordBytes += Math.max(newBytes, 1);
    if (this.recordBytes < Math.min(this.options.minBytes, this.maxBytes)) return;
    this.stopWaiting();
    // The other partitions that commit in this turn go into the same reply.
    this.parts.clock.defer(() => this.attempt());
  }

  private stopWaiting(): void {
    this.timer?.cancel();
    this.set.onChange = undefined;
  }
}

/** A stale leader's "out of range" would make the consumer skip or repeat records. */
async function confirmOutOfRange(read: Read): Promise<void> {
  const confirmed = await read.partition!.leader!.confirm();
  read.fail(confirmed ? ErrorCode.OffsetOutOfRange : ErrorCode.NotLeaderOrFollower);
}
