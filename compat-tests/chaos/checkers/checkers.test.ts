import { describe, expect, test } from 'vitest';
import type { Sighting } from '../../support/checkers/history.js';
import { checkCopies } from './copies.js';
import { checkCounters, newTally, type Tally } from './counters.js';
import { checkCommittedOffsets, checkGenerations, checkLatestOffsets, type Commit } from './offsets.js';
import { checkRecords, identify, type RecordHistory, valueOf, type Violation } from './records.js';

const kindsOf = (violations: readonly Violation[]) => [...new Set(violations.map(({ kind }) => kind))];

describe('copies', () => {
  const log = (partition: number, ...sequences: number[]) =>
    sequences.map((sequence, index) => identify(valueOf('w', sequence), partition, 2 * index));
  const check = (seen: Sighting[]) => kindsOf(checkCopies(log(0, 0, 1, 2), seen));

  test('a consumer may read the same offsets again', () => {
    expect(check([...log(1, 0, 1), ...log(1, 0, 1, 2)])).toEqual([]);
  });

  test.each([
    ['copied twice', [0, 1, 1, 2]],
    ['not copied', [0, 2]],
    ['reordered', [0, 2, 1]],
    ['phantom', [0, 1, 2, 3]],
  ])('%s: the output is %j', (kind, sequences) => {
    expect(check(log(1, ...sequences))).toEqual([kind]);
  });
});

describe('records', () => {
  const at = (sequence: number, offset: number): Sighting => identify(valueOf('w', sequence), 0, offset);
  const log = (...sequences: number[]) => sequences.map(at);
  const check = (changes: Partial<RecordHistory>) => {
    const healthy = { sentCounts: new Map([['w', 4]]), acknowledged: log(0, 1, 2), stored: log(0, 1, 2) };
    return kindsOf(checkRecords({ ...healthy, worked: new Map(), ...changes }));
  };
  const group = (...offsets: number[]) => new Map([['g', offsets.map((offset) => at(offset, offset))]]);
  const flipped = valueOf('w', 3).fill('?', 150, 151);

  test('an unacknowledged record may be stored or not, and work may be repeated', () => {
    expect(check({ worked: group(0, 1, 0, 1, 2) })).toEqual([]);
    expect(check({ stored: log(0, 1, 2, 3) })).toEqual([]);
  });

  test.each<[string, string, Partial<RecordHistory>]>([
    ['lost', 'an acknowledged record is missing', { stored: log(0, 1) }],
    ['doubled', 'a record is stored twice', { stored: log(0, 1, 2, 2) }],
    ['reordered', 'records are swapped', { acknowledged: [], stored: log(0, 2, 1) }],
    ['moved', 'a record is not where its writer was told', { acknowledged: [at(1, 2)] }],
    ['gap', 'an offset is left out', { stored: [...log(0, 1, 2), at(3, 4)] }],
    ['phantom', 'a record was never sent', { stored: log(0, 1, 2, 4) }],
    ['phantom', 'a byte has changed', { stored: [...log(0, 1, 2), identify(flipped, 0, 3)] }],
    ['phantom', 'a group worked on what the log lacks', { worked: group(0, 1, 2, 3) }],
    ['skipped', 'a group jumped ahead', { worked: group(0, 2) }],
    ['skipped', 'a group never reached the end', { worked: group(0, 1) }],
  ])('%s: %s', (kind, _, changes) => {
    expect(check(changes)).toEqual([kind]);
  });
});

describe('offsets', () => {
  const reading = (offset: number, startMs: number, endMs = startMs + 1) => {
    return { groupId: 'g', partition: 0, offset, startMs, endMs };
  };
  const commit = (offset: number, startMs: number, changes: Partial<Commit> = {}): Commit => {
    return { ...reading(offset, startMs), generationId: 1, outcome: 'acknowledged', ...changes };
  };
  const check = (commits: Commit[], ...readings: ReturnType<typeof reading>[]) =>
    kindsOf(checkCommittedOffsets(commits, readings));
  const unsure = commit(9, 20, { outcome: 'unknown' });

  test('overlapping requests, unknown outcomes and a deliberate rewind are allowed', () => {
    expect(check([commit(5, 10), commit(9, 20)], reading(-1, 0), reading(5, 19, 30), reading(9, 40))).toEqual([]);
    expect(check([commit(5, 10, { endMs: 30 }), commit(9, 20)], reading(9, 25), reading(5, 40))).toEqual([]);
    expect(check([commit(5, 10), unsure], reading(5, 30), reading(9, 40))).toEqual([]);
    expect(check([commit(9, 10), commit(5, 20)], reading(9, 15), reading(5, 30))).toEqual([]);
  });

  test('an acknowledged or observed commit cannot be undone', () => {
    const movedBack = ['committed offset moved back'];
    expect(check([commit(5, 10), commit(9, 20)], reading(5, 30))).toEqual(movedBack);
    expect(check([commit(5, 10)], reading(-1, 30))).toEqual(movedBack);
    expect(check([commit(5, 10), unsure], reading(9, 30), reading(5, 40))).toEqual(movedBack);
  });

  test('an offset needs a commit that had been sent and was not refused', () => {
    expect(check([commit(5, 10, { outcome: 'refused' })], reading(5, 30))).toEqual(['phantom commit']);
    expect(check([commit(5, 40)], reading(5, 30))).toEqual(['phantom commit']);
  });

  test('an old generation cannot commit after a newer one', () => {
    const newer = commit(9, 10, { generationId: 2 });
    expect(kindsOf(checkGenerations([newer, commit(5, 20)]))).toEqual(['stale commit accepted']);
    expect(checkGenerations([newer, commit(5, 20, { outcome: 'refused' }), commit(5, 5, { endMs: 30 })])).toEqual([]);
  });

  test('the latest offset cannot fall', () => {
    expect(kindsOf(checkLatestOffsets([reading(9, 10), reading(5, 20)]))).toEqual(['latest offset moved back']);
    expect(checkLatestOffsets([reading(9, 10), reading(5, 5, 30)])).toEqual([]);
  });
});

describe('counters', () => {
  const tally: Tally = {
    ...newTally(),
    produceErrors: new Map([['Late', 3]]),
    fetchErrors: new Map([['Late', 1]]),
    commitErrors: new Map([['Stale', 1]]),
    duplicates: { min: 2, max: 3 },
    appendedRecords: { min: 10, max: 10 },
  };
  const honest = {
    'quorate_refusals_total{tenant="default",operation="produce",reason="Late"}': 2,
    'quorate_unknown_outcomes_total{tenant="default",reason="Late"}': 1,
    'quorate_refusals_total{tenant="default",operation="fetch",reason="Late"}': 5,
    'quorate_group_refusals_total{tenant="default",reason="Stale"}': 1,
    'quorate_duplicate_batches_total{tenant="default"}': 2,
    'quorate_produced_records_total{tenant="default"}': 10,
    'quorate_produced_records_total{tenant="_canary"}': 4,
  };
  const check = (changes: Record<string, number>) =>
    checkCounters(tally, new Map(Object.entries({ ...honest, ...changes })));

  test('counters that match the replies pass', () => {
    expect(check({})).toEqual([]);
  });

  test.each([
    ['quorate_refusals_total{tenant="default",operation="produce",reason="Late"}', 1],
    ['quorate_unknown_outcomes_total{tenant="default",reason="Late"}', 2],
    ['quorate_refusals_total{tenant="default",operation="produce",reason="NeverSent"}', 1],
    ['quorate_refusals_total{tenant="default",operation="fetch",reason="Late"}', 0],
    ['quorate_group_refusals_total{tenant="default",reason="Stale"}', 0],
    ['quorate_duplicate_batches_total{tenant="default"}', 1],
    ['quorate_duplicate_batches_total{tenant="default"}', 4],
    ['quorate_produced_records_total{tenant="default"}', 11],
  ])('%s at %d is caught', (series, value) => {
    expect(kindsOf(check({ [series]: value }))).toEqual(['miscounted']);
  });
});
