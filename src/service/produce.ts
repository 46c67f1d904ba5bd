import type { TopicInfo } from '../control/view.js';
import type { Timer } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { Histogram, Metrics } from '../telemetry/metrics.js';
import {
  type ProduceHost,
  type ProduceListener,
  ProduceOperation,
  type ProduceOptions,
  type ProduceTools,
} from './produce-operation.js';
import type { Write } from './write.js';

const TIMEOUT_SWEEP_MS = 100;
const LATENCY_BUCKETS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

export interface ProduceParts extends ProduceTools {
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/** Starts produce operations, and times out those that wait too long. */
export class ProduceService implements ProduceHost {
  readonly waiting = new Set<ProduceOperation>();
  readonly latency: Histogram;
  private readonly warnedTopics = new WeakSet<TopicInfo>();
  private readonly timer: Timer;

  constructor(readonly parts: ProduceParts) {
    const help = 'From the arrival of a produce request to its outcome.';
    this.latency = parts.metrics.histogram('quorate_produce_duration_seconds', help, LATENCY_BUCKETS_SECONDS);
    this.timer = parts.clock.every(TIMEOUT_SWEEP_MS, () => {
      const nowMs = parts.clock.monotonicMs();
      for (const operation of this.waiting) operation.expire(nowMs);
    });
  }

  prepare(writes: readonly Write[], options: ProduceOptions, listener: ProduceListener): ProduceOperation {
    return new ProduceOperation(this, writes, options, listener);
  }

  /** Timestamps in seconds look decades old, and their records would vanish within minutes. */
  warnExpired(topic: TopicInfo, timestampMs: number): void {
    if (this.warnedTopics.has(topic)) return;
    this.warnedTopics.add(topic);
    const message = 'a batch is already past retention; record timestamps are milliseconds since 1970';
    this.parts.logger.warn({ tenant: topic.tenant, topic: topic.name, timestampMs }, message);
  }

  close(): void {
    this.timer.cancel();
  }
}
