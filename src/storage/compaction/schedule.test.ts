import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { agedOffset, mayLend, UNCOMPACTED, withMilestone } from './progress.js';
import { Schedule } from './schedule.js';

const POLICY = {
  minCompactionLagMs: 0,
  maxCompactionLagMs: Infinity,
  minCleanableDirtyRatio: 0.5,
  segmentMs: Infinity,
};

/** Segment N holds ten offsets and a hundred bytes, from the time 1000 N. */
function logOf(segmentCount: number, cleanOffset: number, endOffset = 10 * segmentCount) {
  const segments = Array.from({ length: segmentCount }, (_, serial) => ({
    serial,
    baseOffset: 10 * serial,
    endOffset: 10 * serial + 10,
    fileBytes: 4096,
    dataBytes: 100,
    maxTimestamp: 1000 * serial,
    writtenMs: 1000 * serial,
  }));
  return { segments, endOffset, compaction: { ...UNCOMPACTED, cleanOffset } };
}

describe('a pass', () => {
  test('is due once enough of what it may touch is new', () => {
    const goalOf = (cleanOffset: number, limitOffset: number) =>
      new Schedule().goalOffset(logOf(4, cleanOffset), POLICY, limitOffset, 9000);
    expect([goalOf(20, 40), goalOf(25, 40), goalOf(20, 30), goalOf(0, 5)]).toEqual([40, 25, 20, 5]);
  });

  test('stops short of the first segment with a young record', () => {
    const policy = { ...POLICY, minCompactionLagMs: 1500 };
    expect([1000, 3000, 4500].map((nowMs) => new Schedule().goalOffset(logOf(4, 0), policy, 40, nowMs))).toEqual([
      0, 20, 40,
    ]);
  });

  test('is not held back by a timestamp in the future', () => {
    const log = logOf(4, 0);
    log.segments[0]!.maxTimestamp = Number.MAX_SAFE_INTEGER;
    const policy = { ...POLICY, minCompactionLagMs: 1500 };
    expect([1000, 4500].map((nowMs) => new Schedule().goalOffset(log, policy, 40, nowMs))).toEqual([0, 40]);
  });

  test('is due after the longest lag, however little is new', () => {
    const [schedule, policy] = [new Schedule(), { ...POLICY, maxCompactionLagMs: 500 }];
    const log = logOf(4, 40, 41);
    expect([9000, 9499, 9500].map((nowMs) => schedule.sealOffset(log, policy, 40, nowMs))).toEqual([0, 0, 41]);
    expect(schedule.goalOffset(log, policy, 41, 9500)).toBe(41);
  });

  test('is not made due by a segment that rolls of old age', () => {
    const [schedule, policy] = [new Schedule(), { ...POLICY, segmentMs: 500 }];
    expect(schedule.sealOffset(logOf(4, 30), policy, 30, 3500)).toBe(40);
    expect(schedule.goalOffset(logOf(4, 30), policy, 40, 3500)).toBe(30);
  });
});

test('a few milestones tell what has been clean for long enough, never early and little late', () => {
  const RETENTION_MS = 800;
  const property = fc.property(fc.array(fc.integer({ min: 1, max: 60 }), { maxLength: 200, size: 'max' }), (pauses) => {
    const times: number[] = [];
    let progress = UNCOMPACTED;
    for (const pauseMs of pauses) {
      const nowMs = (times.at(-1) ?? 0) + pauseMs;
      progress = withMilestone({ ...progress, cleanOffset: times.push(nowMs) }, nowMs, RETENTION_MS);
      const countOlder = (ageMs: number) => times.filter((time) => nowMs - time >= ageMs).length;
      const offset = agedOffset(progress, nowMs, RETENTION_MS);
      expect(offset).toBeLessThanOrEqual(countOlder(RETENTION_MS));
      expect(offset).toBeGreaterThanOrEqual(countOlder(RETENTION_MS * 1.125));
      expect(progress.milestones.length).toBeLessThan(20);
    }
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ['as clean', { cleanOffset: 50, horizonOffset: 20 }, 10, true],
  ['cleaner', { cleanOffset: 90, horizonOffset: 20 }, 10, true],
  ['less clean', { cleanOffset: 40, horizonOffset: 20 }, 10, false],
  ['less clean, past what the borrower has compacted', { cleanOffset: 0, horizonOffset: 0 }, 50, true],
  ['short of tombstones that the borrower keeps', { cleanOffset: 50, horizonOffset: 30 }, 10, false],
  ['short only of earlier tombstones', { cleanOffset: 50, horizonOffset: 30 }, 30, true],
])('a lender that is %s', (_case, lender, offset, expected) => {
  expect(mayLend({ ...UNCOMPACTED, ...lender }, { cleanOffset: 50, horizonOffset: 20 }, offset)).toBe(expected);
});
