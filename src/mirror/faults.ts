import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import type { Clock } from '../platform/clock.js';
import { SourceError } from './source/connection.js';

/** A fault that recurs at every attempt would flood the log. */
const LOG_EVERY_MS = 10_000;

/** Nothing that goes wrong in a mirror stops the node: the work that met it says why, and is tried again. */
export class Faults {
  private readonly counts: CounterFamily;
  private loggedMs = -Infinity;

  constructor(private readonly parts: { readonly metrics: Metrics; readonly logger: Logger; readonly clock: Clock }) {
    this.counts = parts.metrics.counter(
      'quorate_mirror_faults_total',
      'Unexpected errors in a mirror, after each of which its work was begun again.',
      ['tenant', 'mirror'],
    );
  }

  /** The problem to show in the mirror's status. What is no known failure of a source is also counted and logged. */
  explain({ tenant, name }: { readonly tenant: string; readonly name: string }, error: unknown): string {
    if (error instanceof SourceError) return error.message;
    const nowMs = this.parts.clock.monotonicMs();
    this.counts.cell(tenant, name).value++;
    if (nowMs - this.loggedMs >= LOG_EVERY_MS) {
      this.loggedMs = nowMs;
      this.parts.logger.error({ err: error, tenant, mirror: name }, 'a mirror met an unexpected error');
    }
    return `An unexpected error: ${String(error).slice(0, 300)}`;
  }
}
