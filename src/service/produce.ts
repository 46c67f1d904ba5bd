import type { TopicInfo } from '../control/view.js';
import { Bag } from '../platform/bag.js';
import type { Timer } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { ProduceLatency } from './produce/latency.js';
import { type ProduceHost, ProduceOperation } from './produce/operation.js';
import type { ProduceListener, ProduceOptions, ProduceTools } from './produce/terms.js';
import type { Write } from './write.js';

const TIMEOUT_SWEEP_MS = 100;

export interface ProduceParts extends ProduceTools {
  readonly metrics: Metrics;
  readonly logger: Logger;
}

/** Starts produce operations, and times out those that wait too long. */
export class ProduceService implements ProduceHost {
  readonly waiting = new Bag<ProduceOperation>();
  readonly latency: ProduceLatency;
  private readonly warnedTopics = new WeakSet<TopicInfo>();
  private readonly timer: Timer;

  constructor(readonly parts: ProduceParts) {
    this.latency = new ProduceLatency(parts.metrics);
    this.timer = parts.clock.every(TIMEOUT_SWEEP_MS, () => {
      const nowMs = parts.clock.monotonicMs();
      for (const operation of this.waiting.snapshot()) operation.expire(nowMs);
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
