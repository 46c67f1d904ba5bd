import { batchBaseOffset } from '../../wire/batch.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { BadFrameError } from '../platform/network.js';
import type { Channel, Endpoint } from './channel.js';
import type { Follower, Outlet, Stretch } from './follower.js';
import {
  ACKNOWLEDGEMENT_BYTES,
  type Append,
  type Borrow,
  type Lent,
  APPEND_HEADER_BYTES,
  EntryReader,
  type FollowerMessage,
  FrameKind,
  type LeaderMessage,
  sendAppends,
} from './messages.js';

const FRAME_BYTES = 1000 * 1024;
/** Nothing more is sent while this much waits for the socket. */
const BACKLOG_BYTES_MAX = FRAME_BYTES;
const CATCH_UPS_AT_ONCE = 2;
const BORROW_MS_MAX = 10_000;

export interface PusherHost {
  scheduleRound(): void;
  /** The peer has promised a later epoch than the one we lead. */
  outranked(logId: number, epoch: number): void;
  readFailed(follower: Follower, error: unknown): void;
}

/** Sends one peer what it lacks of every partition that this node leads, in one frame a round. */
export class Pusher implements Outlet, Endpoint {
  isFull = false;
  private channel: Channel | undefined;
  private readonly followers = new Map<number, Follower>();
  private ready: Follower[] = [];
  /** Followers whose next batches have left memory, or are paced. */
  private readonly behind = new Set<Follower>();
  private catchUpCount = 0;
  /** What new copies may still be sent of their history before the next review. */
  private pacedBytes = 0;
  private borrowedMs = 0;
  private borrower: ((lent: Lent | undefined) => void) | undefined;

  constructor(
    readonly nodeId: number,
    private readonly host: PusherHost,
  ) {}

  get connected(): boolean {
    return this.channel !== undefined;
  }

  get isCongested(): boolean {
    return this.channel !== undefined && this.channel.link.backlogBytes > 0;
  }

  /** Whatever was under way on an earlier connection may be lost, so every follower starts over, idle ones too. */
  connect(channel: Channel | undefined): void {
    this.channel = channel;
    this.borrower?.(undefined);
    for (const follower of this.followers.values()) follower.resync();
  }

  setFull(isFull: boolean): void {
    if (isFull === this.isFull) return;
    this.isFull = isFull;
    for (const follower of this.followers.values()) follower.wake();
  }

  /** Time has passed, and earned new copies `bytes` of their history. */
  review(elapsedMs: number, bytes: number): void {
    if ((this.borrowedMs += elapsedMs) > BORROW_MS_MAX) this.borrower?.(undefined);
    this.pacedBytes = Math.min(this.pacedBytes, 0) + bytes;
    if (this.behind.size > 0) this.host.scheduleRound();
  }

  /** Resolves to undefined if the connection is lost first, or the peer takes too long. */
  borrow(request: Borrow): Promise<Lent | undefined> {
    if (this.channel === undefined) return Promise.resolve(undefined);
    this.borrowedMs = 0;
    this.post(request);
    return new Promise((resolve) => (this.borrower = resolve));
  }

  attach(follower: Follower): void {
    this.followers.set(follower.lead.log.state.identity.logId, follower);
    follower.resync();
  }

  detach(follower: Follower): void {
    this.followers.delete(follower.lead.log.state.identity.logId);
    follower.next = undefined;
  }

  post(message: LeaderMessage): void {
    this.channel?.post(message);
    this.host.scheduleRound();
  }

  wake(follower: Follower): void {
    follower.queued = true;
    this.ready.push(follower);
    this.host.scheduleRound();
  }

  runRound(): void {
    const { channel } = this;
    if (channel === undefined) return;
    channel.flush();
    if (channel.link.backlogBytes >= BACKLOG_BYTES_MAX) return;
    const appends = this.fillFrame();
    if (appends.length > 0) this.send(appends);
    if (this.ready.length > 0) this.host.scheduleRound();
    for (const follower of this.behind) {
      if (this.catchUpCount >= CATCH_UPS_AT_ONCE) break;
      if (follower.isPaced && this.pacedBytes <= 0) continue;
      this.behind.delete(follower);
      void this.catchUp(follower);
    }
  }

  message(received: unknown): void {
    const message = received as FollowerMessage;
    if (message.kind === 'lent') {
      this.borrower?.(message);
      return;
    }
    const follower = this.followers.get(message.logId);
    if (follower?.lead.epoch !== message.epoch) return;
    if (message.kind === 'synced') follower.synced(message);
    else if (message.promisedEpoch > message.epoch) this.host.outranked(message.logId, message.promisedEpoch);
    else follower.rejected();
  }

  entries(kind: number, buffer: Buffer, start: number, end: number): boolean {
    if (kind !== FrameKind.Acknowledgements || (end - start) % ACKNOWLEDGEMENT_BYTES !== 0) {
      throw new BadFrameError('a follower sent something other than acknowledgements');
    }
    const reader = new EntryReader(buffer);
    for (let at = start; at < end; at += ACKNOWLEDGEMENT_BYTES) {
      const acknowledgement = reader.acknowledgement(at);
      const follower = this.followers.get(acknowledgement.logId);
      if (follower?.lead.epoch === acknowledgement.epoch) follower.acknowledged(acknowledgement);
    }
    return true;
  }

  drained(): void {
    if (this.ready.length > 0 || this.behind.size > 0) this.host.scheduleRound();
  }

  closed(): void {
    this.connect(undefined);
  }

  /** Those that do not fit stay at the front, and one with more to send goes to the back. */
  private fillFrame(): Append[] {
    const appends: Append[] = [];
    const candidates = this.ready;
    this.ready = [];
    let roomBytes = FRAME_BYTES;
    let count = 0;
    for (; count < candidates.length && roomBytes > 0; count++) {
      const follower = candidates[count]!;
      follower.queued = false;
      const stretch = follower.nextStretch();
      if (stretch === undefined) continue;
      const { offset } = stretch.previous;
      const hasBatches = offset < stretch.endOffset;
      const batches =
        hasBatches && !follower.isPaced ? follower.lead.log.tail.read(offset, stretch.endOffset, roomBytes) : undefined;
      // A gap that begins earlier must be cut, which only the other path can do.
      if (hasBatches && (batches === undefined || batchBaseOffset(batches.chunks[0]!, 0) !== offset)) {
        follower.queued = true;
        this.behind.add(follower);
        continue;
      }
      appends.push(follower.take(stretch, batches));
      roomBytes -= APPEND_HEADER_BYTES + (batches?.sizeBytes ?? 0);
    }
    if (count < candidates.length) this.ready = candidates.slice(count).concat(this.ready);
    return appends;
  }

  private async catchUp(follower: Follower): Promise<void> {
    const stretch = follower.nextStretch();
    if (stretch === undefined || stretch.previous.offset === stretch.endOffset) {
      follower.queued = false;
      follower.wake();
      return;
    }
    this.catchUpCount++;
    await this.sendFromDisk(follower, stretch);
    this.catchUpCount--;
    this.host.scheduleRound();
  }

  private async sendFromDisk(follower: Follower, stretch: Stretch): Promise<void> {
    const { previous, endOffset } = stretch;
    const batches = await follower.lead.log.read(previous.offset, endOffset, FRAME_BYTES).catch((error: unknown) => {
      if (follower.next === previous) {
        follower.rejected();
        this.host.readFailed(follower, error);
      }
      return undefined;
    });
    follower.queued = false;
    if (follower.isPaced) this.pacedBytes -= batches?.sizeBytes ?? 0;
    // A new connection or a lost leadership during the read replaces `next`.
    if (batches !== undefined && follower.next === previous) this.send([follower.take(stretch, batches)]);
    else follower.wake();
    if (batches?.pooled !== undefined) bufferPool.give(batches.pooled);
  }

  private send(appends: readonly Append[]): void {
    const channel = this.channel!;
    // A restart must arrive before the batches that follow it.
    channel.flush();
    sendAppends(channel.link, appends);
  }
}
