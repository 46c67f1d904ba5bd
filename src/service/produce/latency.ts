import { type Histogram, LATENCY_BUCKETS_SECONDS, type Metrics } from '../../telemetry/metrics.js';

/** How long produce requests take, and where the acknowledged ones spend that time. */
export class ProduceLatency {
  readonly whole: Histogram;
  private readonly queue: Histogram;
  private readonly disk: Histogram;
  private readonly quorum: Histogram;

  constructor(metrics: Metrics) {
    const histogram = (name: string, help: string): Histogram => metrics.histogram(name, help, LATENCY_BUCKETS_SECONDS);
    this.whole = histogram('quorate_produce_duration_seconds', 'From the arrival of a produce request to its outcome.');
    this.queue = histogram(
      'quorate_produce_queue_duration_seconds',
      'Of an acknowledged request: until its batches are checked and appended, waits for memory or a leader included.',
    );
    this.disk = histogram(
      'quorate_produce_disk_duration_seconds',
      "Of an acknowledged request: from the append until the leader's disk holds them, or the followers' do if that is sooner.",
    );
    this.quorum = histogram(
      'quorate_produce_quorum_duration_seconds',
      'Of an acknowledged request: from the end of the disk stage until a majority holds them.',
    );
  }

  /** `durableMs` is Infinity if the followers were faster than the leader's own disk. */
  acknowledged(startMs: number, appendedMs: number, durableMs: number, nowMs: number): void {
    const writtenMs = Math.min(Math.max(durableMs, appendedMs), nowMs);
    this.queue.observe((appendedMs - startMs) / 1000);
    this.disk.observe((writtenMs - appendedMs) / 1000);
    this.quorum.observe((nowMs - writtenMs) / 1000);
  }
}
