import fc from 'fast-check';
import { expect, test } from 'vitest';
import { batchEndOffset, BatchFlag, stampBatch } from '../../../wire/batch.js';
import { ErrorCode } from '../../../wire/errors.js';
import { encodeBatch } from '../../../wire/records.js';
import type { Side } from './cursor.js';
import { judgePosition } from './groups.js';
import { verifyPartition } from './partition.js';

interface Item {
  readonly offset: number;
  readonly key: string;
  readonly value: string | null;
  readonly isAborted?: boolean;
}

/** Serves three batches a fetch. Its first answer about the end is `firstEnd`, as under load. */
function sideOf(items: readonly Item[], endOffset: number, { startOffset = 0, firstEnd = endOffset } = {}): Side {
  const last: Item = { offset: endOffset - 1, key: 'last', value: 'last' };
  const batches = [...items, last].map(({ offset, key, value, isAborted }) => {
    const record = { key: Buffer.from(key), value: value === null ? null : Buffer.from(value), timestampMs: 1 };
    const batch = encodeBatch([record], { producerId: offset, producerEpoch: 0, flags: BatchFlag.Transactional });
    stampBatch(batch, 0, offset, 0);
    return { batch, aborted: isAborted === true ? [{ producerId: offset, firstOffset: offset }] : [] };
  });
  const ends = [firstEnd];
  return {
    bounds() {
      const end = ends.pop() ?? endOffset;
      return Promise.resolve({ startOffset, stableOffset: end, endOffset: end });
    },
    fetch(offset) {
      const some = batches.filter(({ batch }) => batchEndOffset(batch, 0) > offset).slice(0, 3);
      const records = Buffer.concat(some.map(({ batch }) => batch));
      return Promise.resolve({ errorCode: ErrorCode.None, records, aborted: some.flatMap(({ aborted }) => aborted) });
    },
    digestOf: () => Promise.reject(new Error('there are no references')),
  };
}

async function offsetsThatDiffer(source: Side, copy: Side, mayBeCompacted: boolean, promotedAt?: number) {
  const host = { persist: <Value>(attempt: () => Promise<Value>) => attempt(), breathe: () => Promise.resolve() };
  const found = await verifyPartition({ source, copy, mayBeCompacted, promotedAt, host, onCompared() {} });
  return found.map(({ offset }) => offset);
}

const isLatest = (log: readonly Item[], { key, offset }: Item): boolean =>
  !log.some((later) => later.key === key && later.offset > offset && later.isAborted !== true);

/** Tombstones go too, below `horizon`. */
function compacted(log: readonly Item[], below: number, horizon: number): Item[] {
  const isNeeded = (item: Item) =>
    item.isAborted !== true && isLatest(log.slice(0, below), item) && (item.value !== null || item.offset >= horizon);
  return log.filter((item) => item.offset >= below || isNeeded(item));
}

const logs = fc
  .array(
    fc.record({
      key: fc.constantFrom('a', 'b', 'c', 'd', 'e'),
      value: fc.constantFrom('x', 'y', 'z', null),
      isAborted: fc.constantFrom(false, false, false, true),
    }),
    { minLength: 1, maxLength: 30, size: 'max' },
  )
  .map((items) => items.map((item, offset): Item => ({ ...item, offset })));
const point = fc.nat(30);

test('sides that were compacted apart agree, and one that lacks or changes a latest value does not', async () => {
  await fc.assert(
    fc.asyncProperty(logs, fc.tuple(point, point, point, point, point), async (log, [a, b, c, d, pick]) => {
      const end = log.length + 1;
      const [theirs, ours] = [compacted(log, a, b), compacted(log, c, d)];
      const growing = { firstEnd: Math.min(pick, end) };
      expect(await offsetsThatDiffer(sideOf(theirs, end, growing), sideOf(ours, end, growing), true)).toEqual([]);
      const lasting = log.filter((item) => item.value !== null && item.isAborted !== true && isLatest(log, item));
      const victim = lasting[pick % lasting.length];
      if (victim === undefined) return;
      for (const instead of [[], [{ ...victim, value: 'other' }], [{ ...victim, isAborted: true }]]) {
        const planted = sideOf(
          ours.flatMap((item) => (item === victim ? instead : item)),
          end,
        );
        expect(await offsetsThatDiffer(sideOf(theirs, end), planted, true)).toContain(victim.offset);
        expect(await offsetsThatDiffer(planted, sideOf(theirs, end), true)).toContain(victim.offset);
      }
    }),
    { seed: 10, numRuns: 200 },
  );
});

test('without compaction, every record counts from where both sides start', async () => {
  const log = [0, 1, 2, 3].map((offset) => ({ offset, key: 'same', value: 'v' }));
  const whole = () => sideOf(log, 5);
  const trimmed = () => sideOf(log.slice(2), 5, { startOffset: 2 });
  expect(await offsetsThatDiffer(whole(), sideOf(log.toSpliced(1, 1), 5), false)).toEqual([1]);
  expect(await offsetsThatDiffer(trimmed(), whole(), false)).toEqual([]);
  expect(await offsetsThatDiffer(whole(), trimmed(), false)).toEqual([0]);
  expect(await offsetsThatDiffer(whole(), whole(), false, 3)).toEqual([3]);
  await expect(offsetsThatDiffer(whole(), sideOf(log.slice(0, 2), 3), false)).rejects.toThrow('the copy is behind');
});

test.each([
  [{ offset: 5, isOwn: false }, {}, 'equal'],
  [{ offset: 4, isOwn: false }, {}, 'pending'],
  [{ offset: 4, isOwn: false }, { sourceEndOffset: 4 }, 'equal'],
  [{ offset: 4, isOwn: false }, { isPromoted: true }, 'different'],
  [{ offset: 9, isOwn: true }, {}, 'different'],
  [{ offset: 9, isOwn: true }, { isRead: true }, 'moved'],
])('against a source that went from 5 to 7, %o with %o is %s', (held, rest, verdict) => {
  const circumstances = { isRead: false, isPromoted: false, sourceEndOffset: 10, ...rest };
  expect(judgePosition({ ...held, metadata: '' }, { least: 5, most: 7, metadata: '' }, circumstances)).toBe(verdict);
});
