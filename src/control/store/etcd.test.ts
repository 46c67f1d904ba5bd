import { execFile } from 'node:child_process';
import { rm } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Etcd3 } from 'etcd3';
import { describe, expect, it, onTestFinished, vi } from 'vitest';
import {
  type EtcdOptions,
  freePort,
  LOOPBACK,
  makeScratchDir,
  removeDir,
  startEtcd,
  waitFor,
} from '../../../scripts/cluster/index.js';
import { silentLogger } from '../../telemetry/logger.js';
import { EtcdStore } from './etcd.js';
import { StoreClosedError, StoreUnavailableError } from './store.js';
import { put, Recorder } from './testing/recorder.js';

const eventually = <Value>(attempt: () => Value | Promise<Value>) =>
  vi.waitFor(attempt, { timeout: 30_000, interval: 20 });

async function etcdForTest(options?: EtcdOptions) {
  const etcd = await startEtcd(options);
  onTestFinished(() => etcd.stop());
  return etcd;
}

async function open(endpoints: string[], prefix = '/q/') {
  const store = new EtcdStore({ endpoints, prefix, logger: silentLogger });
  onTestFinished(() => store.close());
  const seen = Recorder.watching(store);
  await eventually(() => store.sync());
  return { store, seen };
}

function plainClient(hosts: string[]): Etcd3 {
  const client = new Etcd3({ hosts, grpcOptions: { 'grpc.enable_http_proxy': 0 } });
  onTestFinished(() => client.close());
  return client;
}

/** A relay in front of one member, so that a test can choose which member is used and cut one client off. */
async function relayTo(endpoint: string) {
  const links: Socket[][] = [];
  const relay = { endpoint: '', target: endpoint as string | undefined, links, cut };
  function cut(): void {
    relay.target = undefined;
    for (const socket of links.splice(0).flat()) socket.destroy();
  }
  const server = createServer((client) => {
    if (relay.target === undefined) return void client.destroy();
    const pair = [client, connect(Number(new URL(relay.target).port), LOOPBACK)] as const;
    links.push([...pair]);
    client.pipe(pair[1]).pipe(client);
    const drop = (): void => pair.forEach((end) => end.destroy());
    for (const socket of pair) socket.setNoDelay().on('error', drop).on('close', drop);
  });
  await new Promise<void>((resolve) => server.listen(0, LOOPBACK, resolve));
  onTestFinished(() => {
    cut();
    server.close();
  });
  relay.endpoint = `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
  return relay;
}

describe('EtcdStore with one member', () => {
  it("syncs while other users' keys move the revision, and never shows them", async () => {
    const { endpoints } = await etcdForTest();
    const [reader, writer, neighbour] = [await open(endpoints), await open(endpoints), await open(endpoints, '/q0/')];
    for (let round = 0; round < 30; round++) {
      await put(writer.store, 'ours', String(round));
      await put(neighbour.store, 'theirs', '');
      await reader.store.sync();
      expect(reader.seen.values).toEqual({ ours: String(round) });
    }
    expect(reader.seen.resetRevisions).toHaveLength(1);
  });

  it.each(['stopped', 'frozen'])('fails calls while etcd is %s, and resumes its watch afterwards', async (fault) => {
    const etcd = await etcdForTest();
    const { store, seen } = await open(etcd.endpoints);
    await put(store, 'before', '');
    if (fault === 'stopped') await etcd.kill();
    else etcd.freeze();
    await Promise.all(
      [store.sync(), put(store, 'during', '')].map((call) =>
        expect(call).rejects.toBeInstanceOf(StoreUnavailableError),
      ),
    );

    if (fault === 'stopped') await etcd.restart();
    else etcd.thaw();
    await put((await open(etcd.endpoints)).store, 'after', '');
    await eventually(() => expect(seen.values).toMatchObject({ before: '', after: '' }));
    expect(seen.resetRevisions).toHaveLength(1);
  });

  it('catches up on more than 4 MB of missed changes without a reset', async () => {
    const { endpoints } = await etcdForTest();
    const relay = await relayTo(endpoints[0]!);
    const [reader, writer] = [await open([relay.endpoint]), await open(endpoints)];
    relay.cut();
    for (let at = 0; at < 6; at++) await put(writer.store, `k${at}`, 'v'.repeat(1_000_000));
    relay.target = endpoints[0];
    await eventually(() => reader.store.sync());
    expect(reader.seen.deliveries.flat().map(({ key }) => key)).toEqual(['k0', 'k1', 'k2', 'k3', 'k4', 'k5']);
  });

  it.each([0, 3])('misses no deletion when etcd is compacted %i revisions after it', async (laterCount) => {
    const { endpoints } = await etcdForTest();
    const relay = await relayTo(endpoints[0]!);
    const [reader, writer] = [await open([relay.endpoint]), await open(endpoints)];
    await put(writer.store, 'doomed', '');
    await reader.store.sync();
    relay.cut();
    let revision = await writer.store.transact({ expect: [], apply: [{ delete: 'doomed' }, { put: 'k', value: '' }] });
    for (let at = 0; at < laterCount; at++) revision = await put(writer.store, 'k', '');
    await plainClient(endpoints).kv.compact({ revision, physical: true });
    relay.target = endpoints[0];
    await eventually(() => reader.store.sync());
    expect(reader.seen.values).toEqual({ k: '' });
    expect(reader.seen.resetRevisions.at(-1)).toBe(revision);
  });

  it('notices a watch that has gone silent while reads still work', async () => {
    const { endpoints } = await etcdForTest();
    const relay = await relayTo(endpoints[0]!);
    const { store, seen } = await open([relay.endpoint]);
    await put(store, 'a', '');
    await store.sync();
    expect(relay.links).toHaveLength(2);
    relay.links[1]?.[1]?.unpipe();
    await put(store, 'b', '');
    await eventually(() => expect(seen.values).toEqual({ a: '', b: '' }));
  });

  it('resets to the lower revision when etcd comes back without its data', async () => {
    const directory = await makeScratchDir('etcd');
    onTestFinished(() => removeDir(directory));
    const etcd = await etcdForTest({ directory });
    const { store, seen } = await open(etcd.endpoints);
    await put(store, 'a', '');
    await store.sync();
    await etcd.kill();
    await rm(join(directory, 'etcd-0'), { recursive: true });
    await etcd.restart();
    await eventually(() => expect(seen.resetRevisions).toEqual([1, 0]));
    expect(seen.values).toEqual({});
  });

  it('resets to a lower revision when a different, busier cluster takes the address', async () => {
    const [ours, other] = await Promise.all([etcdForTest(), etcdForTest()]);
    const neighbour = await open(other.endpoints, '/other/');
    for (let at = 0; at < 10; at++) await put(neighbour.store, 'k', '');
    const relay = await relayTo(ours.endpoints[0]!);
    const { store, seen } = await open([relay.endpoint]);
    await put(store, 'a', '');
    await store.sync();
    relay.cut();
    relay.target = other.endpoints[0];
    await eventually(() => expect(seen.resetRevisions).toEqual([1, 0]));
  });

  it('ignores proxy variables', async () => {
    const { endpoints } = await etcdForTest();
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv('grpc_proxy', `http://${LOOPBACK}:${await freePort()}`).stubEnv('no_grpc_proxy', 'nothing.invalid');
    expect(await put((await open(endpoints)).store, 'a', '')).toBe(2);
  });

  it('fails waiting calls when it is closed', async () => {
    const store = new EtcdStore({
      endpoints: [`http://${LOOPBACK}:${await freePort()}`],
      prefix: '/q/',
      logger: silentLogger,
    });
    Recorder.watching(store);
    await Promise.all([expect(store.sync()).rejects.toBeInstanceOf(StoreClosedError), store.close()]);
  });

  it.each(['healthy', 'frozen while in use', 'frozen from the start'])(
    'lets the process exit after closing, with etcd %s',
    async (state) => {
      const etcd = await etcdForTest();
      if (state === 'frozen from the start') etcd.freeze();
      const script = `
      import { EtcdStore } from ${JSON.stringify(new URL('etcd.ts', import.meta.url).href)};
      const store = new EtcdStore({ endpoints: ${JSON.stringify(etcd.endpoints)}, prefix: '/q/', logger: { warn() {}, info() {} } });
      store.watch({ reset() {}, change() {} });
      await store.sync().catch(() => {});
      if (${state === 'frozen while in use'}) {
        process.kill(${etcd.members[0]?.pid}, 'SIGSTOP');
        await new Promise((resolve) => setTimeout(resolve, 2000));
      }
      await store.close();
      process.on('exit', () => console.log('exited by itself'));`;
      const args = ['--import', 'tsx', '--input-type=module', '--eval', script];
      const { stdout } = await promisify(execFile)(process.execPath, args, { timeout: 30_000 });
      expect(stdout).toBe('exited by itself\n');
    },
  );
});

describe('EtcdStore with three members', () => {
  it('moves on, without a gap in its watch, whenever its member dies or freezes', async () => {
    const etcd = await etcdForTest({ members: 3 });
    const relays = await Promise.all(etcd.endpoints.map(relayTo));
    const { store, seen } = await open(relays.map((relay) => relay.endpoint));
    const revisions: number[] = [];
    for (const fault of ['freeze', 'kill', 'freeze', 'kill'] as const) {
      // Only the member in use has a second connection, for the watch.
      const member = await waitFor('a member to be in use', async () => {
        await store.sync();
        return etcd.members[relays.findIndex(({ links }) => links.filter(([end]) => !end?.destroyed).length > 1)];
      });
      await member[fault]();
      revisions.push((await eventually(() => put(store, fault, ''))) ?? 0);
      await member.restart();
    }
    await eventually(() => store.sync());
    expect(seen.deliveries.flat().map(({ revision }) => revision)).toEqual(expect.arrayContaining(revisions));
    expect(seen.resetRevisions).toHaveLength(1);
  });

  it('fails to sync on a member that has lost its quorum, and moves to those that have one', async () => {
    const etcd = await etcdForTest({ members: 3 });
    const [first, ...others] = etcd.members;
    const relays = await Promise.all(etcd.endpoints.map(relayTo));
    for (const relay of relays.slice(1)) relay.cut();
    const { store, seen } = await open(relays.map((relay) => relay.endpoint));
    await Promise.all(others.map((member) => member.kill()));
    await expect(store.sync()).rejects.toBeInstanceOf(StoreUnavailableError);

    first?.freeze();
    await Promise.all(others.map((member) => member.restart()));
    for (const [at, relay] of relays.entries()) relay.target = etcd.endpoints[at];
    await eventually(() => put(store, 'a', ''));
    await eventually(() => expect(seen.values).toEqual({ a: '' }));
  });
});
