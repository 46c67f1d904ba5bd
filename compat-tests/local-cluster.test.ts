import { expect, onTestFinished, test } from 'vitest';
import { Child, freePort, LOOPBACK, makeScratchDir, removeDir } from '../scripts/cluster/index.js';
import { kcat } from './support/clients/kcat.js';
import { range } from './support/values.js';

test('one command starts three zones and etcd, and a second run finds the data of the first', async () => {
  const dataDir = await makeScratchDir('local-cluster');
  onTestFinished(() => removeDir(dataDir));
  // It takes a block of ports, so it is put below those that freePort hands out one at a time.
  const port = 10_000 + ((await freePort()) % 9000);
  const addresses = range(3).map((nodeId) => `${LOOPBACK}:${port + nodeId}`);
  async function start() {
    const flags = ['--data-dir', dataDir, '--port', String(port)];
    const child = new Child([process.execPath, '--import', 'tsx', 'scripts/cluster/main.ts', ...flags]);
    onTestFinished(() => child.signal('SIGKILL'));
    await child.waitUntil('the cluster', () => child.lines.includes(`bootstrap.servers=${addresses.join(',')}`));
    return child;
  }

  const firstRun = await start();
  await kcat(addresses, ['-P', '-t', 'kept'], 'hello\n');
  expect(await firstRun.end('SIGTERM')).toEqual({ code: 0, signal: null });

  const secondRun = await start();
  expect(secondRun.lines).toContain(
    `npx quorate cluster status --url http://${LOOPBACK}:${port + 552} --data-dir ${dataDir}/node-0`,
  );
  expect(String(await kcat(addresses, ['-C', '-t', 'kept', '-e', '-q']))).toBe('hello\n');
  expect(await secondRun.end('SIGTERM')).toEqual({ code: 0, signal: null });
});
