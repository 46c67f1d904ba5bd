import { ErrorCode } from '../../wire/errors.js';
import { abortedInMemory, NONE_ABORTED } from '../partition/aborted-reads.js';
import { batchIsThinned } from '../../wire/thinned-batch.js';
import type { Clock, Timer } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';
import type { FetchPacer } from '../tenancy/quotas/fetch-pacer.js';
import type { Contender } from '../tenancy/scheduling/lanes.js';
import type { Scheduler } from '../tenancy/scheduling/scheduler.js';
import { COSTS_MS, type Share } from '../tenancy/scheduling/share.js';
import type { Access } from './access.js';
import { DiskFetch, type DiskFetchParts } from './fetch-disk.js';
import { ReplyFill } from './fetch-fill.js';
import type { Locator } from './locator.js';
import { READ_BYTES_ASSUMED_MIN } from './read-ahead.js';
import type { Read, ReadSet } from './read-set.js';
import type { TrafficCounters } from './traffic-counters.js';
import type { ZoneRoutes } from './zone-routes.js';

/** A reply is built in one turn and may be copied for its socket, so it is kept to this whatever the client allows. */
const REPLY_BYTES_MAX = 7 * 1024 * 1024;

/** A fetch that would be empty waits this long for the object store, even if its client asked for no wait. */
const STORE_WAIT_MS = 500;

/** How often a fetch looks whether its tenant's clients have read enough of their replies. */
const CLOGGED_RETRY_MS = 50;

export interface FetchParts extends DiskFetchParts {
  readonly access: Access;
  readonly locator: Locator;
  readonly zones: ZoneRoutes;
  readonly counters: TrafficCounters;
  readonly scheduler: Pick<Scheduler, 'shareOf'>;
  readonly clock: Clock;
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
  /** Undefined for a tenant without a quota on fetched bytes. */
  readonly pacer: FetchPacer | undefined;
}

/** Is given the reads that were looked at, with their results. */
export type Deliver = (reads: readonly Read[]) => void;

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

class FetchOperation implements Contender {
  private readonly share: Share;
  private readonly fill: ReplyFill;
  private readonly deadlineMs: number;
  private hasSettled = false;
  private isCancelled = false;
  private isClogged = false;
  private reads: readonly Read[] = [];
  private timer: Timer | undefined;

  constructor(
    private readonly parts: FetchParts,
    private readonly set: ReadSet,
    private readonly options: FetchOptions,
    private readonly deliver: Deliver,
  ) {
    const maxBytes = Math.min(options.maxBytes, parts.fetchBytesMax, REPLY_BYTES_MAX);
    this.share = parts.scheduler.shareOf(options.principal.tenant);
    this.fill = new ReplyFill(maxBytes, options.readsCommitted);
    this.deadlineMs = parts.clock.monotonicMs() + options.maxWaitMs;
  }

  cancel(): void {
    this.isCancelled = true;
    this.options.pacer?.cancel();
    this.share.withdraw(this);
    this.stopWaiting();
  }

  granted(): void {
    this.attempt();
  }

  attempt(): void {
    if (this.isCancelled) return;
    const { share, fill } = this;
    const { pacer } = this.options;
    const grant = pacer === undefined ? Infinity : pacer.ask(this, fill.wantedBytes);
    if (grant === undefined || !share.admits(this, 'plain')) return;
    share.begin();
    this.isClogged = share.isClogged;
    fill.limit(grant === 'withheld' || this.isClogged ? 'withheld' : Math.min(grant, share.stepBytesMax));
    this.reads = this.set.snapshot();
    const hasErrors = this.locate();
    if (hasErrors && !this.hasSettled) void this.settle();
    else if (this.readFromMemory()) this.conclude(hasErrors);
    else if (share.admits(this, 'bulk')) void this.readFromDisk();
    share.end();
  }

  /** Returns whether any partition is not served. */
  private locate(): boolean {
    const { access, locator, zones } = this.parts;
    const { principal, zone } = this.options;
    const isRestricted = !access.isUnrestricted(principal);
    let hasErrors = false;
    for (const read of this.reads) {
      const isDenied = isRestricted && !access.allowsTopic(principal, 'Read', read);
      const led = isDenied
        ? ErrorCode.TopicAuthorizationFailed
        : locator.find(principal.tenant, read, read.clientEpoch);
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

  /** Returns false if something is no longer in memory, or has been compacted. */
  private readFromMemory(): boolean {
    const { fill } = this;
    fill.empty();
    for (const read of this.reads) {
      // An offset that is out of range needs a confirmation, for which only the other path can wait.
      if (read.errorCode === ErrorCode.OffsetOutOfRange) return false;
      const allowance = fill.allowance(read);
      if (allowance === undefined) continue;
      const { log } = read.partition!;
      if (read.offset < log.state.startOffset) return false;
      const slice = log.tail.read(read.offset, fill.endOffsetOf(read), allowance);
      if (slice === undefined || batchIsThinned(slice.chunks[0]!, 0)) return false;
      const aborted = fill.readsCommitted ? abortedInMemory(log, read.offset, slice.endOffset) : NONE_ABORTED;
      if (aborted === undefined) return false;
      fill.take(read, slice, aborted, allowance);
    }
    return true;
  }

  private async readFromDisk(): Promise<void> {
    const { fill, reads, share } = this;
    const disk = new DiskFetch(this.parts, fill, reads);
    const startMs = this.parts.clock.monotonicMs();
    const wantedBytes = Math.min(fill.maxBytes, reads.length * READ_BYTES_ASSUMED_MIN);
    // A fetch that asks for nothing still reads a batch.
    const heldBytes = Math.max(wantedBytes, READ_BYTES_ASSUMED_MIN);
    const askedBytes = Math.min(
      fill.maxBytes,
      reads.reduce((sum, { maxBytes }) => sum + Math.max(maxBytes, 0), 0),
    );
    const reservedBytes = Math.max(askedBytes, READ_BYTES_ASSUMED_MIN);
    share.depart(heldBytes, startMs);
    share.replyBytes += reservedBytes;
    await disk.read(() => this.isCancelled);
    share.replyBytes -= reservedBytes;
    share.arrive(heldBytes, startMs);
    share.begin();
    if (!this.isCancelled) {
      const hasErrors = reads.some(({ isServed }) => !isServed);
      if (!hasErrors) disk.readAhead();
      // Commits during the reads went unwatched, so waiting for more is left to the client's next fetch.
      this.conclude(hasErrors || fill.recordBytes > 0);
    }
    disk.release();
    share.end();
  }

  private conclude(mustReply: boolean): void {
    const { counters, clock } = this.parts;
    const { principal, minBytes, pacer } = this.options;
    const { awaitsStore } = this.fill;
    const extraMs = awaitsStore ? Math.max(0, STORE_WAIT_MS - this.options.maxWaitMs) : 0;
    const remainingMs = this.deadlineMs + extraMs - clock.monotonicMs();
    if (this.isClogged && this.fill.isFull && !mustReply && remainingMs >= 1) {
      const delayMs = Math.min(remainingMs, CLOGGED_RETRY_MS);
      pacer?.settle(0);
      this.share.countDelay(delayMs);
      this.timer = clock.after(delayMs, () => this.attempt());
      return;
    }
    if (mustReply || this.fill.isFull || (this.fill.recordBytes >= minBytes && !awaitsStore) || remainingMs < 1) {
      for (const { errorCode } of this.reads)
        if (errorCode !== ErrorCode.None) counters.refused(principal.tenant, 'fetch', errorCode);
      counters.of(principal.tenant).fetchedBytes.value += this.fill.recordBytes;
      pacer?.settle(this.fill.recordBytes);
      this.share.charge(this.fill.recordBytes * COSTS_MS.fetchedByte);
      this.deliver(this.reads);
      return;
    }
    pacer?.settle(0);
    for (const read of this.reads) read.watch(read.partition);
    this.set.onChange = (newBytes) => this.changed(newBytes);
    // Nothing announces that the store is back, or that the cache has room.
    this.timer = clock.after(awaitsStore ? Math.min(remainingMs, STORE_WAIT_MS) : remainingMs, () => {
      this.stopWaiting();
      this.attempt();
    });
  }

  private changed(newBytes: number): void {
    // An estimate, which saves reading everything again at each commit.
    this.fill.recordBytes += Math.max(newBytes, 1);
    if (this.fill.recordBytes < Math.min(this.options.minBytes, this.fill.maxBytes)) return;
    this.stopWaiting();
    // The other partitions that commit in this turn go into the same reply.
    this.parts.clock.defer(() => this.attempt());
  }

  private stopWaiting(): void {
    this.timer?.cancel();
    this.set.onChange = undefined;
  }
}
