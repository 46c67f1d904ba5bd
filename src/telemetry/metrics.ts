import { assert } from '../platform/assert.js';
import {
  type Family,
  joinFamilies,
  type Labels,
  labelsOf,
  type RenderedFamily,
  renderFamilies,
  type Sample,
} from './exposition.js';
import { measureProcess } from './process-metrics.js';
import { Table } from './table.js';

export const LATENCY_BUCKETS_SECONDS = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10];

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
  readonly #tables: Pick<Table<never>, 'load'>[] = [];
  readonly #names = new Set<string>();
  readonly #omissions = new Map<string, CounterCell>();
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

  /** For series of each partition or group. `rows` runs at each scrape, and must keep to a limit. */
  table<Row>(
    labelNames: readonly string[],
    rows: () => readonly Row[] | Promise<readonly Row[]>,
    labelValuesOf: (row: Row) => readonly string[],
  ): Table<Row> {
    const table = new Table(labelNames, rows, labelValuesOf, (name) => this.#claim(name));
    this.#tables.push(table);
    return table;
  }

  /** Where a table says how many things its limit has left out. */
  omissions(kind: string): CounterCell {
    if (this.#omissions.size === 0) {
      const help = 'Things of this `kind` that have no series, because a limit was reached.';
      this.gauge('quorate_metrics_omitted', help, ['kind'], (emit) => {
        for (const [name, { value }] of this.#omissions) emit(value, name);
      });
    }
    return this.#omissions.set(kind, { value: 0 }).get(kind)!;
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

  /** The body of a scrape. No step of making it takes a long turn of the event loop. */
  async expose(): Promise<Buffer[]> {
    return joinFamilies(await this.snapshot());
  }

  async render(): Promise<string> {
    return (await this.expose()).join('');
  }

  async snapshot(commonLabels?: Labels): Promise<RenderedFamily[]> {
    const tables = await Promise.all(this.#tables.map((table) => table.load()));
    return renderFamilies([...(await measureProcess()), ...this.#families.values(), ...tables.flat()], commonLabels);
  }

  #add<T extends Family>(family: T): T {
    this.#claim(family.name);
    this.#families.set(family.name, family);
    return family;
  }

  #claim(name: string): void {
    assert(/^quorate_\w+$/.test(name), `metric ${name} is not named quorate_*`);
    assert(!this.#names.has(name), `metric ${name} is defined twice`);
    this.#names.add(name);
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
