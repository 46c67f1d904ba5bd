import { register } from 'prom-client';
import { expect, test } from 'vitest';
import { joinFamilies } from './exposition.js';
import { Metrics } from './metrics.js';

async function ownSamples(metrics: Metrics): Promise<string[]> {
  return (await metrics.render()).split('\n').filter((line) => line.startsWith('quorate_'));
}

test('a counter has one cell for each set of label values, until it is removed', async () => {
  const metrics = new Metrics();
  const refused = metrics.counter('quorate_refused_total', 'Refusals.', ['topic']);
  refused.cell('a').value += 2;
  refused.cell('b').value += 1;
  metrics.counter('quorate_refused_total', 'Refusals.', ['topic']).cell('a').value += 3;
  refused.remove('b');
  expect(await metrics.render()).toContain(
    '# HELP quorate_refused_total Refusals.\n# TYPE quorate_refused_total counter\nquorate_refused_total{topic="a"} 5\n',
  );
  expect(await ownSamples(metrics)).toHaveLength(1);
});

test('label values stay text, and never merge two series', async () => {
  const metrics = new Metrics();
  const counter = metrics.counter('quorate_x_total', 'X.', ['a', 'b']);
  counter.cell('1,b:2', '3').value = 1;
  counter.cell('1', '2,b:3').value = 2;
  counter.cell('"} 9\n\\', '').value = 3;
  expect(await ownSamples(metrics)).toEqual([
    'quorate_x_total{a="1,b:2",b="3"} 1',
    'quorate_x_total{a="1",b="2,b:3"} 2',
    'quorate_x_total{a="\\"} 9\\n\\\\",b=""} 3',
  ]);
});

test('a gauge is read at each scrape', async () => {
  const metrics = new Metrics();
  let reads = 0;
  metrics.gauge('quorate_reads', 'Reads.', ['zone'], (emit) => emit(++reads, 'a'));
  expect(await ownSamples(metrics)).toEqual(['quorate_reads{zone="a"} 1']);
  expect(await ownSamples(metrics)).toEqual(['quorate_reads{zone="a"} 2']);
});

test("a histogram's buckets are cumulative and include their bounds", async () => {
  const metrics = new Metrics();
  const histogram = metrics.histogram('quorate_wait_seconds', 'Waits.', [1, 5]);
  for (const value of [0.5, 1, 3, 9]) histogram.observe(value);
  expect(await ownSamples(metrics)).toEqual([
    'quorate_wait_seconds_bucket{le="1"} 2',
    'quorate_wait_seconds_bucket{le="5"} 3',
    'quorate_wait_seconds_bucket{le="+Inf"} 4',
    'quorate_wait_seconds_sum 13.5',
    'quorate_wait_seconds_count 4',
  ]);
});

test('brokers in one process share nothing, and each reports the process', async () => {
  const [first, second] = [new Metrics(), new Metrics()];
  first.counter('quorate_x_total', 'X.', []).cell().value = 1;
  second.counter('quorate_x_total', 'X.', []).cell().value = 2;
  expect(await ownSamples(first)).toEqual(['quorate_x_total 1']);
  expect(await second.render()).toMatch(
    /^process_resident_memory_bytes [1-9].*^nodejs_eventloop_lag_seconds \d.*^quorate_x_total 2$/ms,
  );
  expect(register.getMetricsAsArray()).toEqual([]);
});

test('a table has series for its present rows only, and the event loop turns while it is rendered', async () => {
  const metrics = new Metrics();
  let rows = Array.from({ length: 1000 }, (_, index) => index);
  let hasTurned = false;
  const table = metrics.table(
    ['row'],
    () => rows,
    (row) => [String(row)],
  );
  table.gauge('quorate_size', 'Size.', (row) => {
    if (row === 999) expect(hasTurned).toBe(true);
    if (row !== 1) return row;
    setImmediate(() => (hasTurned = true));
    // Longer than any slice.
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    return null;
  });
  expect(await ownSamples(metrics)).toEqual(
    rows.filter((row) => row !== 1).map((row) => `quorate_size{row="${row}"} ${row}`),
  );
  rows = [Infinity];
  expect(await ownSamples(metrics)).toEqual(['quorate_size{row="Infinity"} +Inf']);
});

test("cores' families are merged under one heading", async () => {
  const snapshots = ['0', '1'].map((core) => {
    const metrics = new Metrics();
    metrics.counter('quorate_x_total', 'X.', ['a']).cell('b').value = 1;
    return metrics.snapshot({ core });
  });
  expect(joinFamilies((await Promise.all(snapshots)).flat()).join('')).toMatch(
    /\n# TYPE quorate_x_total counter\nquorate_x_total{a="b",core="0"} 1\nquorate_x_total{a="b",core="1"} 1\n$/,
  );
});
