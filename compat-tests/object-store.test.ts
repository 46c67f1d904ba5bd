// One contract for both stores, and what the S3 store makes of a service's faults.
import { randomBytes } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { makeScratchDir, removeDir } from '../scripts/cluster/index.js';
import { type S3Fault, type S3Request, SLOW_DOWN } from '../scripts/cluster/s3-proxy.js';
import { DirectoryStore } from '../src/objects/directory-store.js';
import type { S3Options, S3Store } from '../src/objects/s3-store.js';
import { type ObjectStore, ObjectStoreError } from '../src/objects/store.js';
import { uniqueName } from './support/deployment.js';
import { keysIn, useS3 } from './support/object-store.js';
import { range } from './support/values.js';

const s3 = useS3();
const MIB = 1024 * 1024;
const newKey = () => `cluster/${uniqueName('topic')}/0.id.segment`;

async function written(store: ObjectStore, bytes: Buffer, key = newKey()): Promise<string> {
  await store.put(key, [bytes.subarray(0, 1000), bytes.subarray(1000)], bytes.length);
  return key;
}

describe.each(['a directory', 'S3'])('%s', (kind) => {
  let store: ObjectStore;
  let directory: string;
  beforeAll(async () => {
    directory = await makeScratchDir('objects');
    store =
      kind === 'S3' ? s3.server.openStore({ prefix: 'some/prefix/', keysPerPage: 3 }) : new DirectoryStore(directory);
  });
  afterAll(async () => {
    store.close();
    await removeDir(directory);
  });

  test.each([0, 1, 6 * MIB + 1])('gives back an object of %i bytes', async (sizeBytes) => {
    const bytes = randomBytes(sizeBytes);
    const key = await written(store, bytes);
    expect((await buffer(store.get(key))).equals(bytes)).toBe(true);
    expect(await store.stat(key)).toEqual({ key, sizeBytes });
  });

  test('gives exactly the range that was asked for, or fails', async () => {
    const bytes = randomBytes(5000);
    const key = await written(store, bytes);
    for (const [start, end] of [
      [0, 1],
      [17, 4096],
      [4999, 5000],
      [0, 5000],
      [7, 7],
    ] as const)
      expect(await buffer(store.get(key, { start, end }))).toEqual(bytes.subarray(start, end));
    for (const start of [4000, 5000])
      await expect(buffer(store.get(key, { start, end: 5001 }))).rejects.toMatchObject({ reason: 'damaged' });
  });

  test('deletes an object, however often it is told to', async () => {
    const key = await written(store, randomBytes(10));
    await store.delete(key);
    await store.delete(key);
    expect(await store.stat(key)).toBeUndefined();
    await expect(buffer(store.get(key))).rejects.toMatchObject({ reason: 'missing' });
    await expect(store.copy(key, newKey())).rejects.toThrow(ObjectStoreError);
  });

  test('keeps nothing of a body that fails after its last byte, or has another size than was stated', async () => {
    const failure = new Error('the checksum is wrong');
    function* failing() {
      yield* [randomBytes(100_000), randomBytes(100_000)];
      throw failure;
    }
    const key = newKey();
    await expect(store.put(key, failing(), 200_000)).rejects.toBe(failure);
    await expect(store.put(key, [randomBytes(5), randomBytes(4)], 10)).rejects.toThrow('9 of its stated 10');
    await expect(store.put(key, [randomBytes(10), randomBytes(1)], 10)).rejects.toThrow('longer');
    await expect(store.put(key, [randomBytes(10)], 10, AbortSignal.abort())).rejects.toThrow('cancelled');
    expect(await store.stat(key)).toBeUndefined();
  });

  test('lists what has a prefix, over several pages', async () => {
    const keys = range(8).map((index) => `listed/topic-${index % 2}/${index}.segment`);
    for (const key of [...keys, 'listed-not/0.segment']) await written(store, randomBytes(3), key);
    const unpaged = kind === 'S3' ? s3.server.openStore({ prefix: 'some/prefix/' }) : new DirectoryStore(directory);
    expect(await keysIn(unpaged, '', 'listed/').finally(() => unpaged.close())).toEqual(keys.toSorted());
    // SeaweedFS 4.09 repeats keys from one page to the next.
    expect(new Set(await keysIn(store, '', 'listed/'))).toEqual(new Set(keys));
    expect(await keysIn(store, '', 'listed/topic-1/3')).toEqual([keys[3]]);
    expect(await keysIn(store, '', 'unused/')).toEqual([]);
  });

  test('makes a copy that outlasts its source', async () => {
    const bytes = randomBytes(70_000);
    const [from, to] = [await written(store, bytes), newKey()];
    await store.copy(from, to);
    await store.delete(from);
    expect((await buffer(store.get(to))).equals(bytes)).toBe(true);
  });

  test.each(['../up', 'a/../../up', '/root', 'a//b', 'a?b', ''])('refuses the key "%s"', async (key) => {
    await expect(store.put(key, [], 0)).rejects.toThrow('not made of ids');
    await expect(buffer(store.get(key))).rejects.toThrow('not made of ids');
    await expect(store.delete(key)).rejects.toThrow('not made of ids');
  });
});

describe('S3 behind faults', () => {
  function proxied(options: Partial<S3Options> = {}): S3Store {
    const store = s3.server.openStore({ endpoint: s3.proxy.endpoint, ...options });
    onTestFinished(() => store.close());
    return store;
  }
  const bytes = randomBytes(300_000);

  test.each<S3Fault>([SLOW_DOWN, { status: 500, code: 'InternalError' }, 'reset'])(
    'reads on after %j',
    async (fault) => {
      const key = await written(s3.store, bytes);
      const faults = [fault, fault];
      s3.proxy.fault = () => faults.pop();
      expect((await buffer(proxied().get(key))).equals(bytes)).toBe(true);
      expect(faults).toEqual([]);
    },
  );

  test('gives up after three attempts, and sends a body only once', async () => {
    const methods: string[] = [];
    s3.proxy.fault = ({ method }) => (methods.push(method), SLOW_DOWN);
    await expect(buffer(proxied().get(newKey()))).rejects.toThrow('SlowDown (HTTP 503)');
    await expect(written(proxied(), bytes)).rejects.toMatchObject({ reason: 'unavailable' });
    expect(methods).toEqual(['GET', 'GET', 'GET', 'PUT']);
  });

  test.each<S3Fault>(['cut reply', 'stall reply'])('fails a read on a %s', async (fault) => {
    const key = await written(s3.store, bytes);
    s3.proxy.fault = () => fault;
    await expect(buffer(proxied({ timeoutMs: 300 }).get(key))).rejects.toMatchObject({ reason: 'unavailable' });
  });

  test('gives up on a silent service', async () => {
    s3.proxy.fault = () => new Promise(() => {});
    const store = proxied({ timeoutMs: 100 });
    await expect(store.stat(newKey())).rejects.toThrow('silent for 100 ms');
    await expect(written(store, bytes)).rejects.toThrow('silent for 100 ms');
  });

  test("repeats nothing of a refusal's text, which can hold the key", async () => {
    s3.proxy.fault = () => ({ status: 403, code: 'InvalidAccessKeyId', message: s3.server.credentials.accessKeyId });
    await expect(buffer(proxied().get(newKey()))).rejects.toMatchObject({
      reason: 'denied',
      message: 'cannot read an object: InvalidAccessKeyId (HTTP 403)',
    });
  });

  test('does not take a missing bucket for a missing object', async () => {
    const reading = buffer(proxied({ bucket: 'no-such-bucket' }).get(newKey()));
    await expect(reading).rejects.toMatchObject({ reason: 'unavailable' });
  });

  test('asks for encryption in every way that it writes', async () => {
    const requests: S3Request[] = [];
    s3.proxy.fault = (request) => (requests.push(request), { status: 400, code: 'Seen' });
    const store = proxied({ encryption: 'aws:kms', kmsKeyId: 'alias/quorate' });
    await expect(written(store, bytes)).rejects.toThrow('Seen');
    await expect(store.copy(newKey(), newKey())).rejects.toThrow('Seen');
    const signed = await store.uploadUrl(newKey(), 1, 60_000);
    const wanted = {
      'x-amz-server-side-encryption': 'aws:kms',
      'x-amz-server-side-encryption-aws-kms-key-id': 'alias/quorate',
    };
    expect([...requests, signed].map(({ headers }) => headers)).toMatchObject([wanted, wanted, wanted]);
    expect(new URL(signed.url).searchParams.get('X-Amz-SignedHeaders')?.split(';').sort()).toEqual([
      'content-length',
      'host',
      ...Object.keys(wanted),
    ]);
  });

  test('signs URLs that work without credentials, at the advertised address', async () => {
    const store = s3.server.openStore({ publicEndpoint: s3.proxy.endpoint });
    onTestFinished(() => store.close());
    const key = newKey();
    const { url, headers } = await store.uploadUrl(key, bytes.length, 600_000);
    expect(new URL(url).origin).toBe(s3.proxy.endpoint);
    expect((await fetch(url, { method: 'PUT', headers, body: bytes })).status).toBe(200);
    const reply = await fetch((await store.downloadUrl(key, 600_000)).url);
    expect(Buffer.from(await reply.arrayBuffer()).equals(bytes)).toBe(true);
  });
});
