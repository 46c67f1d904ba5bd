import { setTimeout as sleep } from 'node:timers/promises';
import type { Consumer, ConsumerGroupJoinEvent, ConsumerRunConfig, EachBatchPayload, TopicPartitions } from 'kafkajs';
import type { BrokerAddress } from './broker-http.js';
import { Abandoned, RetriesApi } from './retries-api.js';
import type { RetriedMessagePayload } from './retries-messages.js';
import { type Description, type Member, OwnedPartition } from './retries-partition.js';
import { Turns } from './retries-turns.js';

const PARTITIONS_PER_CALL = 1000;
/** Before a batch that could not be handled is fetched again. */
const PAUSE_MS = 100;

/** kafkajs offers a heartbeat only with a batch. While it has none, it sends its own. */
const NO_HEARTBEAT = (): Promise<void> => Promise.resolve();

export type RetryOptions = BrokerAddress;

export type RetryingRunConfig = Omit<ConsumerRunConfig, 'eachMessage' | 'eachBatch' | 'eachBatchAutoResolve'> & {
  /** Returning means that the record has been dealt with. Throwing hands it to the topic's `failure.policy`. */
  readonly eachMessage: (payload: RetriedMessagePayload) => Promise<void>;
};

export type RetryingConsumer = Omit<Consumer, 'run'> & { run(config: RetryingRunConfig): Promise<void> };

/**
 * Gives a kafkajs consumer the broker's retries and dead letters. Use the result in its place.
 *
 *     const consumer = withRetries(kafka.consumer({ groupId: 'billing' }), { url: 'http://127.0.0.1:9644' });
 */
export function withRetries(consumer: Consumer, options: RetryOptions): RetryingConsumer {
  const session = new Session(consumer, new RetriesApi(options));
  return {
    ...consumer,
    run: (config) => session.run(config),
    pause: (topics) => session.pauseForUser(topics),
    resume: (topics) => session.resumeForUser(topics),
    stop: () => session.leave().then(() => consumer.stop()),
    disconnect: () => session.leave().then(() => consumer.disconnect()),
  };
}

/** What the member knows between two rebalances. */
interface Assignment {
  readonly member: Member;
  readonly partitions: Map<string, OwnedPartition>;
  readonly end: AbortController;
  /** Resolves once the partitions have been described, or could not be. */
  described: Promise<void>;
}

class Session {
  private config: (RetryingRunConfig & { readonly turns: Turns }) | undefined;
  private assignment: Assignment | undefined;
  private closing: Promise<unknown> = Promise.resolve();
  private heartbeat = NO_HEARTBEAT;
  /** Paused in kafkajs on the broker's word, and not by the user. */
  private readonly parked = new Map<string, TopicPartitions>();
  private userHasPaused = false;
  private failure: { readonly error: unknown } | undefined;

  constructor(
    private readonly consumer: Consumer,
    private readonly api: RetriesApi,
  ) {
    const { events } = consumer;
    consumer.on(events.GROUP_JOIN, ({ payload }) => this.assign(payload));
    consumer.on(events.REBALANCING, () => void this.release());
    consumer.on(events.CRASH, () => void this.release());
    consumer.on(events.STOP, () => void this.release());
  }

  run(config: RetryingRunConfig): Promise<void> {
    const { eachMessage, ...rest } = config;
    if (typeof eachMessage !== 'function')
      return Promise.reject(new TypeError('withRetries needs an eachMessage handler'));
    this.config = { ...config, turns: new Turns(config.partitionsConsumedConcurrently ?? 1) };
    this.failure = undefined;
    // Only with batches can a record be left unresolved without an error, as a paused partition needs.
    return this.consumer.run({
      ...rest,
      eachBatchAutoResolve: false,
      eachBatch: (payload) => this.handleBatch(payload),
    });
  }

  async leave(): Promise<void> {
    this.config = undefined;
    await this.release();
  }

  pauseForUser(topics: Parameters<Consumer['pause']>[0]): void {
    this.consumer.pause(topics);
    this.userHasPaused = true;
    this.forgetParked(topics);
  }

  /** A partition that the broker has paused is parked again by its next batch. */
  resumeForUser(topics: Parameters<Consumer['resume']>[0]): void {
    this.consumer.resume(topics);
    this.forgetParked(topics);
  }

  private forgetParked(topics: Parameters<Consumer['pause']>[0]): void {
    for (const [name, parked] of this.parked)
      if (
        topics.some(
          ({ topic, partitions }) => topic === parked.topic && (partitions?.includes(parked.partitions[0]!) ?? true),
        )
      )
        this.parked.delete(name);
  }

  private async handleBatch(payload: EachBatchPayload): Promise<void> {
    const { topic, partition } = payload.batch;
    const { assignment } = this;
    this.heartbeat = () => payload.heartbeat();
    try {
      if (assignment === undefined) throw new Abandoned();
      const name = nameOf(topic, partition);
      // One that has closed itself is described afresh.
      if (assignment.partitions.get(name)?.isClosed !== false) {
        await this.beatUntil(assignment.described, payload);
        if (assignment.partitions.get(name)?.isClosed !== false && this.failure === undefined) {
          assignment.described = this.describe(
            assignment,
            [{ topic, partition }],
            assignment.partitions.get(name)?.close(),
          );
          await this.beatUntil(assignment.described, payload);
        }
      }
      if (this.failure !== undefined) throw this.failure.error;
      const owned = assignment.partitions.get(name);
      if (owned?.isClosed !== false) throw new Abandoned();
      await owned.handleBatch(payload);
    } catch (error) {
      if (!(error instanceof Abandoned)) throw error;
      await sleep(PAUSE_MS);
    }
  }

  private async beatUntil(done: Promise<void>, payload: EachBatchPayload): Promise<void> {
    while (!(await Promise.race([done.then(() => true), sleep(PAUSE_MS, false)]))) {
      if (!payload.isRunning()) throw new Abandoned();
      await payload.heartbeat();
    }
  }

  private assign({ groupId, memberId, memberAssignment }: ConsumerGroupJoinEvent['payload']): void {
    const { consumer, config, parked } = this;
    const released = this.release();
    if (config === undefined) return;
    const member: Member = {
      api: this.api,
      groupId,
      memberId,
      turns: config.turns,
      logger: consumer.logger().namespace('Retries'),
      handle: config.eachMessage,
      heartbeat: () => this.heartbeat(),
      isPausedByUser: (topic, partition) =>
        this.userHasPaused &&
        !parked.has(nameOf(topic, partition)) &&
        consumer.paused().some((paused) => paused.topic === topic && paused.partitions.includes(partition)),
      pauseForUser: (topic, partition) => {
        this.pauseForUser([{ topic, partitions: [partition] }]);
        return () => this.resumeForUser([{ topic, partitions: [partition] }]);
      },
      park: (topic, partition) => {
        parked.set(nameOf(topic, partition), { topic, partitions: [partition] });
        consumer.pause([{ topic, partitions: [partition] }]);
      },
      unpark: (topic, partition) => {
        if (parked.delete(nameOf(topic, partition))) consumer.resume([{ topic, partitions: [partition] }]);
      },
      crash: (error) => this.crash(member, error),
    };
    for (const { topic, partitions } of parked.values()) member.unpark(topic, partitions[0]!);
    const assignment: Assignment = {
      member,
      partitions: new Map(),
      end: new AbortController(),
      described: Promise.resolve(),
    };
    const all = Object.entries(memberAssignment).flatMap(([topic, indexes]) =>
      indexes.map((partition) => ({ topic, partition })),
    );
    assignment.described = this.describe(assignment, all, released);
    this.assignment = assignment;
  }

  /** Never rejects. It starts once the partitions' earlier redeliveries have ended, so that none is handled twice. */
  private async describe(
    { member, partitions, end }: Assignment,
    wanted: readonly { topic: string; partition: number }[],
    after: Promise<unknown> | undefined,
  ): Promise<void> {
    const { groupId, memberId, logger } = member;
    const between = (problem: string): void =>
      logger.warn('The broker cannot be asked about retries; trying again', { problem });
    await after;
    try {
      for (let rest = wanted; rest.length > 0;) {
        const body = { memberId, partitions: rest.slice(0, PARTITIONS_PER_CALL) };
        const reply = await this.api.call<{ partitions: Description[] }>(groupId, 'retries:describe', body, {
          between,
          signal: end.signal,
        });
        if (end.signal.aborted) return;
        for (const each of reply.partitions)
          partitions.set(nameOf(each.topic, each.partition), new OwnedPartition(member, each));
        rest = rest.slice(reply.partitions.length);
      }
    } catch (error) {
      if (!(error instanceof Abandoned)) this.crash(member, error);
    }
  }

  /** kafkajs learns of it from the next batch, and then reports a crash. */
  private crash({ logger }: Member, error: unknown): void {
    this.failure = { error };
    logger.error('The broker refuses retries to this consumer', { error: (error as Error).message });
  }

  private release(): Promise<unknown> {
    const { assignment } = this;
    this.assignment = undefined;
    this.heartbeat = NO_HEARTBEAT;
    assignment?.end.abort();
    const closings = Array.from(assignment?.partitions.values() ?? [], (partition) => partition.close());
    return (this.closing = Promise.all([this.closing, ...closings]).then(() => {}));
  }
}

function nameOf(topic: string, partition: number): string {
  return `${topic}:${partition}`;
}
