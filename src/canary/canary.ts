import type { TopicInfo } from '../control/view.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterCell, Histogram, Metrics } from '../telemetry/metrics.js';
import { CanaryClient, type Exchange, RequestFailure } from './client.js';
import { Prober } from './prober.js';
import type { Findings } from './reconcile.js';
import type { CanaryTopics } from './topics.js';

/** Long enough for a killed leader to be replaced. */
const PROBE_TIMEOUT_MS = 2000;
const RETRY_DELAY_MS = 100;
const LATENCY_BOUNDS_SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5];

export interface CanaryParts {
  readonly nodeId: number;
  readonly topics: Pick<CanaryTopics, 'own' | 'create'>;
  readonly exchangeIn: (tenant: string) => Exchange;
  readonly clock: Clock;
  readonly random: Random;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly isStopped: () => boolean;
}

/** Uses this node as a client would, and reports how that goes. */
export class Canary {
  private readonly counts: Record<'ok' | 'failed' | 'lost' | 'duplicates', CounterCell>;
  private readonly latency: Histogram;
  private current: { readonly topicId: string; readonly prober: Prober } | undefined;
  /** Undefined while there is no topic to probe. Its creation counts as a success, so that a silence has a start. */
  private lastSuccessMs: number | undefined;
  private isFailing = false;

  constructor(private readonly parts: CanaryParts) {
    const { metrics } = parts;
    const broker = String(parts.nodeId);
    const probes = metrics.counter('quorate_canary_probes_total', 'Probes of the canary: ok, or failed.', [
      'broker',
      'outcome',
    ]);
    const counter = (name: string, help: string): CounterCell => metrics.counter(name, help, ['broker']).cell(broker);
    this.counts = {
      ok: probes.cell(broker, 'ok'),
      failed: probes.cell(broker, 'failed'),
      lost: counter('quorate_canary_lost_total', 'Acknowledged records and commits that the canary did not find.'),
      duplicates: counter('quorate_canary_duplicates_total', 'Surplus copies of records that the canary found.'),
    };
    this.latency = metrics.histogram(
      'quorate_canary_latency_seconds',
      'How long a probe took to publish, consume, record its result and commit.',
      LATENCY_BOUNDS_SECONDS,
    );
    metrics.gauge(
      'quorate_canary_last_success_timestamp_seconds',
      'When a probe last succeeded. Absent while the node has no canary topic, as when it is drained.',
      ['broker'],
      (emit) => {
        if (this.lastSuccessMs !== undefined) emit(this.lastSuccessMs / 1000, broker);
      },
    );
  }

  async probe(): Promise<void> {
    const { topics, clock, isStopped } = this.parts;
    if (topics.own === undefined) await topics.create();
    const topic = topics.own;
    this.lastSuccessMs = topic && (this.lastSuccessMs ?? clock.wallMs());
    if (topic === undefined) return;
    const prober = this.proberOf(topic);
    const startMs = clock.monotonicMs();
    for (;;) {
      const outcome = await prober.attempt().catch(unlessUnexpected);
      const elapsedMs = clock.monotonicMs() - startMs;
      // What a topic's deletion took away is not lost.
      if (isStopped() || topics.own?.topicId !== topic.topicId) return;
      if (!(outcome instanceof RequestFailure)) return this.succeeded(outcome, elapsedMs);
      if (elapsedMs >= PROBE_TIMEOUT_MS) return this.failed(outcome);
      await sleep(clock, RETRY_DELAY_MS);
    }
  }

  private proberOf({ topicId, tenant, name }: TopicInfo): Prober {
    const { nodeId, exchangeIn } = this.parts;
    if (this.current?.topicId === topicId) return this.current.prober;
    const client = new CanaryClient({ nodeId, name, exchange: exchangeIn(tenant), timeoutMs: PROBE_TIMEOUT_MS });
    this.current = { topicId, prober: new Prober(client, topicId, this.parts) };
    return this.current.prober;
  }

  private succeeded(findings: Findings, elapsedMs: number): void {
    const { counts, parts } = this;
    counts.ok.value++;
    counts.lost.value += findings.lostCount;
    counts.duplicates.value += findings.duplicateCount;
    this.latency.observe(elapsedMs / 1000);
    this.lastSuccessMs = parts.clock.wallMs();
    if (findings.lostCount + findings.duplicateCount > 0)
      parts.logger.error(findings, 'the canary found lost or repeated records');
    if (this.isFailing) parts.logger.info('the canary has recovered');
    this.isFailing = false;
  }

  private failed({ message }: RequestFailure): void {
    this.counts.failed.value++;
    if (!this.isFailing) this.parts.logger.warn({ reason: message }, 'the canary is failing');
    this.isFailing = true;
  }
}

function unlessUnexpected(error: unknown): RequestFailure {
  if (error instanceof RequestFailure) return error;
  throw error;
}
