import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { ensurePrometheus } from '../tools/index.js';
import { Child } from './child.js';
import type { BrokerNode } from './node.js';
import { freePort, LOOPBACK } from './ports.js';
import { makeScratchDir, removeDir } from './scratch.js';

export interface Series {
  labels: Record<string, string>;
  value: number;
}

export interface Prometheus {
  /** Gives the `data` of a call to /api/v1/. */
  call<Data>(route: string, parameters?: Record<string, string>): Promise<Data>;
  query(expression: string): Promise<Series[]>;
  stop(): Promise<void>;
}

/** Scrapes the nodes as the job `quorate`, and evaluates the rules, every second. */
export async function startPrometheus(nodes: readonly BrokerNode[], rules: string): Promise<Prometheus> {
  const command = await ensurePrometheus('prometheus');
  const directory = await makeScratchDir('prometheus');
  const address = `${LOOPBACK}:${await freePort()}`;
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: ['rules.yaml'],
    scrape_configs: [
      { job_name: 'quorate', static_configs: [{ targets: nodes.map(({ httpUrl }) => new URL(httpUrl).host) }] },
    ],
  };
  await writeFile(join(directory, 'rules.yaml'), rules);
  await writeFile(join(directory, 'prometheus.yaml'), stringify(config));
  const child = new Child([
    command,
    `--config.file=${join(directory, 'prometheus.yaml')}`,
    `--storage.tsdb.path=${join(directory, 'data')}`,
    `--web.listen-address=${address}`,
  ]);
  const prometheus: Prometheus = {
    async call<Data>(route: string, parameters: Record<string, string> = {}) {
      const response = await fetch(`http://${address}/api/v1/${route}?${String(new URLSearchParams(parameters))}`);
      if (!response.ok) throw new Error(`Prometheus answered ${response.status}: ${await response.text()}`);
      return ((await response.json()) as { data: Data }).data;
    },
    async query(query) {
      type Vector = { result: { metric: Series['labels']; value: [number, string] }[] };
      const { result } = await prometheus.call<Vector>('query', { query });
      return result.map(({ metric, value }) => ({
        labels: metric,
        value: Number(value[1].replace('Inf', 'Infinity')),
      }));
    },
    async stop() {
      await child.end('SIGKILL');
      await removeDir(directory);
    },
  };
  try {
    await child.waitUntil('Prometheus to be ready', async () => (await fetch(`http://${address}/-/ready`)).ok);
  } catch (error) {
    await prometheus.stop();
    throw error;
  }
  return prometheus;
}
