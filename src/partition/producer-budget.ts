import { type Clock, nextTurn } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import type { ProducerState } from './producer-state.js';

/** Of all of a core's partitions together. A producer counts once in each that it has written to. */
const PRODUCERS_MAX = 2_000_000;
/** Room is made for a while, so that a steady flood is not trimmed at every look. */
const FILL_AFTER_TRIM = 0.9;
const PRODUCERS_PER_TURN = 10_000;
/** Each look visits every partition, which takes milliseconds when there are thousands. */
export const TRIM_EVERY_MS = 1000;

interface Holder {
  readonly info: { readonly topic: { readonly tenant: string } };
  readonly isInternal: boolean;
  readonly producers: Pick<ProducerState, 'size' | 'forgetQuietest'>;
}

/** Keeps producers from filling the heap. Only the tenant that has most loses any, and those are its quietest. */
export async function trimProducers(
  partitions: () => Iterable<Holder>,
  { clock, logger }: { readonly clock: Clock; readonly logger: Logger },
  countMax = PRODUCERS_MAX,
): Promise<void> {
  const counts = new Map<string, number>();
  let total = 0;
  for (const { info, isInternal, producers } of partitions()) {
    if (isInternal || producers.size === 0) continue;
    counts.set(info.topic.tenant, (counts.get(info.topic.tenant) ?? 0) + producers.size);
    total += producers.size;
  }
  if (total <= countMax) return;
  const [tenant, count] = [...counts].reduce((most, each) => (each[1] > most[1] ? each : most));
  // Never more than half, since another tenant may have most by then.
  const part = Math.min((total - FILL_AFTER_TRIM * countMax) / count, 0.5);
  logger.warn({ tenant, count, countMax }, 'too many producers are remembered; forgetting the quietest of this tenant');
  let seenCount = 0;
  for (const { info, isInternal, producers } of partitions()) {
    const surplus = Math.floor(producers.size * part);
    if (isInternal || info.topic.tenant !== tenant || surplus === 0) continue;
    seenCount += producers.size;
    producers.forgetQuietest(surplus);
    if (seenCount < PRODUCERS_PER_TURN) continue;
    seenCount = 0;
    await nextTurn(clock);
  }
}
