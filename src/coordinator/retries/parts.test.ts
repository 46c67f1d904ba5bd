import fc from 'fast-check';
import { expect, test } from 'vitest';
import { resolveFailureRules } from '../../config/failure-rules.js';
import { defaultSettings } from '../../config/settings.js';
import { Heap, type Ranked } from './heap.js';
import { KeyFilter } from './key-filter.js';
import { Entry, Queue } from './queue.js';
import { decodeBody, retryRecordCodec } from './record-codec.js';
import { backoffMs, failureOf, HISTORY_LENGTH_MAX, keyIdOf, waitingOf, withAttempt } from './rules.js';

const RUNS = { seed: 8, numRuns: 200 };
const RULES = resolveFailureRules({}, defaultSettings());
const WAITING = { order: 'key', keyId: 'k', sizeBytes: 1, firstSeenAtMs: 0, topicRevision: 0 } as const;

test('the heap always offers the lowest rank, whatever is taken out of it', () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.boolean(), fc.nat(30)), { size: 'large' }), (steps) => {
      const heap = new Heap<Ranked>();
      const items: Ranked[] = [];
      for (const [isAdded, number] of steps) {
        if (isAdded) heap.add(items[items.push({ rank: 0, heapIndex: 0 }) - 1]!, number);
        else heap.delete(items.splice(number % 8, 1)[0] ?? { rank: 0, heapIndex: 0 });
        expect(heap.first?.rank ?? Infinity).toBe(Math.min(...items.map(({ rank }) => rank)));
      }
    }),
    RUNS,
  );
});

test('a queue is in the order of offsets, however they come and go', () => {
  fc.assert(
    fc.property(fc.array(fc.nat(20), { size: 'medium' }), (offsets) => {
      const queue = new Queue('key', 'k');
      const entries = new Map<number, Entry>();
      for (const offset of offsets) {
        const known = entries.get(offset);
        if (known === undefined) queue.add(entries.set(offset, new Entry(offset, 0, WAITING)).get(offset)!);
        else if (entries.delete(offset)) queue.delete(known);
      }
      const listed: number[] = [];
      for (let entry = queue.head; entry !== undefined; entry = entry.next) listed.push(entry.offset);
      expect(listed).toEqual([...entries.keys()].sort((a, b) => a - b));
    }),
    RUNS,
  );
});

test('the key filter never misses a paused key, and suspects few others', () => {
  const keyIds = new Map<string, null>();
  const filter = new KeyFilter(keyIds);
  const keys = Array.from({ length: 20_000 }, (_, at) => Buffer.from(`ké\xff-${at}`));
  const isSuspect = (key: Buffer): boolean => filter.mayHave(Buffer.concat([Buffer.of(7), key]), 1, key.length);
  for (const key of keys) {
    keyIds.set(keyIdOf(key)!, null);
    filter.added(keyIdOf(key)!);
  }
  for (const key of keys.slice(10_000)) if (keyIds.delete(keyIdOf(key)!)) filter.deleted(keyIdOf(key)!);
  expect(keys.slice(0, 10_000).every(isSuspect)).toBe(true);
  expect(keys.slice(10_000).filter(isSuspect).length).toBeLessThan(1000);
});

test('a stored body comes back unchanged, and a load keeps none of it', () => {
  const bytes = fc.option(fc.uint8Array({ maxLength: 100, size: 'max' }).map((array) => Buffer.from(array)));
  const header = fc.record({ key: fc.string({ unit: 'grapheme' }), value: bytes });
  const bodies = fc.record({
    offset: fc.maxSafeNat(),
    timestampMs: fc.integer({ min: -1 }),
    key: bytes,
    value: bytes,
    headers: fc.array(header),
  });
  fc.assert(
    fc.property(bodies, (body) => {
      const key = { tenant: 'acme', groupId: 'billing' };
      const value = waitingOf(key, body, { ...WAITING, keyId: keyIdOf(body.key) });
      const record = {
        kind: 'waiting',
        key,
        topicId: 'A'.repeat(22),
        partitionIndex: 3,
        offset: body.offset,
        value,
      } as const;
      const stored = retryRecordCodec.encode(record);
      expect(decodeBody(stored.value!, body.offset)).toEqual(body);
      expect(retryRecordCodec.decode(stored)).toEqual({ ...record, value: { ...value, body: undefined } });
    }),
    RUNS,
  );
});

test('a delay is never less than retry.backoff.ms, nor more than half as much again as its maximum', () => {
  fc.assert(
    fc.property(
      fc.nat(),
      fc.nat(),
      fc.integer({ min: 1 }),
      fc.double({ min: 0, max: 1, noNaN: true }),
      (least, most, count, jitter) => {
        const delayMs = backoffMs({ ...RULES, backoffMs: least, backoffMaxMs: most }, count, jitter);
        expect(delayMs).toBeGreaterThanOrEqual(least);
        expect(delayMs).toBeLessThanOrEqual(Math.ceil(1.5 * Math.max(least, most)));
      },
    ),
    RUNS,
  );
});

test('a history keeps the first attempt and the latest', () => {
  const attempts = Array.from({ length: 30 }, (_, atMs) => ({ atMs, errorClass: '', error: '' }));
  expect(attempts.reduce(withAttempt, [])).toEqual([attempts[0], ...attempts.slice(1 - HISTORY_LENGTH_MAX)]);
});

test.each([
  ['java.io.IOException: closed', 'java.io.IOException'],
  ['timeout', 'timeout'],
  ['it broke: badly', 'Error'],
  ['', 'Error'],
])('the class of %j is %s', (error, errorClass) => {
  expect(failureOf(error, undefined, true).errorClass).toBe(errorClass);
});
