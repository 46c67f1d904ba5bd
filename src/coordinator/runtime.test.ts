import { describe, expect, it } from 'vitest';
import { batchRecordCount } from '../../wire/batch.js';
import { errorName } from '../../wire/errors.js';
import { encodeBatch } from '../../wire/records.js';
import { ManualClock } from '../platform/testing/manual-clock.js';
import { silentLogger } from '../telemetry/logger.js';
import { RUNTIME_LIMITS, type RuntimeLimits } from './runtime-limits.js';
import { CoordinatorRuntime } from './runtime.js';
import { Parked, type RecordCodec, type StateMachine } from './state-machine.js';
import { FakeLog } from './testing/fake-log.js';
import { type Pending, watch } from './testing/pending.js';

type Entry = readonly [key: string, value: string | null];

const codec: RecordCodec<Entry> = {
  encode: ([key, value]) => ({ key: Buffer.from(key), value: value === null ? null : Buffer.from(value) }),
  decode: ({ key, value }) => {
    if (key.toString() === 'unreadable') throw new Error('unknown format');
    return [key.toString(), value?.toString() ?? null];
  },
};

class Dictionary implements StateMachine<Entry> {
  readonly entries = new Map<string, string>();

  replay([key, value]: Entry): void {
    if (value === null) this.entries.delete(key);
    else this.entries.set(key, value);
  }

  loaded(): void {}
}

class Rig {
  readonly clock = new ManualClock();
  readonly log = new FakeLog();
  readonly failures: string[] = [];
  readonly runtime: CoordinatorRuntime<Dictionary, Entry>;
  leadership = this.log.elect();

  constructor(limits: Partial<RuntimeLimits> = {}) {
    this.runtime = new CoordinatorRuntime({
      topicName: 'words',
      codec,
      createMachine: () => new Dictionary(),
      isElected: (index) => index === 0,
      limits: { ...RUNTIME_LIMITS, ...limits },
      clock: this.clock,
      logger: silentLogger,
      fail: (error) => this.failures.push(error.message),
    });
  }

  async begin(survivorCount = 0): Promise<this> {
    this.leadership.end();
    this.runtime.ended(0);
    this.leadership = this.log.elect(survivorCount);
    this.runtime.began(0, this.leadership);
    await this.clock.settle();
    return this;
  }

  write(...records: Entry[]): Pending<string> {
    return watch(this.runtime.write(0, () => ({ records, reply: 'done' }), errorName));
  }

  read(key: string): Pending<string> {
    return watch(this.runtime.read(0, ({ entries }) => entries.get(key) ?? 'nothing', errorName));
  }

  park(parked = new Parked<string>()): Pending<string> {
    return watch(this.runtime.write(0, () => ({ records: [], reply: parked }), errorName));
  }

  async values(...pendings: Pending<string>[]): Promise<(string | undefined)[]> {
    await this.clock.settle();
    return pendings.map(({ value }) => value);
  }
}

describe('replies', () => {
  it('wait for the commit, even those that wrote nothing', async () => {
    const rig = await new Rig().begin();
    rig.leadership.hold('commits');
    const write = rig.write(['a', '1']);
    await rig.clock.settle();
    const later = [rig.write(), rig.read('a')];
    expect(await rig.values(write, ...later)).toEqual([undefined, undefined, undefined]);
    rig.leadership.release();
    expect(await rig.values(write, ...later)).toEqual(['done', 'done', '1']);
  });

  it('to reads wait for confirmation, and show nothing written since', async () => {
    const rig = await new Rig().begin();
    rig.leadership.hold('confirmations');
    const read = rig.read('a');
    await rig.clock.settle();
    expect(await rig.values(read, rig.write(['a', '1']))).toEqual([undefined, 'done']);
    rig.leadership.release();
    expect(await rig.values(read)).toEqual(['nothing']);
  });

  it('that were parked wait for the records of the operation that answers them', async () => {
    const rig = await new Rig().begin();
    const parked = new Parked<string>();
    const reply = rig.park(parked);
    rig.leadership.hold('commits');
    const answer = () => {
      parked.answer('woken');
      return { records: [['a', '1'] as const], reply: 'done' };
    };
    watch(rig.runtime.write(0, answer, errorName));
    expect(await rig.values(reply)).toEqual([undefined]);
    rig.leadership.release();
    expect(await rig.values(reply)).toEqual(['woken']);
  });

  it('all fail when leadership ends, and no timer is left', async () => {
    const rig = await new Rig().begin();
    rig.leadership.hold('commits');
    const waiting = [rig.write(['a', '1']), rig.park()];
    await rig.clock.settle();
    waiting.push(rig.write(['b', '1']), rig.read('a'));
    rig.runtime.ended(0);
    expect(await rig.values(...waiting)).toEqual(Array(4).fill('NotCoordinator'));
    expect(rig.clock.timerCount).toBe(0);
    await rig.begin();
    expect(await rig.values(rig.read('a'))).toEqual(['nothing']);
  });

  it('give up on a slow commit, which may still happen', async () => {
    const rig = await new Rig().begin();
    rig.leadership.hold('commits');
    const write = rig.write(['a', '1']);
    await rig.clock.advance(RUNTIME_LIMITS.commitTimeoutMs - 1);
    expect(write.value).toBeUndefined();
    await rig.clock.advance(1);
    expect(await rig.values(write, rig.read('a'))).toEqual(Array(2).fill('CoordinatorNotAvailable'));
    rig.leadership.release();
    await rig.clock.settle();
    expect(await rig.values(rig.read('a'))).toEqual(['1']);
  });

  it('are refusals without a quorum, parked ones too', async () => {
    const rig = await new Rig().begin();
    const parked = rig.park();
    rig.leadership.hasQuorum = false;
    const write = rig.write(['a', '1']);
    await rig.clock.advance(500);
    expect(await rig.values(write, parked)).toEqual(Array(2).fill('CoordinatorNotAvailable'));
    expect(rig.log.endOffset).toBe(0);
  });

  it.each([{ waitersMax: 2 }, { uncommittedBytesMax: 50 }])('are refusals beyond %o', async (limits) => {
    const rig = await new Rig(limits).begin();
    const writes = [rig.write(['a', '1']), rig.write(['b', '1']), rig.write(['c', '1'])];
    expect(await rig.values(...writes)).toEqual(['done', 'done', 'CoordinatorNotAvailable']);
    expect(await rig.values(rig.write(['c', '1']))).toEqual(['done']);
  });
});

describe('batches', () => {
  it('hold the records of a whole turn, and never split an operation', async () => {
    const rig = await new Rig({ sliceBytes: 110 }).begin();
    rig.write(['a', '1']);
    rig.write(['b', '1'], ['c', '1']);
    rig.write(...'defghi'.split('').map((key): Entry => [key, '1']));
    await rig.clock.settle();
    expect(rig.log.batches.map((batch) => batchRecordCount(batch, 0))).toEqual([3, 6]);
  });
});

describe('loading', () => {
  it('holds requests from before it began, and refuses other partitions at once', async () => {
    const rig = new Rig();
    const early = rig.write(['a', '1']);
    const elsewhere = watch(rig.runtime.read(1, () => 'served', errorName));
    expect(await rig.values(early, elsewhere)).toEqual([undefined, 'NotCoordinator']);
    rig.runtime.began(0, rig.leadership);
    expect(await rig.values(early)).toEqual(['done']);
  });

  it('takes a turn for each slice, and tells requests when it takes too long', async () => {
    const rig = await new Rig({ sliceBytes: 1 }).begin();
    for (const key of 'abc') rig.write([key, '1']);
    await rig.clock.settle();
    const next = rig.log.elect();
    rig.runtime.began(0, next);
    const read = rig.read('c');
    await rig.clock.turn();
    next.hold('reads');
    await rig.clock.advance(RUNTIME_LIMITS.loadWaitMs);
    const patient = rig.read('c');
    next.release();
    expect(await rig.values(read, patient)).toEqual(['CoordinatorLoadInProgress', '1']);
  });

  it('stops quietly when leadership ends', async () => {
    const rig = await new Rig().begin();
    await rig.values(rig.write(['a', '1']));
    const next = rig.log.elect();
    next.hold('reads');
    rig.runtime.began(0, next);
    const read = rig.read('a');
    next.end();
    await rig.clock.settle();
    rig.runtime.ended(0);
    expect(await rig.values(read)).toEqual(['NotCoordinator']);
    expect(rig.failures).toEqual([]);
    expect(rig.clock.timerCount).toBe(0);
  });

  it('stops the node at a record that it cannot read', async () => {
    const rig = new Rig();
    rig.leadership.append(encodeBatch([{ key: Buffer.from('unreadable'), value: null, timestampMs: 0 }]));
    await rig.begin();
    expect(rig.failures).toEqual(['coordinator of words-0 failed: unknown format']);
    expect(await rig.values(rig.read('a'))).toEqual(['NotCoordinator']);
  });
});

it('an operation that writes an entity several times is charged only for the last', async () => {
  const rig = await new Rig().begin();
  const large = 'x'.repeat(5 * 1024 * 1024);
  const write = rig.write(['a', large], ['b', large], ['b', null], ['a', `${large}!`], ['c', null], ['c', '1']);
  expect(await rig.values(write)).toEqual(['done']);
  await rig.begin();
  const [a, ...others] = await rig.values(rig.read('a'), rig.read('b'), rig.read('c'));
  expect([a?.at(-1), ...others]).toEqual(['!', 'nothing', '1']);
});
