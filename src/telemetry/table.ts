import { systemClock } from '../platform/clock.js';
import { Slices } from '../platform/slices.js';
import { type Family, labelsOf } from './exposition.js';

/** Null or undefined leaves the row's series out. */
export type Column<Row> = (row: Row) => number | null | undefined;

/** Metrics of things that come and go, such as partitions. Rows are asked for at each scrape, so no series outlives its thing. */
export class Table<Row> {
  private readonly columns: (Omit<Family, 'samples'> & { readonly read: Column<Row> })[] = [];

  constructor(
    private readonly labelNames: readonly string[],
    private readonly rows: () => readonly Row[] | Promise<readonly Row[]>,
    private readonly labelValuesOf: (row: Row) => readonly string[],
    private readonly claimName: (name: string) => void,
  ) {}

  gauge(name: string, help: string, read: Column<Row>): void {
    this.claimName(name);
    this.columns.push({ name, help, type: 'gauge', read });
  }

  counter(name: string, help: string, read: Column<Row>): void {
    this.claimName(name);
    this.columns.push({ name, help, type: 'counter', read });
  }

  async load(): Promise<Family[]> {
    const rows = await this.rows();
    const slices = new Slices(systemClock);
    await slices.next();
    const labels = await slices.map(rows, (row) => labelsOf(this.labelNames, this.labelValuesOf(row)));
    return this.columns.map(({ read, ...heading }) => ({
      ...heading,
      *samples() {
        for (const [at, row] of rows.entries()) {
          const value = read(row);
          if (typeof value === 'number') yield { value, labels: labels[at]! };
        }
      },
    }));
  }
}
