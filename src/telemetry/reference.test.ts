import { readFile } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { definitionsIn, type MetricDefinition, metricDefinitions } from './testing/definitions.js';

const PAGE = fileURLToPath(new URL('../../docs/metrics.md', import.meta.url));

/** A metric goes into the first section that matches what follows `quorate_`. */
const SECTIONS: [heading: string, pattern: RegExp][] = [
  ['Produce and fetch', /^(produce|fetch|duplicate|refusals|unknown_outcomes|already_expired)/],
  [
    'Partitions and replication',
    /^(partition_|hot_|follower|leader|replicas|elections|balancer|.*_partitions$)(?<!(group|retry|mirror)_.*)/,
  ],
  ['Groups', /^group_/],
  ['Retries and dead letters', /^(retr|dead_letter)/],
  ['Transactions', /^transaction/],
  ['Quotas', /^(quota|tenant)_/],
  ['Scheduling', /^scheduler_/],
  ['Connections and logins', /connections|logins|reauthentications|^(certificate|key|http)_/],
  ['Storage and compaction', /^(disk|compaction)_|segments/],
  ['Objects', /^(object|tier|payload|upload|remote)/],
  ['Mirrors', /^mirror_/],
  ['Canary', /^canary_/],
  ['The node', /./],
];

function reference(definitions: readonly MetricDefinition[]): string {
  const sectionOf = ({ name }: MetricDefinition) =>
    SECTIONS.find(([, each]) => each.test(name.slice('quorate_'.length)));
  const sections = SECTIONS.flatMap((section) => {
    const rows = definitions
      .filter((definition) => sectionOf(definition) === section)
      .map(({ name, type, labelNames, help }) => {
        const labels = labelNames.map((label) => `\`${label}\``).join(', ');
        return `| \`${name}\` | ${type} | ${labels} | ${help.replaceAll('|', '\\|')} |\n`;
      });
    const heading = `## ${section[0]}\n\n| Metric | Type | Labels | Meaning |\n| --- | --- | --- | --- |\n`;
    return rows.length === 0 ? [] : heading + rows.join('');
  });
  return sections.join('\n');
}

test('the reference in docs/metrics.md matches the code', async () => {
  const [prose] = /^.*?<!-- The rest is generated.*?-->/s.exec(await readFile(PAGE, 'utf8')) ?? [];
  expect(prose).toBeDefined();
  await expect(`${prose}\n\n${reference(await metricDefinitions())}`).toMatchFileSnapshot(PAGE);
});

test('counters, and only they, end in _total, and units are base units', async () => {
  for (const { name, type } of await metricDefinitions()) {
    expect(name.endsWith('_total'), name).toBe(type === 'counter');
    expect(name).not.toMatch(/[A-Z]|_(ms|millis\w*|minutes|hours|[kmg]i?b|percent)(_|$)/);
  }
});

test('definitions are found through helpers, constants and tables, and one that cannot be read is an error', async () => {
  const source = `
    const LIMIT = 3;
    const labels = ['tenant'];
    const count = (name: string, help: string) => metrics.counter(name, help, [...labels, 'reason']);
    count('quorate_a_total', \`Up to \${LIMIT}.\`);
    const rows = metrics.table(['topic'], load, labelsOf);
    rows.gauge('quorate_b', 'B.', (row) => row.b);`;
  expect(await definitionsIn(source, 'x.ts')).toEqual([
    { name: 'quorate_a_total', type: 'counter', labelNames: ['tenant', 'reason'], help: 'Up to 3.' },
    { name: 'quorate_b', type: 'gauge', labelNames: ['topic'], help: 'B.' },
  ]);
  await expect(definitionsIn(`metrics.counter('quorate_c_total', help(), [])`, 'x.ts')).rejects.toThrow(
    'quorate_c_total',
  );
});
