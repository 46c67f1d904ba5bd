import { createHistogram } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Scenario } from '../scenarios.js';
import type { Admin, Topic } from './admin.js';
import { Fetcher } from './fetcher.js';
import { type Producer, ReadyBatch } from './ready-batch.js';
import { Sender } from './sender.js';
import { Tally, Verifier } from './verifier.js';

// Producers wait while a topic's slowest reader is this far behind, so the rate is one that readers sustain.
const UNREAD_BYTES_MAX = 32 * 1024 * 1024;
const POLL_MS = 10;
const STALL_TIMEOUT_MS = 60_000;

/** The producers and readers of one topic. */
interface TopicLoad {
  acknowledged: Tally;
  verifiers: Verifier[];
  /** Senders that have room, but may not send. */
  waiting: Set<Sender>;
}

/** A scenario's closed loop: every acknowledgement lets its connection send another request. */
export class Load {
  readonly batch: ReadyBatch;
  /** From writing a request to its reply. */
  readonly latenciesUs = createHistogram();
  readonly #scenario: Scenario;
  readonly #topics: TopicLoad[] = [];
  readonly #senders: Sender[] = [];
  readonly #fetchers: Fetcher[] = [];
  #isSending = false;
  #failure: Error | undefined;

  constructor(scenario: Scenario) {
    this.#scenario = scenario;
    this.batch = new ReadyBatch(scenario);
  }

  get acknowledgedBatches(): number {
    return this.#topics.reduce((total, topic) => total + topic.acknowledged.batchCount, 0);
  }

  /** By the slowest reader of each topic. */
  get verifiedBatches(): number {
    return this.#topics.reduce((total, topic) => total + verifiedBatches(topic), 0);
  }

  /** Resolves once data has flowed through every partition, and with that through its replicas and readers. */
  async start(admin: Admin, topics: readonly Topic[]): Promise<void> {
    for (const topic of topics) await this.#connect(admin, topic);
    this.#isSending = true;
    for (const topic of this.#topics) this.#resume(topic);
    const verifiers = this.#topics.flatMap((topic) => topic.verifiers);
    await this.#until('every partition was read', () => verifiers.every(({ read }) => !read.counts.includes(0)));
  }

  /** Lets the load run, unless it fails or `isDone` first. */
  async runFor(durationMs: number, isDone = () => false): Promise<void> {
    const endMs = performance.now() + durationMs;
    await this.#until('the time was up', () => performance.now() >= endMs || isDone(), Infinity);
  }

  /** Stops producing, and checks that every reader got exactly what was acknowledged. */
  async finish(): Promise<void> {
    this.#isSending = false;
    await this.#until('every request was answered', () => this.#senders.every((sender) => sender.isIdle));
    await this.#until('every acknowledged batch was read', () => this.verifiedBatches >= this.acknowledgedBatches);
    for (const { verifiers, acknowledged } of this.#topics) {
      for (const verifier of verifiers) verifier.finish(acknowledged);
    }
  }

  close(): void {
    for (const { connection } of [...this.#senders, ...this.#fetchers]) connection.close();
  }

  async #connect(admin: Admin, { name: topic, leaders }: Topic): Promise<void> {
    const { batch } = this;
    const scenario = this.#scenario;
    const producers: Producer[] = [];
    while (producers.length * leaders.length < scenario.connectionCount) {
      const { producerId, producerEpoch } = await admin.newProducer();
      producers.push(batch.producer(producerId, producerEpoch));
    }
    const newVerifier = () => new Verifier(batch, producers, scenario.partitionCount);
    const load: TopicLoad = {
      acknowledged: new Tally(scenario.partitionCount),
      verifiers: Array.from({ length: scenario.readerCount }, newVerifier),
      waiting: new Set(),
    };
    this.#topics.push(load);

    const onFailure = (error: Error) => void (this.#failure ??= error);
    const onFetched = () => this.#resume(load);
    const onAcknowledged = (sender: Sender, latencyMs: number) => {
      this.latenciesUs.record(Math.ceil(latencyMs * 1000));
      if (this.#maySend(load)) sender.fill();
      else load.waiting.add(sender);
    };
    const shared = { scenario, topic, batch, acknowledged: load.acknowledged, onAcknowledged, onFailure };
    for (let index = 0; index < scenario.connectionCount; index++) {
      const leader = leaders[index % leaders.length]!;
      const rank = Math.floor(index / leaders.length);
      const firstTurn = Math.floor((rank / producers.length) * leader.partitions.length);
      const sender = new Sender({ ...shared, leader, producer: producers[rank]!, firstTurn });
      this.#senders.push(sender);
      load.waiting.add(sender);
      // One at a time, because a burst would overflow Kafka's accept queue of 50.
      await sender.connection.opened();
    }
    for (const verifier of load.verifiers) {
      for (const leader of leaders) this.#fetchers.push(new Fetcher({ topic, leader, verifier, onFetched, onFailure }));
    }
  }

  #maySend(topic: TopicLoad): boolean {
    const unreadBytes = (topic.acknowledged.batchCount - verifiedBatches(topic)) * this.batch.bytes.length;
    return this.#isSending && unreadBytes < UNREAD_BYTES_MAX;
  }

  #resume(topic: TopicLoad): void {
    if (topic.waiting.size === 0 || !this.#maySend(topic)) return;
    for (const sender of topic.waiting) sender.fill();
    topic.waiting.clear();
  }

  async #until(description: string, isMet: () => boolean, timeoutMs = STALL_TIMEOUT_MS): Promise<void> {
    const deadlineMs = performance.now() + timeoutMs;
    for (;;) {
      if (this.#failure !== undefined) throw this.#failure;
      if (isMet()) return;
      if (performance.now() > deadlineMs) throw new Error(`${timeoutMs} ms passed before ${description}`);
      await sleep(POLL_MS);
    }
  }
}

function verifiedBatches({ verifiers }: TopicLoad): number {
  let fewest = Infinity;
  for (const { read } of verifiers) fewest = Math.min(fewest, read.batchCount);
  return fewest;
}
