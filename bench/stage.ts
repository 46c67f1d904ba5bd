// One system under one scenario's load, and the stretches of it that are measured.
import { loadCodecs } from '../wire/compression/index.js';
import { Admin } from './driver/admin.js';
import { Load } from './driver/load.js';
import type { Pace } from './options.js';
import { evictFromPageCache, touchFreeMemory } from './page-cache.js';
import { findLaggard, LAG_MS_MAX, LATE_SHARE_MAX, rateOf, type Window } from './rules.js';
import type { Backlog, Scenario } from './scenarios.js';
import type { System } from './systems.js';
import { acquireTopics, quiet, releaseTopics, TOPIC_BYTES_MAX, type TopicSet } from './topics.js';
import { compilerSeconds, cpuSeconds, machineCpuSeconds, residentBytes, type Traffic, watchTraffic } from './usage.js';

interface Outcome extends Window {
  /** Why the trial does not count. */
  laggard: string | undefined;
}

export interface Trial extends Outcome {
  p99Ms: number;
  rssBytes: number;
}

export interface Offer {
  /** Infinity saturates the system. */
  bytesPerSecond: number;
  durationMs: number;
  /** Ends the trial as soon as its 99th percentile is certain to be late. */
  endsIfLate?: boolean;
}

/** How long the slowest system may take to fill new partitions or a backlog. */
const LEAD_IN_TIMEOUT_MS = 300_000;

/** By the cluster's directory and the scenario, the highest rate so far, in bytes as they are stored. */
const storedRates = new Map<string, number>();

export class Stage {
  #load!: Load;
  #topics!: TopicSet;
  #traffic!: () => Traffic[];

  private constructor(
    private readonly system: System,
    private readonly scenario: Scenario,
    private readonly pace: Pace,
  ) {}

  /** Afterwards the readers must have seen exactly what was acknowledged. */
  static async run<T>(system: System, scenario: Scenario, pace: Pace, use: (stage: Stage) => Promise<T>) {
    const stage = new Stage(system, scenario, pace);
    try {
      await stage.#open();
      const result = await use(stage);
      await stage.#close();
      return result;
    } finally {
      stage.#load?.close();
    }
  }

  get load(): Load {
    return this.#load;
  }

  async trial(offer: Offer): Promise<Trial> {
    if (this.#storedBytes >= TOPIC_BYTES_MAX) {
      await this.#close();
      await this.#open();
    }
    const { backlog } = this.scenario;
    const rateKey = `${this.system.directory} ${this.scenario.letter}`;
    const highestRate = storedRates.get(rateKey) ?? 0;
    const storedShare = this.#load.storedBytes / this.#load.payloadBytes;
    const offeredRate = storedShare * (backlog?.producedBytesPerSecond ?? offer.bytesPerSecond);
    const expectedRate = offeredRate === Infinity ? highestRate : offeredRate;
    touchFreeMemory(this.system, Math.min(TOPIC_BYTES_MAX, (expectedRate * offer.durationMs) / 1000));
    const outcome = await (backlog === undefined ? this.#produce(offer) : this.#drain(offer, backlog));
    storedRates.set(rateKey, Math.max(highestRate, storedShare * rateOf([outcome])));
    const p99Ms = this.#load.latenciesUs.percentile(99) / 1000;
    return {
      ...outcome,
      p99Ms,
      rssBytes: residentBytes(this.system.pids),
      laggard: outcome.laggard ?? (await this.findStray()),
    };
  }

  /** Writes out what earlier trials left in the page cache, so that the next does not pay for it. */
  recover(): Promise<void> {
    return quiet(this.system);
  }

  /** Call once the producers have stopped. Waits a little for the readers and replicas. */
  async findLaggard(): Promise<string | undefined> {
    await this.#load.runFor(LAG_MS_MAX, () => this.#judge(true) === undefined);
    return this.#judge(true);
  }

  /** Asks the leaders too. */
  async findStray(): Promise<string | undefined> {
    const admin = new Admin(this.system.addresses, this.system.replicaCount);
    return this.#judge((await Promise.all(this.#topics.topics.map((topic) => admin.isInSync(topic)))).every(Boolean));
  }

  #judge(isInSync: boolean): string | undefined {
    return findLaggard({
      acknowledgedBytes: this.#storedBytes,
      verifiedBytes: this.#load.verifiedBatches * this.#load.storedBytes,
      nodes: this.#traffic(),
      isInSync,
    });
  }

  get #storedBytes(): number {
    return this.#load.acknowledgedBatches * this.#load.storedBytes;
  }

  async #open(): Promise<void> {
    const { system, scenario } = this;
    this.#topics = await acquireTopics(system, scenario);
    this.#traffic = watchTraffic(system.brokerPids);
    await loadCodecs();
    const load = (this.#load = new Load(scenario));
    await load.start(new Admin(system.addresses), this.#topics.topics);
    await load.runFor(this.pace.leadInMs);
    const startedBytes = this.pace.leadInBatches * scenario.topicCount * scenario.partitionCount * load.storedBytes;
    const neededBytes = scenario.backlog?.bytes ?? startedBytes - this.#topics.storedBytes;
    await load.until('the lead-in was written', () => this.#storedBytes >= neededBytes, LEAD_IN_TIMEOUT_MS);
    await load.rest();
  }

  async #close(): Promise<void> {
    await this.#load.finish();
    this.#load.close();
    await releaseTopics(this.#topics, this.#storedBytes);
  }

  #produce(offer: Offer): Promise<Outcome> {
    const load = this.#load;
    const endBytes = this.#storedBytes + TOPIC_BYTES_MAX;
    const progress = () => load.acknowledgedBatches * load.payloadBytes;
    return this.#watch(offer, progress, () => this.#storedBytes >= endBytes);
  }

  /** The offer is for the reader of the backlog, while the producers keep their own rate. */
  async #drain(offer: Offer, backlog: Backlog): Promise<Outcome> {
    const load = this.#load;
    await evictFromPageCache(this.system.directory);
    const reader = load.addReader();
    const startMs = performance.now();
    const isDrained = () => {
      reader.limitTo((offer.bytesPerSecond * (performance.now() - startMs)) / 1000 / load.payloadBytes);
      return reader.batchCount * load.storedBytes >= backlog.bytes;
    };
    const producing = { ...offer, bytesPerSecond: backlog.producedBytesPerSecond };
    const window = await this.#watch(producing, () => reader.batchCount * load.payloadBytes, isDrained);
    reader.close();
    return window;
  }

  async #watch(offer: Offer, progressBytes: () => number, isDone: () => boolean): Promise<Outcome> {
    const { pids } = this.system;
    const load = this.#load;
    const totals = (): Window => ({
      compilerSeconds: compilerSeconds(pids),
      seconds: performance.now() / 1000,
      payloadBytes: progressBytes(),
      cpuSeconds: cpuSeconds(pids),
      driverCpuSeconds: cpuSeconds([process.pid]),
      machineCpuSeconds: machineCpuSeconds(),
    });
    const requestCount = (offer.bytesPerSecond * offer.durationMs) / 1000 / load.requestBytes;
    const isLate = () => offer.endsIfLate === true && load.lateCount > LATE_SHARE_MAX * requestCount;
    const before = totals();
    load.offer(offer.bytesPerSecond);
    await load.runFor(offer.durationMs, () => isDone() || isLate());
    await load.rest(isLate() ? 'drop' : 'send');
    // Quorate acknowledges without its third replica, whose work must be in the figures too.
    const laggard = await this.findLaggard();
    const window = totals();
    for (const key of Object.keys(window) as (keyof Window)[]) window[key] -= before[key];
    return { ...window, laggard };
  }
}
