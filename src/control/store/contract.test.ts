import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { type Etcd, makeScratchDir, removeDir, startEtcd } from '../../../scripts/cluster/index.js';
import { NodeDisk } from '../../platform/node-disk.js';
import { silentLogger } from '../../telemetry/logger.js';
import { EmbeddedStore } from './embedded.js';
import { EtcdStore } from './etcd.js';
import { type MetadataStore, StoreClosedError, TRANSACTION_BYTES_MAX, TRANSACTION_OPERATIONS_MAX } from './store.js';
import { MemoryServer } from './testing/memory-store.js';
import { put, Recorder } from './testing/recorder.js';

let etcd: Etcd;
let directory: string;
let server: MemoryServer;

beforeAll(async () => void (etcd = await startEtcd()));
afterAll(() => etcd.stop());
beforeEach(async () => {
  directory = await makeScratchDir('store');
  server = new MemoryServer();
});
afterEach(() => removeDir(directory));

const STORES: Record<string, () => Promise<MetadataStore>> = {
  embedded: () => EmbeddedStore.open(new NodeDisk(directory), (error) => expect.unreachable(error.message)),
  etcd: async () => new EtcdStore({ endpoints: etcd.endpoints, prefix: `${directory}/é/`, logger: silentLogger }),
  "the tests' in-memory": async () => server.connect(),
};

describe.each(Object.entries(STORES))('%s store', (_name, open) => {
  let store: MetadataStore;
  let seen: Recorder;

  async function start(): Promise<void> {
    store = await open();
    seen = Recorder.watching(store);
    await store.sync();
  }

  async function reopen(): Promise<void> {
    await store.close();
    await start();
  }

  beforeEach(start);
  afterEach(() => store.close());

  it('starts with one empty reset', () => {
    expect(seen.resetRevisions).toHaveLength(1);
    expect(seen.values).toEqual({});
  });

  it('delivers a transaction whole, in order, at the revision that it answered with', async () => {
    await put(store, 'old', '1');
    const revision = await store.transact({
      expect: [],
      apply: [{ put: 'z', value: 'ü\n"\0' }, { delete: 'old' }, { delete: 'absent' }, { put: 'a', value: '' }],
    });
    await store.sync();
    expect(seen.deliveries.at(-1)?.slice(-3)).toEqual([
      { key: 'z', value: 'ü\n"\0', revision },
      { key: 'old', value: undefined, revision },
      { key: 'a', value: '', revision },
    ]);
  });

  it('applies a transaction only if every expectation holds', async () => {
    const revision = (await put(store, 'a', '1')) ?? 0;
    const attempt = (a: number, b: number) =>
      store.transact({
        expect: [
          { key: 'a', revision: a },
          { key: 'b', revision: b },
        ],
        apply: [{ put: 'b', value: `${a},${b}` }],
      });
    expect(await attempt(0, 0)).toBeUndefined();
    expect(await attempt(revision + 1, 0)).toBeUndefined();
    expect(await attempt(revision, revision)).toBeUndefined();
    expect(await attempt(revision, 0)).toBeGreaterThan(revision);
    await store.sync();
    expect(seen.values).toEqual({ a: '1', b: `${revision},0` });
  });

  it('lets exactly one of many concurrent claims win', async () => {
    const claim = (_: unknown, at: number) =>
      store.transact({ expect: [{ key: 'k', revision: 0 }], apply: [{ put: 'k', value: String(at) }] });
    const revisions = await Promise.all(Array.from({ length: 50 }, claim));
    await store.sync();
    expect(revisions.filter(Boolean)).toHaveLength(1);
    expect(seen.values).toEqual({ k: String(revisions.findIndex(Boolean)) });
  });

  it('deletes a prefix and nothing beside it', async () => {
    for (const key of ['p/a/1', 'p/a/2/x', 'p/a', 'p/a0', 'p/ab/1']) await put(store, key, '');
    await store.transact({ expect: [], apply: [{ deletePrefix: 'p/a/' }] });
    await store.sync();
    expect(Object.keys(seen.values)).toEqual(['p/a', 'p/a0', 'p/ab/1']);
  });

  it('syncs after a transaction that changed nothing', async () => {
    expect(await store.transact({ expect: [], apply: [{ delete: 'absent' }] })).toBeGreaterThan(0);
    await store.sync();
    expect(seen.deliveries).toEqual([]);
  });

  it('shows each of many concurrent writers its own write after a sync', async () => {
    const writer = async (_: unknown, id: number) => {
      for (let round = 0; round < 20; round++) {
        await put(store, `w${id}`, String(round));
        await store.sync();
        expect(seen.entries.get(`w${id}`)?.value).toBe(String(round));
      }
    };
    await Promise.all(Array.from({ length: 10 }, writer));
    const revisions = seen.deliveries.flat().map((change) => change.revision);
    expect(revisions).toEqual([...new Set(revisions)].sort((a, b) => a - b));
    expect(revisions).toHaveLength(200);
  });

  it('takes the largest transactions, and has thousands of keys and many megabytes after reopening', async () => {
    for (let round = 0; round < 40; round++) {
      const keys = Array.from({ length: TRANSACTION_OPERATIONS_MAX }, (_, at) => `k/${round}/${at}`);
      const value = 'v'.repeat(round < 6 ? TRANSACTION_BYTES_MAX / keys.length : 1);
      await store.transact({
        expect: keys.map((key) => ({ key, revision: 0 })),
        apply: keys.map((key) => ({ put: key, value })),
      });
    }
    const last = (await store.transact({ expect: [], apply: [{ deletePrefix: 'k/39/' }] })) ?? 0;
    await store.sync();
    const before = seen.entries;
    expect(before.size).toBe(39 * TRANSACTION_OPERATIONS_MAX);

    await reopen();
    expect(seen.entries.size).toBe(before.size);
    for (const [key, entry] of before) expect(seen.entries.get(key)).toEqual(entry);
    expect(seen.resetRevisions).toEqual([last]);
    expect(await put(store, 'next', '')).toBeGreaterThan(last);
  });

  it.each([
    ['applies nothing', []],
    ['too many', Array.from({ length: TRANSACTION_OPERATIONS_MAX + 1 }, (_, at) => ({ delete: `k${at}` }))],
    ['too large', [{ put: 'a', value: 'v'.repeat(TRANSACTION_BYTES_MAX + 1) }]],
    ['twice', [{ put: 'a', value: '' }, { delete: 'a' }]],
    ['twice', [{ put: 'a/b', value: '' }, { deletePrefix: 'a/' }]],
    ['slash', [{ deletePrefix: 'a' }]],
  ])('rejects a transaction that breaks a rule: %s', async (message, apply) => {
    await expect(store.transact({ expect: [], apply })).rejects.toThrow(message);
  });

  it('refuses calls once it is closed', async () => {
    await store.close();
    await expect(put(store, 'a', '')).rejects.toBeInstanceOf(StoreClosedError);
    await expect(store.sync()).rejects.toBeInstanceOf(StoreClosedError);
  });
});
