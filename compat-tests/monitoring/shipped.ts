// The rules and the dashboard in config/, and the cases that test the rules.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'yaml';
import { PROJECT_DIR } from '../../scripts/tools/folder.js';

export const RULES_FILE = join(PROJECT_DIR, 'config/alerts.yaml');
export const CASES_FILE = join(PROJECT_DIR, 'compat-tests/monitoring/alert-cases.yaml');

interface Rule {
  alert: string;
  expr: string;
  labels: { severity: string };
  annotations: { summary: string; runbook: string };
}

interface Case {
  name: string;
  input_series: { series: string }[];
  promql_expr_test: { expr: string; exp_samples: unknown[] }[];
}

interface Dashboard {
  templating: { list: { name: string; type: string; query: string; allValue?: string }[] };
  panels: { title: string; targets?: { expr: string; legendFormat?: string }[] }[];
}

export const RULES_TEXT = readFileSync(RULES_FILE, 'utf8');
export const RULES = (parse(RULES_TEXT) as { groups: { rules: Rule[] }[] }).groups.flatMap(({ rules }) => rules);
export const CASES = (parse(readFileSync(CASES_FILE, 'utf8')) as { tests: Case[] }).tests;
export const DASHBOARD = JSON.parse(readFileSync(join(PROJECT_DIR, 'config/dashboard.json'), 'utf8')) as Dashboard;
