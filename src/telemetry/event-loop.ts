import type { Clock, Timer } from '../platform/clock.js';
import { LATENCY_BUCKETS_SECONDS, type Metrics } from './metrics.js';

const PERIOD_MS = 50;

/** Unlike a measurement during the scrape, this sees the stalls between scrapes. */
export function watchEventLoop(metrics: Metrics, clock: Clock): Timer {
  const delay = metrics.histogram(
    'quorate_event_loop_delay_seconds',
    `How late a timer of ${PERIOD_MS} ms fires. The rate of the sum is about the share of time that the loop is blocked.`,
    LATENCY_BUCKETS_SECONDS,
  );
  let lastMs = clock.monotonicMs();
  return clock.every(PERIOD_MS, () => {
    const nowMs = clock.monotonicMs();
    delay.observe(Math.max(0, nowMs - lastMs - PERIOD_MS) / 1000);
    lastMs = nowMs;
  });
}
