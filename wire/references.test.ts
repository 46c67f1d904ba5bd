import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import {
  BATCH_HEADER_BYTES,
  batchCrcMatches,
  BatchField,
  batchHasReferences,
  REFERENCES_FLAG,
  stampCrc,
} from './batch.js';
import { type BatchRules, checkBatch } from './batch-check.js';
import { crc32c, joinCrcs } from './crc.js';
import { ErrorCode } from './errors.js';
import { decodeBatch, encodeBatch } from './records.js';
import { describeBatch, expandBatch, type Reference, REFERENCE_RECORD, referringRecords } from './references.js';
import { type ByteSource, sealDraft, splitBatch, type SplitLimits } from './split-batch.js';

const SEEDED = { seed: 9, numRuns: 300 };
const ID = 'AAAAAAAAAAAAAAAAAAAAAQ';
const LIMITS: SplitLimits = { inlineValueBytesMax: 100, valueBytesMax: 1000, restBytesMax: 10_000 };
const RULES: BatchRules = {
  batchBytesMax: 1e6,
  uncompressedBytesMax: 1e6,
  timestampMinMs: -Infinity,
  timestampMaxMs: Infinity,
  allowZstd: true,
  requireKeys: false,
};

const bytes = (maxLength: number) => fc.uint8Array({ maxLength, size: 'max' }).map((array) => Buffer.from(array));
const anyRecords = fc.array(
  fc.record({
    key: fc.option(bytes(150)),
    value: fc.option(bytes(300)),
    headers: fc.array(fc.record({ key: fc.string(), value: fc.option(bytes(150)) }), { maxLength: 2 }),
    timestampMs: fc.integer({ min: 0, max: 2 ** 40 }),
  }),
  { minLength: 1, maxLength: 6 },
);

function sourceOf(batch: Buffer): ByteSource {
  const records = batch.subarray(BATCH_HEADER_BYTES);
  return { sizeBytes: records.length, read: async (at, length) => records.subarray(at, at + length) };
}

/** The stored batch, and each reference's bytes by the hash of them. */
async function store(batch: Buffer) {
  const split = await splitBatch(batch, sourceOf(batch), LIMITS);
  if ('errorCode' in split) throw new Error(split.message);
  expect(checkBatch(split.draft, RULES)).toBeUndefined();
  const objects = new Map<string, Buffer>();
  const blanks: { blankAt: number; reference: Reference }[] = [];
  for (const { source, blankAt } of split.values) {
    const body = await source.read(0, source.sizeBytes);
    const sha256 = createHash('sha256').update(body).digest('hex');
    objects.set(sha256, body);
    const facts = { sizeBytes: body.length, crc32c: crc32c(body), sha256 };
    blanks.push({ blankAt, reference: { topicId: ID, partitionIndex: 3, objectId: ID, ...facts } });
  }
  sealDraft(split.draft, blanks);
  return { stored: split.draft, objects };
}

test('two CRCs join into that of both stretches', () => {
  fc.assert(
    fc.property(bytes(50), bytes(3000), (first, second) => {
      expect(joinCrcs(crc32c(first), crc32c(second), second.length)).toBe(crc32c(Buffer.concat([first, second])));
    }),
    SEEDED,
  );
});

test('a batch comes back byte for byte, and only its large values were taken out', async () => {
  await fc.assert(
    fc.asyncProperty(anyRecords, async (records) => {
      const batch = encodeBatch(records, { producerId: 7, producerEpoch: 1, baseSequence: 40 });
      const { stored, objects } = await store(batch);
      const large = records.flatMap(({ value }, offset) => ((value?.length ?? 0) > 100 ? [offset] : []));
      expect(referringRecords(stored).map(({ offset }) => offset)).toEqual(large);
      expect(batchCrcMatches(stored, 0)).toBe(true);

      const { parts, sizeBytes } = expandBatch(stored);
      expect(Buffer.concat(parts.map((part) => (Buffer.isBuffer(part) ? part : objects.get(part.sha256)!)))).toEqual(
        batch,
      );
      expect(sizeBytes).toBe(batch.length);
    }),
    SEEDED,
  );
});

test('a described batch is an ordinary one, with a header in place of each large value', async () => {
  await fc.assert(
    fc.asyncProperty(anyRecords, async (records) => {
      const { stored } = await store(encodeBatch(records));
      const described = describeBatch(stored, ({ sizeBytes }) => ({ key: 'size', value: Buffer.from(`${sizeBytes}`) }));
      expect(checkBatch(described, RULES)).toBeUndefined();
      const expected = records.map(({ key, value, headers }) =>
        value === null || value.length <= 100
          ? { key, value, headers }
          : {
              key,
              value: Buffer.alloc(0),
              headers: [...headers, { key: 'size', value: Buffer.from(`${value.length}`) }],
            },
      );
      expect(await decodeBatch(described)).toMatchObject(expected);
    }),
    SEEDED,
  );
});

test('a damaged batch is refused or split, and never throws', async () => {
  await fc.assert(
    fc.asyncProperty(anyRecords, fc.nat(), fc.integer({ min: 1, max: 255 }), async (records, place, flip) => {
      const batch = encodeBatch(records);
      batch[BATCH_HEADER_BYTES + (place % (batch.length - BATCH_HEADER_BYTES))]! ^= flip;
      stampCrc(batch);
      const split = await splitBatch(batch, sourceOf(batch), LIMITS);
      const passes = !('errorCode' in split) && checkBatch(split.draft, RULES) === undefined;
      expect(passes).toBe(checkBatch(batch, RULES) === undefined);
    }),
    SEEDED,
  );
});

test('a client can set neither of the two marks', async () => {
  const record = (sizeBytes: number) => ({ key: null, value: Buffer.alloc(sizeBytes, 1), timestampMs: 1 });
  const marked = encodeBatch([record(77)]);
  marked[BatchField.Attributes]! |= REFERENCES_FLAG;
  stampCrc(marked);
  expect(checkBatch(marked, RULES)).toMatchObject({ errorCode: ErrorCode.InvalidRecord });

  const beside = encodeBatch([record(20), record(200)]);
  beside[BATCH_HEADER_BYTES + 1] = REFERENCE_RECORD;
  const { stored } = await store(beside);
  expect(batchHasReferences(stored, 0)).toBe(true);
  expect(referringRecords(stored).map(({ offset }) => offset)).toEqual([1]);
});

test.each([
  [[1000], undefined],
  [[1001], 1001],
])('values of %j bytes meet a limit of 1000 inclusive', async (sizes, valueBytes) => {
  const batch = encodeBatch(sizes.map((size) => ({ key: null, value: Buffer.alloc(size), timestampMs: 1 })));
  const split = await splitBatch(batch, sourceOf(batch), LIMITS);
  expect('errorCode' in split ? split.valueBytes : undefined).toBe(valueBytes);
});
