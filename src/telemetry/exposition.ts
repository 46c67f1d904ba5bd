import { setImmediate } from 'node:timers/promises';
import type { Metric } from 'prom-client';

export interface Sample {
  readonly value: number;
  readonly labels: Readonly<Record<string, string>>;
  /** Set where the sample's name is not the family's: a histogram's buckets, sum and count. */
  readonly metricName?: string;
}

export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  samples(): Sample[];
}

/** A family as plain data, which can be sent to another process. */
export interface FamilySnapshot extends Omit<Family, 'samples'> {
  readonly values: readonly Sample[];
}

/** Once this many samples are formatted, a scrape lets the event loop turn before the next family. */
const SAMPLES_PER_TURN = 2000;

/** Prometheus's text format. The registry is private, since several brokers can share a process. */
export async function renderFamilies(families: readonly Family[]): Promise<string> {
  const { Registry } = await import('prom-client');
  const registry = new Registry();
  let text = '';
  let sampleCount = 0;
  for (const family of families) {
    if (sampleCount >= SAMPLES_PER_TURN) {
      sampleCount = 0;
      await setImmediate();
    }
    const { name, help, type } = family;
    const values = family.samples();
    sampleCount += values.length;
    // The registry needs only `name` and `get`. prom-client's own metric classes would copy every sample, and they
    // merge series whose label values, joined by commas, read the same.
    registry.registerMetric({ name, get: () => ({ name, help, type, values }) } as unknown as Metric);
    text += `${await registry.getSingleMetricAsString(name)}\n`;
  }
  return text;
}
