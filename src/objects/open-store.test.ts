import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { checkObjectStore, objectStoreUrl, serviceUrl } from '../config/object-store.js';
import { defaultSettings, type Settings } from '../config/settings.js';
import { parseValue } from '../config/values.js';
import { openObjectStore } from './open-store.js';

test('a cluster node has no store by default, and will not leave behind the objects that it had alone', async () => {
  const dataDir = await mkdtemp(join(tmpdir(), 'objects-'));
  onTestFinished(() => rm(dataDir, { recursive: true }));
  const inCluster = defaultSettings({ 'data.dir': dataDir, 'etcd.endpoints': ['http://etcd:2379'] });
  expect(await openObjectStore(inCluster)).toBeUndefined();

  await (await openObjectStore(defaultSettings({ 'data.dir': dataDir })))!.put('a/b', [Buffer.of(1)], 1);
  await expect(openObjectStore(inCluster)).rejects.toThrow('set object.store.url');
  const shared = await openObjectStore({ ...inCluster, 'object.store.url': `file://${dataDir}/objects` });
  expect(await shared?.stat('a/b')).toEqual({ key: 'a/b', sizeBytes: 1 });
});

test.each<[Partial<Settings>, string]>([
  [{ 'object.store.endpoint': 'http://127.0.0.1:1' }, 'needs object.store.url'],
  [{ 'object.store.encryption': 'AES256' }, 'needs object.store.url'],
  [{ 'object.store.url': 's3://bucket', 'object.store.access.key.id': 'id' }, 'set together'],
  [{ 'object.store.url': 's3://bucket', 'object.store.kms.key.id': 'key' }, 'needs object.store.encryption'],
])('%j is refused', (given, reason) => {
  expect(() => checkObjectStore(defaultSettings(given))).toThrow(reason);
});

test('a URL with a password is refused without being repeated', () => {
  expect(() => parseValue(serviceUrl, 'https://id:hush@store', 'it')).toThrow('it cannot be the given value');
  expect(() => parseValue(objectStoreUrl, 's3://id:hush@bucket', 'it')).toThrow('it cannot be the given value');
});
