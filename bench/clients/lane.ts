import { createHistogram } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { Admin, type Topic } from '../driver/admin.js';
import { syncFileSystem, touchFreeMemory } from '../page-cache.js';
import { findLaggard } from '../rules.js';
import type { System } from '../systems.js';
import { compilerSeconds, cpuSeconds, type Traffic, watchTraffic } from '../usage.js';
import { Ledger, RECORD_BYTES } from './ledger.js';
import type { Program } from './program.js';
import type { Consumed, Produced, ProduceOrder, ReportOrder } from './protocol.js';

/** Bounds the disk on a fast machine, since a topic lasts through all of a library's runs. */
const RUN_RECORDS_MAX = 1e9 / RECORD_BYTES;
/** Makes the peak a rate that the consumer sustains too. It is as much as the producers' own buffers hold. */
const UNREAD_RECORDS_MAX = 32e6 / RECORD_BYTES;
/** Real consumers wait up to this long in a fetch. */
const LAG_MS_MAX = 500;
const CATCH_UP_MS_MAX = 60_000;
const POLL_MS = 25;

export interface Clients {
  producer: Program<ProduceOrder, Produced>;
  consumer: Program<ReportOrder, Consumed>;
}

export interface Load {
  durationMs: number;
  /** Absent for as fast as the client goes. */
  recordsPerSecond?: number;
}

export interface Run {
  mbPerSecond: number;
  brokerCpuSecondsPerGb: number;
  clientCpuSecondsPerGb: number;
  /** The part of both that JVMs spent compiling, which shows how warm they were. */
  compilerSecondsPerGb: number;
  /** Only at a fixed rate. */
  p99Ms: number | undefined;
  /** Why the run does not count. */
  laggard: string | undefined;
}

/** One library's runs against one system, on one topic. */
export class Lane {
  readonly system: System;
  readonly #topic: Topic;
  readonly #clients: Clients;
  readonly #ledger = new Ledger();
  #highestRecordsPerSecond = 0;

  constructor(system: System, topic: Topic, clients: Clients) {
    this.system = system;
    this.#topic = topic;
    this.#clients = clients;
  }

  /** The system's and the clients'. */
  get pids(): number[] {
    return [...this.system.pids, ...this.#clientPids];
  }

  /** Throws if the consumer does not read exactly what was acknowledged. */
  async run({ durationMs, recordsPerSecond = 0 }: Load): Promise<Run> {
    const firstSequence = this.#ledger.recordCount;
    const dueCount = recordsPerSecond > 0 ? Math.ceil((recordsPerSecond * durationMs) / 1000) : Infinity;
    const expectedCount = ((recordsPerSecond || this.#highestRecordsPerSecond) * durationMs) / 1000;
    touchFreeMemory(this.system, Math.min(expectedCount, RUN_RECORDS_MAX) * RECORD_BYTES);
    const traffic = watchTraffic(this.system.brokerPids);
    const before = this.#cpuSeconds();
    const produced = await this.#clients.producer.ask({
      topic: this.#topic.name,
      firstSequence,
      recordCountMax: Math.min(dueCount, RUN_RECORDS_MAX),
      // At a fixed rate every record that fell due is sent, however late: dropping it would hide the worst latencies.
      durationMs: recordsPerSecond > 0 ? durationMs + CATCH_UP_MS_MAX : durationMs,
      recordsPerSecond,
      unreadRecordsMax: UNREAD_RECORDS_MAX,
    });
    if (produced.recordCount === 0) throw new Error('nothing was acknowledged');
    const laggard = await this.#findLaggard(produced, traffic);
    await this.#awaitConsumer(firstSequence + produced.recordCount);
    const after = this.#cpuSeconds();

    this.#highestRecordsPerSecond = Math.max(this.#highestRecordsPerSecond, produced.recordCount / produced.seconds);
    this.#ledger.acknowledge(produced.recordCount);
    await this.verify();
    // So that the next run does not pay for this one's dirty pages.
    await syncFileSystem(this.system.directory);
    const gigabytes = (produced.recordCount * RECORD_BYTES) / 1e9;
    return {
      mbPerSecond: (gigabytes * 1000) / produced.seconds,
      brokerCpuSecondsPerGb: (after.broker - before.broker) / gigabytes,
      clientCpuSecondsPerGb: (after.client - before.client) / gigabytes,
      compilerSecondsPerGb: (after.compiler - before.compiler) / gigabytes,
      p99Ms: recordsPerSecond > 0 ? p99Ms(produced.latenciesUs) : undefined,
      laggard,
    };
  }

  async verify(): Promise<void> {
    this.#ledger.verify(await this.#consumed());
  }

  /** Waits a little for everyone to hold everything, so that the work of Quorate's third replica is in its CPU. */
  async #findLaggard({ recordCount }: Produced, traffic: () => Traffic[]): Promise<string | undefined> {
    const deadlineMs = performance.now() + LAG_MS_MAX;
    const judge = async (isInSync: boolean) =>
      findLaggard({
        acknowledgedBytes: recordCount * RECORD_BYTES,
        verifiedBytes: ((await this.#consumed()).recordCount - this.#ledger.recordCount) * RECORD_BYTES,
        nodes: traffic(),
        isInSync,
      });
    let laggard: string | undefined;
    while ((laggard = await judge(true)) !== undefined && performance.now() < deadlineMs) await sleep(POLL_MS);
    return laggard ?? judge(await new Admin(this.system.addresses).isInSync(this.#topic));
  }

  /** Running out of time is no error here, because `verify` then says how much is missing. */
  async #awaitConsumer(recordCount: number): Promise<void> {
    const deadlineMs = performance.now() + CATCH_UP_MS_MAX;
    while ((await this.#consumed()).recordCount < recordCount && performance.now() < deadlineMs) await sleep(POLL_MS);
  }

  #consumed(): Promise<Consumed> {
    return this.#clients.consumer.ask({ topic: this.#topic.name });
  }

  get #clientPids(): number[] {
    return [this.#clients.producer.pid, this.#clients.consumer.pid];
  }

  #cpuSeconds() {
    return {
      broker: cpuSeconds(this.system.pids),
      client: cpuSeconds(this.#clientPids),
      compiler: compilerSeconds(this.pids),
    };
  }
}

function p99Ms(latenciesUs: readonly number[]): number {
  const histogram = createHistogram();
  for (const latencyUs of latenciesUs) histogram.record(Math.max(1, latencyUs));
  return histogram.percentile(99) / 1000;
}
