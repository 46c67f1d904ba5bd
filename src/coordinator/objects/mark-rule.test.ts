import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { DirectoryStore } from '../../objects/directory-store.js';
import { type Verdict, withMark } from '../../objects/marked-store.js';
import type { ObjectStoreError } from '../../objects/store.js';
import { systemRandom } from '../../platform/random.js';
import type { Decision } from '../state-machine.js';
import { agreeOnMark, DEFER_MS, judgeMark, MARK_OWNER, RENEW_MS } from './mark-rule.js';
import type { CatalogRecord, Fence } from './records.js';
import { Shelf } from './shelf.js';

const HOUR_MS = 3_600_000;

async function world(graceMs = HOUR_MS) {
  const root = await mkdtemp(join(tmpdir(), 'quorate-twins-'));
  onTestFinished(() => rm(root, { recursive: true, force: true }));
  const store = new DirectoryStore(root);
  const time = { nowMs: 0 };
  let processCount = 0;
  /** A process on a copy of a catalog. `check` gives the reason for which it may not change the store. */
  const start = (fence?: Fence) => {
    const shelf = Object.assign(new Shelf(MARK_OWNER), { fence });
    const issuer = { processId: ++processCount, graceMs };
    const commit = <Reply>({ records, reply }: Decision<CatalogRecord, Reply>) => {
      for (const { value } of records) shelf.fence = value as Fence;
      return Promise.resolve(reply);
    };
    const marked = withMark(store, {
      clusterId: 'cluster',
      agree: (proposal) => commit(agreeOnMark(shelf, proposal)),
      judge: (sighting) => commit(judgeMark(issuer, shelf, sighting, time.nowMs)),
      mayMark: true,
      clock: { monotonicMs: () => time.nowMs },
      random: systemRandom,
    });
    return {
      shelf,
      check: () =>
        marked.delete('any').then(
          () => 'holds',
          ({ reason }: ObjectStoreError) => reason,
        ),
    };
  };
  const original = start();
  await original.check();
  return { store, time, start, original, markKey: original.shelf.fence!.markKey! };
}

test('an original that runs keeps the store, though its copy starts at once and always asks first', async () => {
  const { time, start, original } = await world();
  const copy = start(original.shelf.fence);
  for (; time.nowMs <= DEFER_MS; time.nowMs += 15_000) {
    expect([await copy.check(), await original.check()]).toEqual([time.nowMs > RENEW_MS ? 'denied' : 'holds', 'holds']);
  }
});

test.each([0, HOUR_MS])('of twins that start together, one goes on (grace %d ms)', async (graceMs) => {
  const { time, start, original } = await world(graceMs);
  time.nowMs += graceMs;
  const twins = [start(original.shelf.fence), start(original.shelf.fence)];
  await Promise.all(twins.map(({ check }) => check()));
  time.nowMs += 10_000;
  expect((await Promise.all(twins.map(({ check }) => check()))).sort()).toEqual(['denied', 'holds']);
});

test('an old backup takes the store only once the mark is emptied, and the original then stops', async () => {
  const { store, time, start, original, markKey } = await world();
  const backup = start(original.shelf.fence);
  time.nowMs += RENEW_MS;
  expect([await original.check(), await backup.check()]).toEqual(['holds', 'denied']);
  await store.put(markKey, [], 0);
  time.nowMs += 10_000;
  expect([await backup.check(), await original.check()]).toEqual(['holds', 'denied']);
});

test('writes of the mark that fail, come late or are damaged lock nobody out', async () => {
  const { store, time, original, markKey } = await world();
  const first = await buffer(store.get(markKey));
  const put = vi.spyOn(store, 'put').mockRejectedValue({ reason: 'unavailable' });
  for (let count = 0; count < 100; count++) {
    time.nowMs += RENEW_MS;
    expect(await original.check()).toBe('unavailable');
  }
  put.mockRestore();
  expect(await original.check()).toBe('holds');
  for (const content of [first, Buffer.from(first.toString().replace('token ', 'token x'))]) {
    await store.put(markKey, [content], content.length);
    time.nowMs += RENEW_MS;
    expect(await original.check()).toBe('holds');
  }
});

test('a write of the mark that lands after a hundred renewals locks nobody out', async () => {
  const { store, time, original, markKey } = await world();
  const first = await buffer(store.get(markKey));
  const put = vi.spyOn(store, 'put').mockResolvedValue();
  const get = vi.spyOn(store, 'get');
  for (let count = 0; count < 100; count++) {
    time.nowMs += RENEW_MS;
    expect(await original.check()).toBe('holds');
    const [content] = put.mock.lastCall![1] as Buffer[];
    get.mockImplementation(() => Readable.from([content]));
  }
  vi.restoreAllMocks();
  time.nowMs += RENEW_MS;
  expect(await buffer(store.get(markKey))).toEqual(first);
  expect(await original.check()).toBe('holds');
});

test('of a hundred cores that find the mark empty at once, any may write last', () => {
  const shelf = Object.assign(new Shelf(MARK_OWNER), { fence: { epoch: 0, reading: 0, markKey: 'mark' } as Fence });
  const judge = (found: string | null, spare: string) => {
    const { records, reply } = judgeMark({ processId: 1, graceMs: HOUR_MS }, shelf, { found, spare }, 0);
    for (const { value } of records) shelf.fence = value as Fence;
    return reply as Verdict;
  };
  const tokens = Array.from({ length: 100 }, (_, core) => judge(null, `spare${core}`)!);
  expect(tokens.map((token) => judge(token, 'unused'))).toEqual(tokens.map(() => tokens.at(-1)));
  expect(judge(`${tokens.at(-1)}-of-a-clone`, 'unused')).toBeNull();
});
