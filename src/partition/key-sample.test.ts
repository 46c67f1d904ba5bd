import { expect, test } from 'vitest';
import { Compression, stampBatch } from '../../wire/batch.js';
import { loadCodecs } from '../../wire/compression/index.js';
import { encodeBatch } from '../../wire/records.js';
import { findHotKeys } from './key-sample.js';

await loadCodecs();
const SECRET = Buffer.from('secret');

function batchOf(count: number, keyAt: (index: number) => string | null, compression: Compression = Compression.None) {
  const records = Array.from({ length: count }, (_, index) => {
    const key = keyAt(index);
    return { key: key === null ? null : Buffer.from(key), value: null, timestampMs: 1 };
  });
  const batch = encodeBatch(records, { compression });
  stampBatch(batch, 0, 1000, 1);
  return batch;
}

test.each(Object.entries(Compression))('keys that take turns get their shares, with %s', async (_, compression) => {
  const keyAt = (index: number) => ['a', 'b', 'a', `cold ${index}`][index % 4]!;
  const found = await findHotKeys([batchOf(8192, keyAt, compression)], SECRET);
  expect(found.map(({ offset }) => keyAt(offset - 1000))).toEqual(['a', 'b']);
  expect(found.map(({ share }) => share)).toEqual([expect.closeTo(0.5, 1), expect.closeTo(0.25, 1)]);
});

test('no key is hot among even keys, among records without one, or in a handful', async () => {
  for (const batch of [batchOf(1000, (index) => String(index % 20)), batchOf(100, () => null), batchOf(4, () => 'a')])
    expect(await findHotKeys([batch], SECRET)).toEqual([]);
});

test('a hash depends on the key and the secret alone', async () => {
  const hashOf = async (key: string, count: number, secret: Buffer) =>
    (await findHotKeys([batchOf(count, () => key)], secret))[0]!.hash;
  const hash = await hashOf('a', 10, SECRET);
  expect(await hashOf('a', 20, SECRET)).toBe(hash);
  expect([await hashOf('b', 10, SECRET), await hashOf('a', 10, Buffer.from('other'))]).not.toContain(hash);
});

test('the sample ends at a batch that inflates to too much', async () => {
  const huge = batchOf(50, () => 'b'.repeat(100_000), Compression.Gzip);
  expect(await findHotKeys([batchOf(10, () => 'a'), huge], SECRET)).toMatchObject([{ share: 1 }]);
});
