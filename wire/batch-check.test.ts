import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { beforeAll, beforeEach, describe, expect, test } from 'vitest';
import {
  BATCH_HEADER_BYTES,
  batchCrcMatches,
  BatchField,
  BatchFlag,
  batchMaxTimestamp,
  batchRecordCount,
  Compression,
} from './batch.js';
import { checkBatch, type BatchRefusal, type BatchRules } from './batch-check.js';
import { compressorFor, loadCodecs } from './compression/index.js';
import { ErrorCode, errorName } from './errors.js';
import { decodeBatch, encodeBatch } from './records.js';
import { mutations, recordLists, SEED } from './testing/arbitraries.js';
import { batchAt, edited, EVERY_COMPRESSION, REAL_COMPRESSION, RULES, withBody } from './testing/batches.js';

beforeAll(loadCodecs);
// Each test starts with the event loop's whole allowance for inflating.
beforeEach(() => nextTurn());

async function verdict(batch: Buffer, rules?: Partial<BatchRules>): Promise<string> {
  const result = await checkBatch(batch, { ...RULES, ...rules });
  return result === undefined || Buffer.isBuffer(result) ? 'accepted' : describeRefusal(result);
}

const describeRefusal = ({ errorCode, message }: BatchRefusal): string => `${errorName(errorCode)}: ${message}`;

describe('the header', () => {
  const good = batchAt([10, 20]);
  const withInt32 = (at: number, value: number): Buffer => edited(good, (copy) => copy.writeInt32BE(value, at));
  const withByte = (at: number, value: number): Buffer => edited(good, (copy) => copy.writeUInt8(value, at));
  const withFlags = (flags: number): Buffer => withByte(BatchField.Attributes + 1, flags);
  const tooShort = Buffer.from(good);
  tooShort.writeInt32BE(20, BatchField.Length);

  test.each<[string, Buffer, RegExp]>([
    ['no bytes', Buffer.alloc(0), /^InvalidRecord: .*whole record batch/],
    ['a cut batch', good.subarray(0, -1), /^InvalidRecord: .*whole record batch/],
    ['two batches', Buffer.concat([good, good]), /^InvalidRecord: .*exactly one/],
    ['a length below the header', tooShort, /^CorruptMessage: .*smaller than its header/],
    ['a wrong CRC', Buffer.from(good).fill(9, good.length - 2, good.length - 1), /^CorruptMessage: .*CRC/],
    ['an old magic', withByte(BatchField.Magic, 1), /^InvalidRecord: .*magic 1/],
    ['an unknown magic', withByte(BatchField.Magic, 3), /^CorruptMessage: .*magic 3/],
    ['an unknown codec', withFlags(5), /^UnsupportedCompressionType/],
    ['a control batch', withFlags(BatchFlag.Control), /^InvalidRecord: .*control/],
    ['a delete horizon', withFlags(BatchFlag.DeleteHorizon), /^InvalidRecord: .*horizon/],
    ['log append time', withFlags(BatchFlag.LogAppendTime), /^InvalidTimestamp/],
    ['a transaction with no producer', withFlags(BatchFlag.Transactional), /^InvalidRecord: .*producer id/],
    ['a base offset', withInt32(BatchField.BaseOffset + 4, 7), /^InvalidRecord: .*base offset 7/],
    ['no records', withInt32(BatchField.RecordCount, 0), /^InvalidRecord: .*0 records/],
    ['a wrong last offset', withInt32(BatchField.LastOffsetDelta, 5), /^InvalidRecord: .*delta of 5/],
    ['a vast base timestamp', withInt32(BatchField.BaseTimestamp, 2 ** 30), /^InvalidTimestamp: .*53 bits/],
    ['a negative producer id', batchAt([1], { producerId: -2 }), /^InvalidRecord: Producer id -2/],
    ['a producer with no sequence', batchAt([1], { producerId: 1, producerEpoch: 0 }), /^InvalidRecord: .*sequence -1/],
    ['a producer with no epoch', batchAt([1], { producerId: 1, baseSequence: 0 }), /^InvalidRecord: .*epoch -1/],
    ['an idempotent producer', batchAt([1], { producerId: 0, producerEpoch: 0, baseSequence: 0 }), /^accepted/],
    ['the zeros of plain kafkajs', batchAt([1], { producerEpoch: 0, baseSequence: 0 }), /^accepted/],
    ["sarama's leader epoch", withInt32(BatchField.LeaderEpoch, 0), /^accepted/],
  ])('%s', async (_, batch, expected) => {
    expect(await verdict(batch)).toMatch(expected);
  });

  test('the size limit is inclusive', async () => {
    expect(await verdict(good, { batchBytesMax: good.length })).toBe('accepted');
    expect(await verdict(good, { batchBytesMax: good.length - 1 })).toMatch(/^MessageTooLarge/);
  });

  test('zstd can be ruled out', async () => {
    expect(await verdict(batchAt([1], { compression: Compression.Zstd }), { allowZstd: false })).toMatch(
      /^UnsupportedCompressionType/,
    );
  });
});

describe.each(EVERY_COMPRESSION)('records with compression %s', (_, compression) => {
  const holding = (hex: string, count = 1): Buffer => {
    const body = Buffer.from(hex.replaceAll(' ', ''), 'hex');
    const packed = compression === Compression.None ? body : compressorFor(compression).compress(body);
    return withBody(batchAt(Array<number>(count).fill(5), { compression }), packed);
  };

  // Length, attributes, timestamp delta, offset delta, key, value, headers. Varints are zigzag: 01 is -1, 02 is 1.
  test.each([
    ['0c 00 00 00 01 01 00', 'accepted'],
    ['14 00 00 00 01 01 02 04c3a9 01', 'accepted'],
    ['0e 00 00 00 01 01 00', 'length that does not fit'],
    ['0c 00 00 02 01 01 00', 'does not have offset delta 0'],
    ['0c 00 ff ff ff ff ff', 'no valid timestamp delta'],
    ['0c 00 00 00 08 01 00', 'key or value that does not fit'],
    ['0c 00 00 00 01 03 00', 'key or value that does not fit'],
    ['0c 00 00 00 01 01 01', 'no valid header count'],
    ['10 00 00 00 01 01 02 01 01', 'header key that is null'],
    ['12 00 00 00 01 01 02 02ff 01', 'not UTF-8'],
    ['12 00 00 00 01 01 02 0261 02', 'header value that does not fit'],
    ['0e 00 00 00 01 01 00 00', 'bytes after its last field'],
    ['0c 00 00 00 01 01 00 00', '1 bytes follow the last record'],
  ])('%s: %s', async (hex, expected) => {
    expect(await verdict(holding(hex))).toMatch(
      new RegExp(expected === 'accepted' ? '^accepted' : `^InvalidRecord: .*${expected}`),
    );
  });

  test('are counted', async () => {
    expect(await verdict(holding('0c 00 00 00 01 01 00', 2))).toBe(
      'InvalidRecord: The batch declares 2 records but holds 1',
    );
  });

  test('need keys on a compacted topic', async () => {
    expect(await verdict(holding('0c 00 00 00 01 01 00'), { requireKeys: true })).toMatch(/^InvalidRecord: .*no key/);
    expect(await verdict(holding('0c 00 00 00 00 01 00'), { requireKeys: true })).toBe('accepted');
  });

  test('have times within the rules, or none', async () => {
    const rules = { timestampMinMs: 100, timestampMaxMs: 200 };
    expect(await verdict(batchAt([200, -1, 100], { compression }), rules)).toBe('accepted');
    expect(await verdict(batchAt([150, 99], { compression }), rules)).toMatch(
      /^InvalidTimestamp: Record 1 .* 99, .* is 100; .*before\.max/,
    );
    expect(await verdict(batchAt([150, 201], { compression }), rules)).toMatch(
      /^InvalidTimestamp: Record 1 .* 201, .* is 200; .*after\.max/,
    );
  });

  test('are each named if they break a rule of the topic, and a bad time decides the code', async () => {
    const breaches = fc.array(fc.record({ hasKey: fc.boolean(), isLate: fc.boolean() }), { minLength: 1 });
    const property = fc.asyncProperty(breaches, async (kinds) => {
      const key = Buffer.from('key');
      const records = kinds.map(({ hasKey, isLate }) => ({
        key: hasKey ? key : null,
        value: key,
        timestampMs: isLate ? 201 : 200,
      }));
      const result = await checkBatch(encodeBatch(records, { compression }), {
        ...RULES,
        requireKeys: true,
        timestampMaxMs: 200,
      });
      const refusal = Buffer.isBuffer(result) ? undefined : result;
      expect(refusal?.recordErrors?.map(({ batchIndex }) => batchIndex) ?? []).toEqual(
        kinds.flatMap(({ hasKey, isLate }, index) => (!hasKey || isLate ? index : [])),
      );
      expect(refusal?.errorCode === ErrorCode.InvalidTimestamp).toBe(
        kinds.some(({ hasKey, isLate }) => hasKey && isLate),
      );
    });
    await fc.assert(property, { seed: SEED, numRuns: 50 });
  });

  test('get their max timestamp repaired in place', () => {
    const batch = withoutMaxTimestamp(batchAt([10, 30, 20], { compression }));
    expect(checkBatch(batch, RULES)).toBeUndefined();
    expect([batchMaxTimestamp(batch, 0), batchCrcMatches(batch, 0)]).toEqual([30, true]);
  });

  test('when damaged under a correct CRC, are refused or can be decoded', async () => {
    const counts = { accepted: 0, refused: 0 };
    await fc.assert(
      fc.asyncProperty(recordLists, mutations, fc.boolean(), async (records, mutate, inside) => {
        const original = encodeBatch(records, { compression });
        const body =
          inside && compression !== Compression.None
            ? compressorFor(compression).compress(mutate(encodeBatch(records).subarray(BATCH_HEADER_BYTES)))
            : mutate(original.subarray(BATCH_HEADER_BYTES));
        const batch = withBody(original, body);
        await nextTurn();
        const accepted = (await verdict(batch)) === 'accepted';
        counts[accepted ? 'accepted' : 'refused']++;
        if (!accepted) return;
        const offsets = (await decodeBatch(batch)).map((record) => record.offset);
        expect(offsets).toEqual([...Array(batchRecordCount(batch, 0)).keys()]);
      }),
      { seed: SEED, numRuns: 500 },
    );
    expect(Math.min(counts.accepted, counts.refused)).toBeGreaterThan(10);
  });
});

test('any damage at all gets a verdict and never an exception', () => {
  fc.assert(
    fc.property(recordLists, mutations, (records, mutate) => {
      const batch = mutate(encodeBatch(records));
      expect(checkBatch(batch, RULES) !== undefined || batchCrcMatches(batch, 0)).toBe(true);
    }),
    { seed: SEED, numRuns: 1000 },
  );
});

describe.each(REAL_COMPRESSION)('off the event loop, with %s', (_, compression) => {
  test('a small batch that inflates far is checked and repaired on a copy', async () => {
    const expected = batchAt([10, 30, 20], { compression }, 400_000);
    const batch = withoutMaxTimestamp(expected);
    const pending = checkBatch(batch, RULES);
    batch.fill(0);
    expect(pending).toBeInstanceOf(Promise);
    expect(await pending).toEqual(expected);
  });

  test('a bad record deep inside is still found', async () => {
    expect(await verdict(batchAt([10, 20, 5], { compression }, 400_000), { timestampMinMs: 10 })).toMatch(
      /^InvalidTimestamp: Record 2/,
    );
  });

  test('a bomb is refused', async () => {
    expect(await verdict(batchAt([1], { compression }, RULES.uncompressedBytesMax))).toMatch(
      /^MessageTooLarge: .*more than 8388608 bytes/,
    );
  });

  test('a flood of small batches spills over, and the next turn starts afresh', async () => {
    const batch = batchAt([1], { compression }, 100_000);
    const results = Array.from({ length: 80 }, () => checkBatch(batch, RULES));
    const pending = results.filter((result) => result instanceof Promise);
    expect(results[0]).toBeUndefined();
    expect(pending.length).toBeGreaterThan(25);
    for (const copy of await Promise.all(pending)) expect(copy).toEqual(batch);
    await nextTurn();
    expect(checkBatch(batch, RULES)).toBeUndefined();
  });
});

function withoutMaxTimestamp(batch: Buffer): Buffer {
  return edited(batch, (copy) => copy.writeBigInt64BE(-1n, BatchField.MaxTimestamp));
}
