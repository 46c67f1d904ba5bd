import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { systemRandom } from '../platform/random.js';
import { RequestFailure } from './client.js';
import { Prober } from './prober.js';
import { total } from './reconcile.js';

/** Two logs and a group. `faults` says for each call whether it works, fails before its effect or fails after it. */
class Model {
  logs = [[], []];
  startOffset = 0;
  commits = [];
  faults = [];
  dedupes = true;
  producerCount = 0;

  step(effect) {
    const fault = this.faults.shift();
    if (fault === 'before') throw new RequestFailure('Any', ErrorCode.NotLeaderOrFollower);
    const result = effect();
    if (fault === 'after') throw new RequestFailure('Any');
    return result;
  }

  newProducerId = async () => this.step(() => this.producerCount++);
  commit = async (marks) => this.step(() => void (this.commits = marks));
  committed = async (indexes) => this.step(() => indexes.map((index) => this.commits[index]));

  publish = async (index, sending) =>
    this.step(() => {
      const log = this.logs[index];
      const last = log.findLast(({ producerId }) => producerId === sending.producerId);
      if (last !== undefined && sending.sequence > last.sequence + 1)
        throw new RequestFailure('Produce', ErrorCode.OutOfOrderSequenceNumber);
      const isRetry = this.dedupes && last?.sequence === sending.sequence;
      return { offset: isRetry ? log.indexOf(last) : log.push(sending) - 1, logStartOffset: this.startOffset };
    });

  consume = async (index, from, last) =>
    this.step(() => {
      if (from < this.startOffset) throw new RequestFailure('Fetch', ErrorCode.OffsetOutOfRange);
      return this.logs[index].map(({ id }, offset) => ({ id, offset })).slice(from, last + 1);
    });

  newProber(topicId = 'first') {
    return new Prober(this, topicId, { clock: { wallMs: () => 1 }, random: systemRandom });
  }
}

async function finish(prober, count = 1) {
  const findings = [];
  for (let attempts = 0; findings.length < count; attempts++) {
    expect(attempts).toBeLessThan(100);
    await prober.attempt().then(
      (found) => findings.push(found),
      (error) => expect(error).toBeInstanceOf(RequestFailure),
    );
  }
  return total(findings);
}

const NOTHING = { lostCount: 0, duplicateCount: 0 };

test('failed requests, unknown outcomes and restarts raise no alarm', async () => {
  const attempt = fc.record({
    restarts: fc.constantFrom(false, false, false, true),
    faults: fc.array(fc.constantFrom(undefined, undefined, undefined, 'before', 'after'), { maxLength: 7 }),
  });
  await fc.assert(
    fc.asyncProperty(fc.array(attempt, { maxLength: 20 }), async (attempts) => {
      const model = new Model();
      let prober = model.newProber();
      for (const { restarts, faults } of attempts) {
        if (restarts) prober = model.newProber();
        model.faults = [...faults];
        expect(await prober.attempt().catch(() => NOTHING)).toEqual(NOTHING);
      }
      expect(await finish(prober, 2)).toEqual(NOTHING);
    }),
    { seed: 7, numRuns: 300 },
  );
});

test.each([
  { index: 0, restarts: false },
  { index: 1, restarts: false },
  { index: 0, restarts: true },
])('the lost end of partition $index is counted once, with restarts $restarts', async ({ index, restarts }) => {
  const model = new Model();
  const prober = model.newProber();
  await finish(prober, 3);
  model.logs[index].pop();
  expect(await finish(restarts ? model.newProber() : prober, 3)).toEqual({ lostCount: 1, duplicateCount: 0 });
});

test('a lost commit is counted once', async () => {
  const model = new Model();
  const prober = model.newProber();
  await finish(prober);
  const older = model.commits;
  await finish(prober);
  model.commits = older;
  expect(await finish(prober, 3)).toEqual({ lostCount: 1, duplicateCount: 0 });
});

test('a retry that is stored again is counted once', async () => {
  const model = new Model();
  const prober = model.newProber();
  await finish(prober);
  model.dedupes = false;
  model.faults = [undefined, 'after'];
  expect(await finish(prober, 3)).toEqual({ lostCount: 0, duplicateCount: 1 });
});

test('what retention took is not lost', async () => {
  const model = new Model();
  const prober = model.newProber();
  await finish(prober, 2);
  model.startOffset = 2;
  expect(await finish(prober, 2)).toEqual(NOTHING);
});

test('a probe that outlasts the retention of its own record is given up', async () => {
  const model = new Model();
  const prober = model.newProber();
  model.faults = [undefined, undefined, undefined, undefined, 'after'];
  await expect(prober.attempt()).rejects.toThrow('no reply');
  model.startOffset = 1;
  expect(await finish(prober, 2)).toEqual(NOTHING);
});

test('the commits of a deleted topic, from a coordinator that is behind, are no loss in the next', async () => {
  const model = new Model();
  await finish(model.newProber(), 3);
  model.logs = [[], []];
  const prober = model.newProber('second');
  await expect(prober.attempt()).rejects.toBeInstanceOf(RequestFailure);
  model.commits = [];
  expect(await finish(prober, 2)).toEqual(NOTHING);
});
