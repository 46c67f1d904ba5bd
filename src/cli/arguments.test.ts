import { expect, test } from 'vitest';
import { parseTime } from './arguments.js';

const NOON_MS = Date.UTC(2026, 4, 1, 12);

test.each([
  ['2026-05-01T12:00Z', NOON_MS],
  ['2026-05-01 12:00:00.250 utc', NOON_MS + 250],
  ['2026-05-01T14:00:00+02:00', NOON_MS],
  ['2026-05-01 07:00 -0500', NOON_MS],
  [String(NOON_MS), NOON_MS],
  ['90 minutes ago', NOON_MS - 5_400_000],
  ['1.5h ago', NOON_MS - 5_400_000],
  ['0', 0],
])('%s is a time', (text, timeMs) => {
  expect(parseTime(text, NOON_MS, '--time')).toBe(timeMs);
});

test.each(['2026-05-01T12:00', '2026-05-01', '01/05/2026', '2026-02-30T12:00Z', '1777636800', '2026', '5 ago', ''])(
  '%j is refused, as it could mean several times or none',
  (text) => expect(() => parseTime(text, NOON_MS, '--time')).toThrow('allowed: a time with its zone'),
);
