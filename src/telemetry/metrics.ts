import { assert } from '../platform/assert.js';
import { renderFamilies, type Family, type FamilySnapshot, type Sample } from './exposition.js';
import { measureProcess } from './process-metrics.js';

/** One series of a counter. A hot path keeps its cell and adds to `value`. */
export interface CounterCell {
  value: number;
}

export interface CounterFamily {
  /** The same label values always give the same cell. */
  cell(...labelValues: string[]): CounterCell;
  remove(...labelValues: string[]): void;
}

export interface Histogram {
  observe(value: number): void;
}

export type GaugeCollector = (emit: (value: number, ...labelValues: string[]) => void) => void;

/** One broker's metrics. They are plain numbers until a scrape formats them. */
export class Metrics {
  readonly #families = new Map<string, Family>();
  readonly #forgetters: ((tenant: string) => void)[] = [];

  /** Parts that count the same thing each ask for the counter by name, and share it. */
  counter(name: string, help: string, labelNames: readonly string[]): CounterFamily {
    const known = this.#families.get(name);
    if (known instanceof Counter && known.labelNames.join() === labelNames.join()) return known;
    return this.#add(new Counter(name, help, labelNames));
  }

  /** `collect` runs at each scrape. */
  gauge(name: string, help: string, labelNames: readonly string[], collect: GaugeCollector): void {
    const samples = (): Sample[] => {
      const collected: Sample[] = [];
      collect((value, ...labelValues) => collected.push({ value, labels: labelsOf(labelNames, labelValues) }));
      return collected;
    };
    this.#add({ name, help, type: 'gauge', samples });
  }

  /** `bucketBounds` are inclusive upper bounds, in ascending order. */
  histogram(name: string, help: string, bucketBounds: readonly number[]): Histogram {
    return this.#add(new Buckets(name, help, bucketBounds));
  }

  /** Drops the counters of a tenant that has been deleted. */
  forgetTenant(tenant: string): void {
    for (const family of this.#families.values()) if (family instanceof Counter) family.forgetTenant(tenant);
    for (const forget of this.#forgetters) forget(tenant);
  }

  /** For a part that keeps a tenant's cells. They count for nothing once the tenant is forgotten. */
  onTenantForgotten(forget: (tenant: string) => void): void {
    this.#forgetters.push(forget);
  }

  async render(): Promise<string> {
    return renderFamilies([...(await measureProcess()), ...this.#families.values()]);
  }

  async snapshot(): Promise<FamilySnapshot[]> {
    const families = [...(await measureProcess()), ...this.#families.values()];
    return families.map((family) => ({
      name: family.name,
      help: family.help,
      type: family.type,
      values: family.samples(),
    }));
  }

  #add<T extends Family>(family: T): T {
    assert(/^quorate_\w+$/.test(family.name), `metric ${family.name} is not named quorate_*`);
    assert(!this.#families.has(family.name), `metric ${family.name} is defined twice`);
    this.#families.set(family.name, family);
    return family;
  }
}

class Counter implements Family, CounterFamily {
  readonly type = 'counter';
  readonly #cells = new Map<string, CounterCell & Sample>();

  constructor(
    readonly name: string,
    readonly help: string,
    readonly labelNames: readonly string[],
  ) {}

  cell(...labelValues: string[]): CounterCell {
    const key = JSON.stringify(labelValues);
    let cell = this.#cells.get(key);
    if (cell === undefined) {
      cell = { value: 0, labels: labelsOf(this.labelNames, labelValues) };
      this.#cells.set(key, cell);
    }
    return cell;
  }

  remove(...labelValues: string[]): void {
    this.#cells.delete(JSON.stringify(labelValues));
  }

  forgetTenant(tenant: string): void {
    for (const [key, { labels }] of this.#cells) if (labels['tenant'] === tenant) this.#cells.delete(key);
  }

  samples(): Sample[] {
    return [...this.#cells.values()];
  }
}

class Buckets implements Family, Histogram {
  readonly type = 'histogram';
  readonly #buckets: { readonly bound: number; count: number }[];
  #sum = 0;

  constructor(
    readonly name: string,
    readonly help: string,
    bounds: readonly number[],
  ) {
    this.#buckets = [...bounds, Infinity].map((bound) => ({ bound, count: 0 }));
  }

  observe(value: number): void {
    for (const bucket of this.#buckets) {
      if (value <= bucket.bound) {
        bucket.count += 1;
        this.#sum += value;
        return;
      }
    }
  }

  samples(): Sample[] {
    const samples: Sample[] = [];
    let total = 0;
    for (const { bound, count } of this.#buckets) {
      total += count;
      const le = bound === Infinity ? '+Inf' : String(bound);
      samples.push({ metricName: `${this.name}_bucket`, labels: { le }, value: total });
    }
    samples.push({ metricName: `${this.name}_sum`, labels: {}, value: this.#sum });
    samples.push({ metricName: `${this.name}_count`, labels: {}, value: total });
    return samples;
  }
}

function labelsOf(names: readonly string[], values: readonly string[]): Record<string, string> {
  assert(names.length === values.length, `expected values for the labels ${names.join()}`);
  return Object.fromEntries(names.map((name, index) => [name, values[index] ?? '']));
}
