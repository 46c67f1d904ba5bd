import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCommand } from '../../scripts/tools/command.js';
import { PROJECT_DIR } from '../../scripts/tools/folder.js';
import { ensurePrometheus } from '../../scripts/tools/index.js';
import { CASES, CASES_FILE, RULES, RULES_FILE } from './shipped.js';

test('promtool accepts the rules, and each behaves as its case says', async () => {
  const promtool = await ensurePrometheus('promtool');
  expect(await runCommand(promtool, ['check', 'rules', RULES_FILE])).toContain(`${RULES.length} rules found`);
  expect(await runCommand(promtool, ['test', 'rules', CASES_FILE])).toContain('SUCCESS');
});

test('every alert has a case in which it fires, and one in which it stays quiet', () => {
  const checks = CASES.flatMap((each) => each.promql_expr_test);
  for (const { alert } of RULES) {
    const own = checks.filter(({ expr }) => expr.includes(`alertname="${alert}",alertstate="firing"`));
    expect(new Set(own.map(({ exp_samples }) => exp_samples.length > 0)), alert).toEqual(new Set([true, false]));
  }
});

test('docs/alerts.md says what to do for every alert, and for no other', async () => {
  const page = await readFile(join(PROJECT_DIR, 'docs/alerts.md'), 'utf8');
  const explained = Array.from(page.matchAll(/^### (\w+)\n\n[^#\n]/gm), ([, name]) => name!);
  expect(explained.sort()).toEqual(RULES.map(({ alert }) => alert).sort());
  for (const { alert, labels, annotations } of RULES) {
    expect(['critical', 'warning', 'info'], alert).toContain(labels.severity);
    expect(annotations.runbook).toBe(`docs/alerts.md#${alert.toLowerCase()}`);
  }
});
