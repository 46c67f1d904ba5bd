import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startEtcd } from '../../scripts/cluster/index.js';
import { PROJECT_DIR } from '../../scripts/tools/folder.js';
import { quorate, quorateAlone, quorateJson } from '../support/cli.js';
import { range } from '../support/values.js';
import { directoryFor, nodeOf } from './rig.js';

// Flags replace only the addresses and directories, which belong to the machine.
const example = (name: string): string => join(PROJECT_DIR, 'config', name);

test('config/three-zones.yaml starts a cluster', async () => {
  const etcd = await startEtcd();
  onTestFinished(() => etcd.stop());
  const nodes = await Promise.all(
    range(3).map((nodeId) => nodeOf(etcd, nodeId, { args: ['--config', example('three-zones.yaml')] })),
  );
  await Promise.all(nodes.map((node) => node.restart()));
  expect(await quorateJson(nodes[0]!, 'topic create orders')).toMatchObject({ partitions: 12, replicas: 3 });
});

test('config/single-node.yaml starts a node, and the same file leads commands to it', async () => {
  const file = join(await directoryFor('config'), 'quorate.yaml');
  const text = await readFile(example('single-node.yaml'), 'utf8');
  await writeFile(file, `${text}admin.token: from-the-file\n`);
  const node = await nodeOf(undefined, 0, { args: ['--config', file], settings: { 'log.level': 'warn' } });
  node.launch();
  await node.child.waitUntil('the node to be ready', async () => (await fetch(`${node.httpUrl}/readyz`)).ok);

  const asOnWindows = `\ufeff${text.replace('127.0.0.1:9644', new URL(node.httpUrl).host)}admin.token: from-the-file\n`;
  await writeFile(file, asOnWindows.replaceAll('\n', '\r\n'));
  const { stdout } = await quorateAlone(['topic', 'create', 'orders', '--config', file]);
  expect(stdout).toBe('Created topic orders with 3 partitions of 1 replica.\n');
  // The file must not set a limit that turns large payloads away.
  const env = { QUORATE_HTTP_LISTENER: new URL(node.httpUrl).host, QUORATE_ADMIN_TOKEN: 'from-the-file' };
  expect(await quorate(node, 'topic produce orders', { input: 'x'.repeat(3_000_000), env })).toMatchObject({
    status: 0,
  });
  expect(await quorateAlone('topic list', env)).toMatchObject({ status: 0, stdout: expect.stringContaining('orders') });
  expect(await quorateAlone(`topic list --url ${node.httpUrl}/v1/none`, env)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('does not know this command'),
  });
  // The level hides the node's other lines, but not the audit log.
  await node.waitForLog('topic created');
  expect(node.logs.filter((line) => line.includes('"level":"info"') && !line.includes('"audit":true'))).toEqual([]);
});
