import { appendFile, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Child, freePort, LOOPBACK } from '../../../scripts/cluster/index.js';
import { writeProperties } from '../../../scripts/cluster/kafka.js';
import { ensureConnect } from '../../../scripts/tools/kafka.js';
import { QUICK_GROUPS, useDeployment } from '../../support/deployment.js';
import { range } from '../../support/values.js';
import { spawnJava } from '../java.js';
import { supervised, testDir } from './process.js';

const deployment = useDeployment(3, { settings: QUICK_GROUPS });

interface Worker {
  child: Child;
  /** Calls the REST API. With a body it is a PUT. */
  call: (path: string, body?: object) => Promise<unknown>;
}

async function startWorker(directory: string, overrides: Record<string, string> = {}): Promise<Worker> {
  const url = `http://${LOOPBACK}:${await freePort()}`;
  const file = join(directory, 'worker.properties');
  await writeProperties(file, {
    'bootstrap.servers': deployment.addresses.join(),
    listeners: url,
    'group.id': 'workers',
    'config.storage.topic': 'connect-configs',
    'offset.storage.topic': 'connect-offsets',
    'status.storage.topic': 'connect-status',
    'key.converter': 'org.apache.kafka.connect.storage.StringConverter',
    'value.converter': 'org.apache.kafka.connect.storage.StringConverter',
    'offset.flush.interval.ms': 500,
    'consumer.isolation.level': 'read_committed',
    // The default scans every class of every jar.
    'plugin.discovery': 'service_load',
    // On a busy machine a worker that misses its heartbeats would wait five minutes for its former self.
    'scheduled.rebalance.max.delay.ms': 0,
    ...overrides,
  });
  const words = ['-Dlog4j2.level=WARN', 'org.apache.kafka.connect.cli.ConnectDistributed', file];
  const child = supervised(await spawnJava(words, { classPath: await ensureConnect() }));
  const call = async (path: string, body?: object): Promise<unknown> => {
    const put = { method: 'PUT', headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const response = await fetch(url + path, body === undefined ? {} : put);
    if (!response.ok) throw new Error(`${path}: ${response.status} ${await response.text()}`);
    return response.json();
  };
  // In two steps, because each takes much of a wait's time on a busy machine.
  await child.waitUntil('the REST port', () => fetch(url).then(() => true));
  await child.waitUntil('a healthy worker', () => call('/health').then(() => true));
  return { child, call };
}

test('a distributed Connect worker copies a file through a topic, and keeps its configs and offsets over a restart', async () => {
  const directory = await testDir('connect');
  const [input, output] = [join(directory, 'input.txt'), join(directory, 'output.txt')];
  const connectors = {
    source: { name: 'source', 'connector.class': 'FileStreamSource', file: input, topic: 'copied' },
    sink: { name: 'sink', 'connector.class': 'FileStreamSink', file: output, topics: 'copied' },
  };
  const linesFrom = (start: number) =>
    range(500)
      .map((index) => `line ${start + index}\n`)
      .join('');
  const expectCopied = async ({ child, call }: Worker) => {
    const text = await readFile(input, 'utf8');
    await child.waitUntil('the copy', async () => (await readFile(output, 'utf8')).length >= text.length);
    const { endOffset } = await deployment.probe.leader({ topic: 'copied', partition: 0 });
    const offsetOf = async (name: string) =>
      ((await call(`/connectors/${name}/offsets`)) as { offsets: { offset: Record<string, number> }[] }).offsets[0]
        ?.offset;
    await child.waitUntil('the offset of the source', async () => (await offsetOf('source'))?.position === text.length);
    // The sink need not commit past a transaction's marker.
    await child.waitUntil(
      'the offset of the sink',
      async () => ((await offsetOf('sink'))?.kafka_offset ?? 0) >= endOffset - 1,
    );
    expect(await readFile(output, 'utf8')).toBe(text);
    for (const [name, config] of Object.entries(connectors)) {
      expect(await call(`/connectors/${name}/config`)).toEqual(config);
      await expect
        .poll(() => call(`/connectors/${name}/status`), { timeout: 60_000 })
        .toMatchObject({ tasks: [{ state: 'RUNNING' }] });
    }
  };

  await writeFile(input, linesFrom(0));
  const original = await startWorker(directory);
  expect(await original.call('/')).toMatchObject({ kafka_cluster_id: (await deployment.probe.metadata()).clusterId });
  for (const [name, config] of Object.entries(connectors)) {
    // The API refuses while the worker rebalances.
    await original.child.waitUntil(`the ${name} to be accepted`, () =>
      original.call(`/connectors/${name}/config`, config).then(() => true),
    );
  }
  await expectCopied(original);
  await original.child.end('SIGTERM');

  // The successor has nothing but the topics to go by. It also fences and writes with transactions.
  await appendFile(input, linesFrom(500));
  await expectCopied(await startWorker(directory, { 'exactly.once.source.support': 'enabled' }));
}, 360_000);
