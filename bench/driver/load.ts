import { createHistogram } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { LATENCY_MS_MAX } from '../rules.js';
import type { Scenario } from '../scenarios.js';
import { sum } from '../usage.js';
import type { Admin, Topic } from './admin.js';
import { Reader } from './reader.js';
import { type Producer, ReadyBatch } from './ready-batch.js';
import { Sender } from './sender.js';
import { Tally, Verifier } from './verifier.js';

// Producers wait while a topic's slowest reader is this far behind, so the rate is one that readers sustain.
const UNREAD_BYTES_MAX = 32 * 1024 * 1024;
const POLL_MS = 10;
const PACE_MS = 1;
const STALL_TIMEOUT_MS = 120_000;

/** The producers and readers of one topic. */
interface TopicLoad {
  acknowledged: Tally;
  readers: Reader[];
  newReader: () => Reader;
  /** Senders that have room, but may not send. */
  waiting: Set<Sender>;
}

/** A scenario's producers and readers. */
export class Load {
  /** Of one batch, before compression. */
  readonly payloadBytes: number;
  /** Of one batch as it is stored: the smallest, if there are several kinds. */
  readonly storedBytes: number;
  /** From when a request was due to its reply. Both are reset by `offer`. */
  readonly latenciesUs = createHistogram();
  lateCount = 0;
  readonly #scenario: Scenario;
  readonly #batches: ReadyBatch[];
  readonly #topics: TopicLoad[] = [];
  readonly #senders: { sender: Sender; topic: TopicLoad }[] = [];
  readonly #readers: Reader[] = [];
  #isSaturating = false;
  #pacer: NodeJS.Timeout | undefined;
  #failure: Error | undefined;

  constructor(scenario: Scenario) {
    this.#scenario = scenario;
    this.#batches = scenario.compressions.map((compression) => new ReadyBatch({ ...scenario, compression }));
    this.payloadBytes = this.#batches[0]!.payloadBytes;
    this.storedBytes = Math.min(...this.#batches.map(({ bytes }) => bytes.length));
  }

  get requestBytes(): number {
    return this.payloadBytes * this.#senders[0]!.sender.batchesPerRequest;
  }

  get acknowledgedBatches(): number {
    return sum(this.#topics.map((topic) => topic.acknowledged.batchCount));
  }

  /** By the slowest reader of each topic. */
  get verifiedBatches(): number {
    return sum(this.#topics.map(verifiedBatches));
  }

  /** Saturates the system, and resolves once data has flowed through every partition, its replicas and its readers. */
  async start(admin: Admin, topics: readonly Topic[]): Promise<void> {
    for (const topic of topics) await this.#connect(admin, topic);
    this.offer(Infinity);
    await this.until('every partition was read', () =>
      this.#readers.every(({ verifier }) => !verifier.read.counts.includes(0)),
    );
  }

  /**
   * At a finite rate, requests fall due on a fixed schedule whether or not the system keeps up. At Infinity, every
   * acknowledgement lets its connection send another.
   */
  offer(bytesPerSecond: number): void {
    this.#stopOffering();
    this.latenciesUs.reset();
    this.lateCount = 0;
    this.#isSaturating = bytesPerSecond === Infinity;
    if (this.#isSaturating) {
      for (const { sender, topic } of this.#senders) this.#pump(sender, topic);
      return;
    }
    const gapMs = (1000 * this.requestBytes) / bytesPerSecond;
    let dueMs = performance.now();
    let turn = 0;
    this.#pacer = setInterval(() => {
      for (const nowMs = performance.now(); dueMs <= nowMs; dueMs += gapMs) {
        const { sender, topic } = this.#senders[turn++ % this.#senders.length]!;
        sender.dueMs.push(dueMs);
        this.#pump(sender, topic);
      }
    }, PACE_MS);
  }

  /** Offers no more, and waits for the replies. What is due is sent first, unless it is dropped. */
  async rest(due: 'send' | 'drop' = 'send'): Promise<void> {
    this.#stopOffering();
    if (due === 'drop') for (const { sender } of this.#senders) sender.dueMs.length = 0;
    await this.until('every request was answered', () => this.#senders.every(({ sender }) => sender.isIdle));
  }

  /** One more reader of the first topic, from where the load began. Producers do not wait for it. */
  addReader(): Reader {
    return this.#topics[0]!.newReader();
  }

  /** Lets the load run, unless it fails or `isDone` first. */
  async runFor(durationMs: number, isDone = () => false): Promise<void> {
    const endMs = performance.now() + durationMs;
    await this.until('the time was up', () => performance.now() >= endMs || isDone(), Infinity);
  }

  /** Stops producing, and checks that the readers got exactly what was acknowledged. */
  async finish(...added: Reader[]): Promise<void> {
    await this.rest();
    for (const [index, { readers, acknowledged }] of this.#topics.entries()) {
      for (const reader of index === 0 ? [...readers, ...added] : readers) {
        await this.until('every acknowledged batch was read', () => reader.batchCount >= acknowledged.batchCount);
        reader.verifier.finish(acknowledged);
      }
    }
  }

  close(): void {
    this.#stopOffering();
    for (const { sender } of this.#senders) sender.connection.close();
    for (const reader of this.#readers) reader.close();
  }

  async until(description: string, isMet: () => boolean, timeoutMs = STALL_TIMEOUT_MS): Promise<void> {
    const deadlineMs = performance.now() + timeoutMs;
    for (;;) {
      if (this.#failure !== undefined) throw this.#failure;
      if (isMet()) return;
      if (performance.now() > deadlineMs) throw new Error(`${timeoutMs} ms passed before ${description}`);
      await sleep(POLL_MS);
    }
  }

  async #connect(admin: Admin, described: Topic): Promise<void> {
    const { name, leaders } = described;
    const scenario = this.#scenario;
    const batches = this.#batches;
    const producers: Producer[] = [];
    while (producers.length * leaders.length < scenario.connectionCount) producers.push(await admin.newProducer());
    const startOffsets = await admin.endOffsets(described);
    const onFailure = (error: Error) => void (this.#failure ??= error);
    const onFetched = () => this.#resume(topic);
    const topic: TopicLoad = {
      acknowledged: new Tally(scenario.partitionCount),
      readers: [],
      waiting: new Set(),
      newReader: () => {
        const reader = new Reader(described, new Verifier(batches, producers, startOffsets), { onFetched, onFailure });
        this.#readers.push(reader);
        return reader;
      },
    };
    this.#topics.push(topic);

    const onAcknowledged = (sender: Sender, latencyMs: number) => {
      this.latenciesUs.record(Math.ceil(latencyMs * 1000));
      if (latencyMs >= LATENCY_MS_MAX) this.lateCount++;
      this.#pump(sender, topic);
    };
    const shared = { scenario, topic: name, batches, acknowledged: topic.acknowledged, onAcknowledged, onFailure };
    for (let index = 0; index < scenario.connectionCount; index++) {
      const leader = leaders[index % leaders.length]!;
      const rank = Math.floor(index / leaders.length);
      const firstTurn = Math.floor((rank / producers.length) * leader.partitions.length);
      const sender = new Sender({ ...shared, leader, producer: producers[rank]!, firstTurn });
      this.#senders.push({ sender, topic });
      // One at a time, because a burst would overflow Kafka's accept queue of 50.
      await sender.connection.opened();
    }
    topic.readers = Array.from({ length: scenario.readerCount }, topic.newReader);
  }

  #stopOffering(): void {
    this.#isSaturating = false;
    clearInterval(this.#pacer);
  }

  #pump(sender: Sender, topic: TopicLoad): void {
    if (this.#readersKeepUp(topic)) sender.fill(this.#isSaturating);
    else topic.waiting.add(sender);
  }

  #readersKeepUp(topic: TopicLoad): boolean {
    return (topic.acknowledged.batchCount - verifiedBatches(topic)) * this.storedBytes < UNREAD_BYTES_MAX;
  }

  #resume(topic: TopicLoad): void {
    if (topic.waiting.size === 0 || !this.#readersKeepUp(topic)) return;
    for (const sender of topic.waiting) sender.fill(this.#isSaturating);
    topic.waiting.clear();
  }
}

function verifiedBatches({ readers }: TopicLoad): number {
  let fewest = Infinity;
  for (const { batchCount } of readers) fewest = Math.min(fewest, batchCount);
  return fewest;
}
