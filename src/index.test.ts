import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readdir, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { SettingError, startBroker, type BrokerOptions } from './index.js';

async function start(options?: BrokerOptions) {
  const broker = await startBroker(options);
  onTestFinished(() => broker.stop());
  return broker;
}

test('brokers share a process, ignore its environment and clean up after themselves', async () => {
  vi.stubEnv('QUORATE_NUM_PARTITIONS', 'not a number');
  onTestFinished(() => void vi.unstubAllEnvs());
  const [first, second] = await Promise.all([start(), start()]);
  expect(first.bootstrapServers).not.toEqual(second.bootstrapServers);

  await first.stop();
  expect(existsSync(first.dataDir)).toBe(false);
  expect((await fetch(`${second.httpUrl}/readyz`)).status).toBe(200);
});

test('a given directory is locked while in use and kept afterwards', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'embedded-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  const first = await start({ dataDir });
  await expect(start({ dataDir })).rejects.toThrow('is in use by another broker');
  await first.stop();
  expect(await start({ dataDir })).toMatchObject({ clusterId: first.clusterId, adminToken: first.adminToken });
});

test("another program's directory is refused and left as it is", async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'foreign-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  await writeFile(join(dataDir, 'meta.properties'), '');
  await expect(start({ dataDir })).rejects.toThrow('not a Quorate data directory, and holds "meta.properties"');
  expect(await readdir(dataDir)).toEqual(['meta.properties']);
});

test('a first start may follow `npm run cluster`, whose folder is in the same directory', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'shared-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  await mkdir(join(dataDir, 'cluster/node-0'), { recursive: true });
  await mkdir(join(dataDir, 'cluster-0'));
  await expect(start({ dataDir })).rejects.toThrow('holds "cluster-0";');
  await rm(join(dataDir, 'cluster-0'), { recursive: true });
  await (await start({ dataDir })).stop();
  expect(await readdir(join(dataDir, 'cluster'))).toEqual(['node-0']);
});

test('a bad setting is refused', async () => {
  await expect(start({ settings: { 'num.partitions': 0 } })).rejects.toThrow(SettingError);
  await expect(start({ datadir: 'x' } as BrokerOptions)).rejects.toThrow('no option "datadir"');
});

test('a process ends by itself after a failed start and a stop, having handled no signals', () => {
  const script = `
    import { startBroker } from ${JSON.stringify(new URL('index.ts', import.meta.url).href)};
    const broker = await startBroker();
    const port = Number(broker.bootstrapServers[0].split(':')[1]);
    const busyPort = await startBroker({ port }).then(() => 'started', () => 'refused');
    await (await fetch(broker.httpUrl + '/metrics')).text();
    console.log(busyPort, process.listenerCount('SIGTERM') + process.listenerCount('SIGINT'));
    await broker.stop();`;
  const args = ['--import', 'tsx', '--input-type=module', '-e', script];
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8', timeout: 45_000 });
  expect({ status, stdout }, stderr).toEqual({ status: 0, stdout: 'refused 0\n' });
});
