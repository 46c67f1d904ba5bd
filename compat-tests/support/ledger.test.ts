import { expect, test } from 'vitest';
import { expectConsumedAll, Ledger } from './ledger.js';

test('a value with one wrong byte, or cut short, is reported as damaged', () => {
  const value = new Ledger('topic').nextValue('w', 10_000);
  const stored = [{ writer: 'w', sequence: 0, partition: 0, offset: 0 }];
  const consume = (bytes: Buffer) => () => expectConsumedAll([{ value: bytes, partition: 0, offset: 0 }], stored);

  expect(consume(value)).not.toThrow();
  expect(consume(Buffer.from(value).fill(0, 9000, 9001))).toThrow('damaged');
  expect(consume(value.subarray(0, 4096))).toThrow('damaged');
});
