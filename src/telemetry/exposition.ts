import type { Metric } from 'prom-client';
import { assert } from '../platform/assert.js';
import { systemClock } from '../platform/clock.js';
import { Slices } from '../platform/slices.js';

export type Labels = Readonly<Record<string, string>>;

export interface Sample {
  readonly value: number;
  readonly labels: Labels;
  /** Set where the sample's name is not the family's: a histogram's buckets, sum and count. */
  readonly metricName?: string;
}

export interface Family {
  readonly name: string;
  readonly help: string;
  readonly type: 'counter' | 'gauge' | 'histogram';
  /** The event loop may turn while these are gone through. */
  samples(): Iterable<Sample>;
}

/** A family in Prometheus's text format. As bytes it costs little to join, to send, or to pass to another process. */
export interface RenderedFamily {
  readonly name: string;
  /** The HELP and TYPE lines. */
  readonly heading: Buffer;
  readonly lines: readonly Buffer[];
}

/** A fraction of a slice. */
const SAMPLES_AT_ONCE = 250;

const NO_LABELS: Labels = {};

/** `commonLabels` are added to every sample. The registry is private, since several brokers can share a process. */
export async function renderFamilies(families: readonly Family[], commonLabels?: Labels): Promise<RenderedFamily[]> {
  const { Registry } = await import('prom-client');
  const registry = new Registry();
  const rendered: RenderedFamily[] = [];
  const slices = new Slices(systemClock);
  for (const family of families) {
    const { name, help, type } = family;
    let values: object[] = [];
    // The registry needs only `name` and `get`. prom-client's own metric classes would copy every sample, and they
    // merge series whose label values, joined by commas, read the same.
    registry.registerMetric({ name, get: () => ({ name, help, type, values }) } as unknown as Metric);
    const format = async (): Promise<Buffer> => Buffer.from(`${await registry.getSingleMetricAsString(name)}\n`);
    const heading = await format();
    const lines: Buffer[] = [];
    for (const { value, labels, metricName } of family.samples()) {
      // prom-client escapes an object of shared labels once, however many families use it.
      values.push({
        value,
        metricName,
        labels: commonLabels ? labels : NO_LABELS,
        sharedLabels: commonLabels ?? labels,
      });
      if (values.length < SAMPLES_AT_ONCE) continue;
      lines.push((await format()).subarray(heading.length));
      values = [];
      if (slices.isSpent) await slices.next();
    }
    lines.push((await format()).subarray(heading.length));
    rendered.push({ name, heading, lines });
    if (slices.isSpent) await slices.next();
  }
  return rendered;
}

/** Prometheus wants each family once, so those of the same name are merged. */
export function joinFamilies(families: readonly RenderedFamily[]): Buffer[] {
  const byName = new Map<string, Buffer[]>();
  for (const { name, heading, lines } of families) byName.set(name, [...(byName.get(name) ?? [heading]), ...lines]);
  return [...byName.values()].flat();
}

export function labelsOf(names: readonly string[], values: readonly string[]): Labels {
  assert(names.length === values.length, 'a series has more or fewer labels than its metric');
  const labels: Record<string, string> = {};
  for (const [index, name] of names.entries()) labels[name] = values[index]!;
  return labels;
}
