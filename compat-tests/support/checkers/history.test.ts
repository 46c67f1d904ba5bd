import { describe, expect, test } from 'vitest';
import { type Anomaly, checkConsumer, checkLog, type Sighting } from './history.js';

const at = (offset: number, sequence: number, partition = 0, writer = 'w'): Sighting => ({
  writer,
  sequence,
  partition,
  offset,
});
const log = (...sequences: number[]) => sequences.map((sequence, offset) => at(offset, sequence));
const kinds = (anomalies: Anomaly[]) => anomalies.map(({ kind, record }) => `${kind} ${record.sequence}`);

describe('checkLog', () => {
  test('accepts unacknowledged records, whether stored or not', () => {
    expect(checkLog([at(0, 0), at(2, 3)], log(0, 1, 3))).toEqual([]);
  });

  test('orders each writer within each partition only', () => {
    const stored = [at(0, 5), at(1, 0, 0, 'other'), at(0, 1, 1)];
    expect(checkLog(stored, stored)).toEqual([]);
  });

  test.each([
    ['a lost tail', log(0, 1, 2), log(0, 1), ['lost 2']],
    ['an overwritten record', log(0, 1), log(0, 2), ['lost 1']],
    ['a duplicate', log(0, 1), log(0, 1, 1), ['doubled 1']],
    ['a duplicate that was never acknowledged', [], log(0, 0), ['doubled 0']],
    ['a reordering', log(0, 2, 1), log(0, 2, 1), ['reordered 1']],
    ['a wrong offset in an acknowledgement', [at(0, 1)], log(0, 1), ['moved 1']],
    ['a wrong partition in an acknowledgement', [at(0, 0, 1)], log(0), ['moved 0']],
    ['an unused offset', [], [at(0, 0), at(2, 1)], ['gap 1']],
  ])('catches %s', (_, acknowledged, stored, expected) => {
    expect(kinds(checkLog(acknowledged, stored))).toEqual(expected);
  });
});

describe('checkConsumer', () => {
  test('accepts redelivery', () => {
    expect(checkConsumer([...log(0, 1), ...log(0, 1, 2)], log(0, 1, 2))).toEqual([]);
  });

  test.each([
    ['a skipped record', [at(0, 0), at(2, 2)], ['skipped 2']],
    ['a missed end', log(0, 1), ['lost 2']],
    ['a record that was later truncated', [...log(0, 7), ...log(0, 1, 2)], ['phantom 7']],
    ['delivery out of order', [at(1, 1), at(0, 0), at(2, 2)], ['skipped 1']],
  ])('catches %s', (_, consumed, expected) => {
    expect(kinds(checkConsumer(consumed, log(0, 1, 2)))).toEqual(expected);
  });
});
