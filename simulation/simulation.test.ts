import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { runBatch } from './runner/batch.js';
import { type Bundle, bundleSimulation } from './runner/bundle.js';
import { PLANTED_BUGS, type PlantedBug } from './runner/planted-bugs.js';

const QUICK_SEEDS = 400;
const TIMEOUT_MS = 300_000;

/** If a change to the broker or to the plans keeps the quick batch from one of these, the batch has gone soft. */
const MUST_REACH = [
  'a new leader was elected',
  'a new leader had records that were not committed',
  'a log was truncated',
  'a retry was recognized',
  'both sets of voters were in force',
  "a copy began anew at its leader's start",
  'retention deleted records',
  "a coordinator's log was compacted",
  'a follower was sent compacted batches',
  'a read gave compacted batches',
  'tombstones were let go',
  'a topic was deleted',
  'a frame was sent from where its records lie',
  'a follower served a fetch',
  'a write was cut off',
  'a change of a name was lost',
  'a file was renamed',
  'a pack was read',
  'a piece joined older batches',
  'a socket had a backlog',
  'a watch was reset',
  'a transaction timed out',
  'a write failed with ENOSPC',
  'a node stopped itself',
  'damage was found in the journal',
  'repaired a segment from a peer',
  'a produce got NotEnoughReplicasAfterAppend',
  'an offset commit got IllegalGeneration',
  'a partition changed owners',
  'a client deleted records',
  'a transaction of the original protocol committed',
  'a transaction of the second protocol committed',
  "a transaction's offset took effect",
  'aborted a transaction that timed out',
  'a fenced producer tried to commit',
  'a producer ran out of epochs',
  'a fetch named aborted transactions',
  'a produce waited too long for a quota',
  'a fetch was throttled',
  'records left the local disks',
  'part of an object was read',
  'tiered records expired',
  'remote segments were compacted',
  'an object was deleted',
  'a call to the object store failed',
];

describe('the broker as it is', { timeout: TIMEOUT_MS }, () => {
  let bundle: Bundle;
  beforeAll(async () => void (bundle = await bundleSimulation()));
  afterAll(() => bundle.remove());

  test('keeps its contract in a quick batch of seeds', async () => {
    const { failures, seedCount, reached } = await runBatch(bundle, { from: 0, seedCount: QUICK_SEEDS });
    expect(failures).toEqual([]);
    expect(seedCount).toBe(QUICK_SEEDS);
    expect(MUST_REACH.filter((state) => reached[state] === undefined)).toEqual([]);
  });

  test('gives one trace for one seed, whatever ran before it in the process', async () => {
    const tracesFrom = async (from: number, seedCount: number): Promise<string[]> => {
      const traces: string[] = [];
      await runBatch(bundle, { from, seedCount, onTrace: (lines) => traces.push(lines.join('\n')) });
      return traces;
    };
    const [all, later] = [await tracesFrom(0, 30), await tracesFrom(10, 20)];
    expect(later.map((trace, index) => trace === all[10 + index])).toEqual(Array.from(later, () => true));
    expect(new Set(all).size).toBe(30);
  });

  test('runs the same events whether or not it is traced', async () => {
    const plain = await runBatch(bundle, { from: 0, seedCount: 20 });
    const traced = await runBatch(bundle, { from: 0, seedCount: 20, onTrace() {} });
    expect([traced.eventCount, traced.simulatedMs]).toEqual([plain.eventCount, plain.simulatedMs]);
  });
});

describe('planted bugs', { timeout: TIMEOUT_MS }, () => {
  test.each(Object.entries(PLANTED_BUGS))('%s is caught', async (_name, bug: PlantedBug) => {
    const { substitutions, breaks, seedsMax, firstSeed = 0 } = bug;
    const bundle = await bundleSimulation(substitutions);
    try {
      const search = async (from: number) =>
        (await runBatch(bundle, { from, seedCount: seedsMax - from, failuresMax: 1 })).failures;
      let failures = await search(firstSeed);
      // A bug may also wedge a cluster, which does not show that its own rule works.
      while (failures[0]?.rule === 'progress') failures = await search(failures[0].seed + 1);
      expect(failures).toHaveLength(1);
      expect(breaks, JSON.stringify(failures[0])).toContain(failures[0]!.rule);
    } finally {
      bundle.remove();
    }
  });

  test('a substitution that no longer matches fails the build', async () => {
    const gone = { path: 'src/node.ts', from: 'no such text', to: '' };
    await expect(bundleSimulation([gone])).rejects.toThrow('src/node.ts holds no such text 0 times');
    await expect(bundleSimulation([{ ...gone, path: 'src/moved.ts' }])).rejects.toThrow('is not in the bundle');
  });
});
