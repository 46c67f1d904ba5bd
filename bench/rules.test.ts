import { describe, expect, it } from 'vitest';
import { findLaggard, isAtRestingLevel, isSteady, type Window } from './rules.js';

function windows(change: (index: number) => Partial<Window> = () => ({}), length = 10): Window[] {
  const level = { seconds: 1, payloadBytes: 100, cpuSeconds: 2, compilerSeconds: 0 };
  return Array.from({ length }, (_, index) => ({
    ...level,
    driverCpuSeconds: 0,
    machineCpuSeconds: 2,
    ...change(index),
  }));
}

function atRates(...rates: number[]): Window[] {
  return windows((index) => ({ payloadBytes: rates[index]! }), rates.length);
}

describe('a warm-up', () => {
  it('ends once the rate has levelled off', () => {
    expect(isSteady(windows((index) => ({ payloadBytes: index < 2 ? 10 : 100 })))).toBe(true);
  });

  it.each([
    ['it has barely begun', windows(undefined, 9)],
    ['the rate is falling', atRates(245, 245, 245, 245, 245, 245, 245, 233, 124, 118)],
    ['the rate has fallen and stays low', atRates(245, 245, 245, 120, 120, 120, 120, 120, 120, 120)],
    ['a climb has only paused', atRates(63, 58, 60, 62, 73, 92, 80, 89, 81, 78)],
    ['the rate is climbing', windows((index) => ({ payloadBytes: 100 + 5 * index, cpuSeconds: 2 + index }))],
    ['the cost is falling', windows((index) => ({ cpuSeconds: 2 - 0.05 * index }))],
    ['the compiler is busy', windows(() => ({ compilerSeconds: 0.5 }))],
    ['nothing is acknowledged', windows(() => ({ payloadBytes: 0 }))],
  ])('goes on while %s', (_, seen) => {
    expect(isSteady(seen)).toBe(false);
  });
});

describe('a run', () => {
  const node = { read: 9e6, stored: 9e6 };
  const keptUp = { acknowledgedBytes: 9e6, verifiedBytes: 9e6, nodes: [node, node, node], isInSync: true };

  it('counts when everyone kept up', () => {
    expect(findLaggard(keptUp)).toBeUndefined();
  });

  it.each([
    ['a reader was 1.0 MB behind', { verifiedBytes: 8e6 }],
    ['a replica was 2.0 MB behind', { nodes: [node, node, { read: 7e6, stored: 14e6 }] }],
    ['a replica was 3.0 MB behind', { nodes: [node, { read: 9e6, stored: 6e6 }, node] }],
    ['a replica fell out of sync or a leader moved', { isInSync: false }],
  ])('does not count when %s', (reason, change) => {
    expect(findLaggard({ ...keptUp, ...change })).toBe(reason);
  });
});

it('a system rests once its use of CPU is level, but not while that falls or is high', () => {
  expect(isAtRestingLevel([0.8, 0.7, 0.9, 0.8, 0.8, 0.9, 0.7, 0.8])).toBe(true);
  expect(isAtRestingLevel([0.8, 0.8, 0.8, 0.8])).toBe(false);
  expect(isAtRestingLevel([1.9, 1.8, 1.6, 1.4, 1.2, 1, 0.9, 0.8])).toBe(false);
  expect(isAtRestingLevel([1.9, 1.9, 1.9, 1.9, 1.9, 1.9, 1.9, 1.9])).toBe(false);
});
