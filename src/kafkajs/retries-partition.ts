import { setTimeout as sleep } from 'node:timers/promises';
import type { EachBatchPayload, KafkaMessage, Logger } from 'kafkajs';
import { Abandoned, type RetriesApi } from './retries-api.js';
import {
  describeError,
  idOf,
  keyNameOf,
  type RedeliveredMessage,
  type RetriedMessagePayload,
  toKafkaMessage,
} from './retries-messages.js';
import type { Turns } from './retries-turns.js';

const POLL_WAIT_MS = 2000;
const IDLE_MS = 250;

/** As `retries:describe` gives it. */
export interface Description {
  readonly topic: string;
  readonly partition: number;
  readonly waiting: number;
  readonly paused: boolean;
  readonly pausedKeys: readonly string[];
  readonly lastOffset: number;
  readonly committedOffset: number | null;
  readonly firstVersion: number | null;
}

/** What a partition needs of its consumer. */
export interface Member {
  readonly api: RetriesApi;
  readonly groupId: string;
  readonly memberId: string;
  readonly turns: Turns;
  readonly logger: Logger;
  readonly handle: (payload: RetriedMessagePayload) => Promise<void>;
  /** Rejects if the group is rebalancing. */
  heartbeat(): Promise<void>;
  isPausedByUser(topic: string, partition: number): boolean;
  pauseForUser(topic: string, partition: number): () => void;
  /** Stops and starts the fetching of a partition that the broker has paused. */
  park(topic: string, partition: number): void;
  unpark(topic: string, partition: number): void;
  /** The partition's redeliveries have stopped for good. */
  crash(error: unknown): void;
}

/** One partition, for as long as the member owns it without a break. */
export class OwnedPartition {
  private readonly topic: string;
  private readonly partition: number;
  private readonly name: string;
  private readonly firstVersion: number | null;
  /** It may list more keys than are paused, and never fewer: only this member's own failures pause one. */
  private readonly pausedKeys: Set<string>;
  private isPaused: boolean;
  private isWaiting: boolean;
  private lastOffset: number;
  private hasCommit: boolean;
  /** Every record before it has been handled or set aside. */
  private position: number | undefined;
  /** Grows before and after each report of a failure, so that an answer from before one is known to be old. */
  private reportCount = 0;
  private reportsUnderWay = 0;
  private poll: AbortController | undefined;
  private cycle: Promise<unknown> = Promise.resolve();
  private polling: Promise<void> | undefined;
  private readonly end = new AbortController();

  constructor(
    private readonly member: Member,
    description: Description,
  ) {
    ({ topic: this.topic, partition: this.partition, firstVersion: this.firstVersion } = description);
    this.name = `${this.topic}:${this.partition}`;
    this.pausedKeys = new Set(description.pausedKeys);
    this.isPaused = description.paused;
    this.isWaiting = description.waiting > 0;
    this.lastOffset = description.lastOffset;
    this.hasCommit = description.committedOffset !== null;
    this.keepPolling();
  }

  get isClosed(): boolean {
    return this.end.signal.aborted;
  }

  /** Resolves once a redelivery that is being handled has ended, and been settled. */
  async close(): Promise<void> {
    this.end.abort();
    this.poll?.abort();
    await Promise.allSettled([this.polling, this.cycle]);
  }

  /** Resolves the offsets of the records that have been handled or are safely set aside, and of no others. */
  async handleBatch(payload: EachBatchPayload): Promise<void> {
    const { member, topic, partition } = this;
    const { messages } = payload.batch;
    const toOffset = Number(messages.at(-1)!.offset) + 1;
    const between = async (problem: string): Promise<void> => {
      if (!payload.isRunning()) throw new Abandoned();
      await this.endure(problem);
      await payload.heartbeat();
    };
    const heartbeat = (): Promise<void> => payload.heartbeat();
    const isRunning = (): boolean => payload.isRunning();
    const held = new Set<number>();
    let knownTo = 0;
    let isDraining = false;
    for (const message of messages) {
      if (!payload.isRunning() || payload.isStale() || this.isClosed) return;
      const offset = Number(message.offset);
      this.position = offset;
      if (offset >= knownTo && this.mayWait(offset, message.key)) {
        type Holding = { held: number[]; nextOffset: number; keyPaused: boolean; draining: boolean };
        const reportCount = this.reportCount;
        const holding = await this.call<Holding>('retries:hold', { offset, toOffset }, between);
        if (holding.nextOffset <= offset) return this.park();
        if (!holding.keyPaused && message.key !== null && this.isCurrent(reportCount))
          this.pausedKeys.delete(keyNameOf(message.key));
        for (const each of holding.held) {
          held.add(each);
          this.lastOffset = Math.max(this.lastOffset, each);
        }
        knownTo = holding.nextOffset;
        isDraining ||= holding.draining;
      }
      const failure = held.has(offset) ? undefined : await this.attempt(message, 1, heartbeat, isRunning);
      if (failure !== undefined) {
        // Without a committed offset, the next owner could not tell where this one stood.
        if (!this.hasCommit) await this.call('retries:settle', { offsets: [], position: offset }, between);
        this.hasCommit = true;
        if ((await this.report(message, failure.error, between)) !== 'none') knownTo = 0;
      }
      payload.resolveOffset(message.offset);
      this.position = offset + 1;
      await payload.heartbeat();
      await payload.commitOffsetsIfNecessary();
      if (member.isPausedByUser(topic, partition)) return;
    }
    // Otherwise each batch would add to a released key's queue before the last one's records had left it.
    if (isDraining) {
      this.poll?.abort();
      await this.redeliver(0);
    }
  }

  /** A poll that begins after this ends the pause, whatever an earlier one says. */
  private park(): void {
    this.member.park(this.topic, this.partition);
    this.reportCount += 1;
    this.isWaiting = true;
    this.keepPolling();
  }

  private mayWait(offset: number, key: Buffer | null): boolean {
    if (!this.isWaiting) return false;
    if (this.isPaused || offset <= this.lastOffset) return true;
    return key !== null && this.pausedKeys.size > 0 && this.pausedKeys.has(keyNameOf(key));
  }

  /** Runs the handler, and gives what it threw. The error of a heartbeat is not the record's fault, and is thrown on. */
  private attempt(
    message: KafkaMessage,
    attempt: number,
    beat: () => Promise<void>,
    isRunning: () => boolean,
  ): Promise<{ error: unknown } | undefined> {
    const { member, topic, partition, firstVersion } = this;
    return member.turns.run(this.name, async () => {
      if (this.isClosed || !isRunning()) throw new Abandoned();
      let rebalance: { error: unknown } | undefined;
      const heartbeat = (): Promise<void> =>
        beat().catch((error: unknown) => {
          rebalance = { error };
          throw error;
        });
      const version = firstVersion === null ? undefined : firstVersion + Number(message.offset);
      const delivery = { id: idOf(topic, partition, message), attempt, version };
      try {
        await member.handle({
          topic,
          partition,
          message,
          delivery,
          heartbeat,
          pause: () => member.pauseForUser(topic, partition),
        });
        return undefined;
      } catch (error) {
        if (rebalance !== undefined) throw rebalance.error;
        return { error };
      }
    });
  }

  /** Gives which later records now wait. */
  private async report(
    { offset, key }: KafkaMessage,
    error: unknown,
    between: (problem: string) => Promise<void>,
  ): Promise<'key' | 'partition' | 'none'> {
    const { topic, partition } = this;
    const failure = describeError(error);
    this.reportCount += 1;
    this.reportsUnderWay += 1;
    try {
      type Outcome = { status: string; paused: 'key' | 'partition' | 'none' };
      const { status, paused } = await this.call<Outcome>(
        'messages:fail',
        { offset: Number(offset), ...failure },
        between,
      );
      this.member.logger.warn('A record failed', { topic, partition, offset, status, error: failure.error });
      if (paused === 'key' && key !== null) this.pausedKeys.add(keyNameOf(key));
      this.isPaused ||= paused === 'partition';
      this.isWaiting = true;
      this.lastOffset = Math.max(this.lastOffset, Number(offset));
      this.keepPolling();
      return paused;
    } catch (problem) {
      // The report may have arrived all the same, so what is known here can no longer be trusted.
      this.end.abort();
      throw problem;
    } finally {
      this.reportCount += 1;
      this.reportsUnderWay -= 1;
    }
  }

  private isCurrent(reportCount: number): boolean {
    return this.reportCount === reportCount && this.reportsUnderWay === 0;
  }

  /** Redeliveries do not depend on kafkajs's fetching, so they reach an idle partition too. */
  private keepPolling(): void {
    const { member, topic, partition } = this;
    const loop = async (): Promise<void> => {
      while (this.isWaiting && !this.isClosed) {
        if (member.isPausedByUser(topic, partition)) await sleep(IDLE_MS);
        else await this.redeliver(POLL_WAIT_MS).catch((error: unknown) => this.survive(error));
      }
      this.polling = undefined;
    };
    if (this.isWaiting && !this.isClosed) this.polling ??= loop();
  }

  /** A lost partition or a rebalance is kafkajs's to notice, and the member may yet keep the partition. */
  private async survive(error: unknown): Promise<void> {
    if ((error as { name?: string }).name === 'RetriesRefusedError') {
      this.end.abort();
      this.member.crash(error);
    } else if (!this.isClosed) await sleep(IDLE_MS);
  }

  /** One cycle at a time: fetches what is due, handles it, and settles what succeeded. */
  private redeliver(waitMs: number): Promise<void> {
    const cycle = this.cycle.then(async () => {
      const messages = this.isClosed ? [] : await this.fetchDue(waitMs);
      if (messages.length > 0) await this.handleDue(messages);
    });
    this.cycle = cycle.catch(() => {});
    return cycle;
  }

  private async fetchDue(waitMs: number): Promise<readonly RedeliveredMessage[]> {
    type Due = { messages: RedeliveredMessage[]; waiting: number; paused: boolean };
    const { reportCount, position } = this;
    const { signal } = (this.poll = new AbortController());
    const due = await this.call<Due>(
      'retries:fetch',
      { position, waitMs },
      (problem) => this.endure(problem),
      signal,
    ).catch((error: unknown) => (signal.aborted ? undefined : Promise.reject(error as Error)));
    if (due === undefined) return [];
    this.isPaused ||= due.paused;
    if (this.isCurrent(reportCount)) {
      this.isPaused = due.paused;
      this.isWaiting = due.waiting > 0;
      if (!this.isWaiting) this.pausedKeys.clear();
    }
    if (!due.paused) this.member.unpark(this.topic, this.partition);
    return due.messages;
  }

  private async handleDue(messages: readonly RedeliveredMessage[]): Promise<void> {
    const { member, topic, partition } = this;
    const between = (problem: string): Promise<void> => this.endure(problem);
    const failedKeys = new Set<string | null>();
    const offsets: number[] = [];
    try {
      for (const due of messages) {
        if (member.isPausedByUser(topic, partition)) break;
        if (failedKeys.has(due.key)) continue;
        const message = toKafkaMessage(due);
        if (due.payload) message.value = await member.api.download(due.payload, () => member.heartbeat());
        const failure = await this.attempt(
          message,
          due.attempt,
          () => member.heartbeat(),
          () => true,
        );
        const paused = failure && (await this.report(message, failure.error, between));
        if (paused === undefined) offsets.push(due.offset);
        if (paused === 'key') failedKeys.add(due.key);
        if (paused === 'partition') break;
        await member.heartbeat();
      }
    } finally {
      // Also once the partition is lost: the broker keeps these from its next owner until it has heard.
      await this.call('retries:settle', { offsets }, between);
    }
  }

  private endure(problem: string): Promise<void> {
    if (this.isClosed) return Promise.reject(new Abandoned(problem));
    this.member.logger.warn('The broker cannot be asked about retries; trying again', { problem });
    return Promise.resolve();
  }

  private call<Reply>(
    verb: string,
    body: object,
    between: (problem: string) => Promise<void>,
    signal?: AbortSignal,
  ): Promise<Reply> {
    const { topic, partition, member } = this;
    return member.api.call(
      member.groupId,
      verb,
      { memberId: member.memberId, topic, partition, ...body },
      { between, signal },
    );
  }
}
