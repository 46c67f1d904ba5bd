// Random schedules against a model that knows only this: which records have succeeded or been skipped.
import assert from 'node:assert/strict';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import { Refusal } from '../../control/refusal.js';
import { type Delivered, GROUP, OPERATOR, RetryRig, type RigMember } from './testing/rig.js';

const PARTITIONS = [0, 1];
const KEYS = ['a', 'b', 'c', 'long'.repeat(30), null];
const ACTIONS = [
  ...Array<'produce'>(3).fill('produce'),
  ...Array<'fetch'>(4).fill('fetch'),
  ...Array<'succeed'>(6).fill('succeed'),
  ...Array<'fail'>(3).fill('fail'),
  ...Array<'commit'>(3).fill('commit'),
  ...(['wait', 'wait', 'poison', 'join', 'crash', 'reload', 'cut', 'compact', 'expire', 'redrive', 'skip'] as const),
];

interface Worker {
  readonly member: RigMember;
  hand: Delivered[];
  /** What it has dealt with and has yet to commit. */
  owed: Delivered[];
}

class World {
  readonly rig: RetryRig;
  readonly workers: Worker[] = [];
  readonly done = new Set<string>();
  private joinCount = 0;
  private redriveCount = 0;
  /** The next write is lost with its coordinator. */
  private isCutting = false;

  constructor(private readonly settings: Partial<Settings>) {
    this.rig = new RetryRig({ 'retry.backoff.ms': 100, 'retry.max.attempts': 3, ...settings });
  }

  async act(action: (typeof ACTIONS)[number], choice: number): Promise<void> {
    const { rig, workers } = this;
    const worker = workers[choice % workers.length];
    if (action === 'produce')
      rig.produce(
        [1, 5, 25].map((step) => KEYS[Math.floor(choice / step) % KEYS.length]!),
        choice % 2,
      );
    else if (action === 'wait') await rig.node.clock.advance(choice % 400);
    else if (action === 'reload') await rig.node.failOver();
    else if (action === 'cut') this.isCutting = true;
    else if (action === 'compact') rig.node.log.compact();
    else if (action === 'expire') for (const each of PARTITIONS) rig.startOffsets[each] = rig.committed(each) ?? 0;
    else if (action === 'redrive') await this.redrive();
    else if (action === 'skip') await this.skip(choice);
    else if (action === 'join' || worker === undefined) await this.join();
    else if (action === 'crash') await this.crash(worker);
    else if (action === 'fetch') await this.fetch(worker);
    else if (action === 'commit') await this.commit(worker);
    else await this.work(worker, action);
  }

  /** With sound handlers and an operator who redrives, everything must get done, and nothing must be left behind. */
  async heal(): Promise<void> {
    const { rig } = this;
    this.isCutting = false;
    const isOver = (): boolean => this.missing().length === 0 && rig.lanes.length === 0;
    for (let round = 0; round < 300 && !isOver(); round++) {
      if (this.workers.length === 0) await this.join();
      for (const worker of Array.from(this.workers)) {
        await this.fetch(worker);
        while (worker.hand.length > 0) await this.work(worker, 'succeed');
        await this.commit(worker);
      }
      if (rig.lanes.some((lane) => lane.dead.size > 0)) await this.redrive();
      // A skipped record is remembered until a commit passes it.
      for (const lane of rig.lanes) if (lane.skipped.size > 0) rig.produce(['z'], lane.partitionIndex);
      await rig.node.clock.advance(round < 100 ? 200 : 2000);
    }
  }

  missing(): string[] {
    return this.rig.source
      .flatMap((log, partition) => log.map(({ offset }) => `${partition}:${offset}`))
      .filter((id) => !this.done.has(id));
  }

  private async join(): Promise<void> {
    if (this.workers.length < 3)
      this.workers.push({ member: await this.rig.join(`m${++this.joinCount}`), hand: [], owed: [] });
  }

  private async crash(worker: Worker): Promise<void> {
    this.workers.splice(this.workers.indexOf(worker), 1);
    worker.hand = [];
    worker.owed = [];
    await worker.member.leave();
  }

  /** It may fetch ahead of its work, and gives up what it holds of a partition that it loses. */
  private async fetch(worker: Worker): Promise<void> {
    const { member } = worker;
    if ((await member.beat()) !== ErrorCode.None) return this.crash(worker);
    const isOwned = ({ partition }: Delivered): boolean => member.consumer.indexes.includes(partition);
    worker.hand = [...worker.hand.filter(isOwned), ...(await member.fetch())];
    worker.owed = worker.owed.filter(isOwned);
  }

  private async work(worker: Worker, outcome: 'succeed' | 'fail' | 'poison'): Promise<void> {
    const message = worker.hand.shift();
    if (message === undefined) return;
    const { partition, offset, key } = message;
    const policy = this.settings['failure.policy'] ?? 'pause-key';
    assert.equal(message.value?.toString(), `${partition}:${offset}`);
    const overtaken = this.rig.source[partition]!.slice(0, offset)
      .filter(
        (earlier) =>
          policy === 'pause-partition' || (policy === 'pause-key' && key !== null && earlier.key?.toString() === key),
      )
      .filter((earlier) => !this.done.has(`${partition}:${earlier.offset}`));
    assert.equal(overtaken.length, 0, `${partition}:${offset} overtook ${overtaken[0]?.offset}`);
    if (outcome === 'succeed') {
      this.done.add(`${partition}:${offset}`);
      worker.owed.push(message);
      return;
    }
    const reply = await this.send(() => worker.member.sendFail(offset, { partition, retriable: outcome === 'fail' }));
    if (reply instanceof Refusal) return this.crash(worker);
    const mustWait = (later: Delivered): boolean =>
      later.partition === partition &&
      later.offset >= offset &&
      (reply.paused === 'partition' || (reply.paused === 'key' && later.key === key));
    worker.hand = worker.hand.filter((later) => !mustWait(later));
    // Committing a failed record's offset + 1 is harmless until it has been redelivered.
    if (
      message.attempt === undefined &&
      worker.hand.every((other) => other.partition !== partition || other.offset > offset) &&
      offset % 2 === 0
    )
      await this.commitNow(worker, [message]);
  }

  private async commit(worker: Worker): Promise<void> {
    await this.commitNow(worker, worker.owed.splice(0));
  }

  private async commitNow(worker: Worker, messages: readonly Delivered[]): Promise<void> {
    for (const partition of PARTITIONS) {
      const offsets = messages.filter((each) => each.partition === partition).map(({ offset }) => offset + 1);
      if (offsets.length === 0) continue;
      const before = this.rig.committed(partition) ?? 0;
      await this.send(() => worker.member.sendCommit(offsets, partition));
      assert.ok((this.rig.committed(partition) ?? 0) >= before, 'a commit rewound the group');
    }
  }

  private async send<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    const { node } = this.rig;
    if (!this.isCutting) return this.rig.run(call());
    this.isCutting = false;
    await node.clock.settle();
    node.leadership.hold('commits');
    const reply = call();
    await node.clock.settle();
    await node.failOver(node.log.batches.length % 2);
    return this.rig.run(reply);
  }

  private async redrive(): Promise<void> {
    await this.rig.run(
      this.rig.failures.redrives.start(OPERATOR, GROUP.groupId, { id: `r${++this.redriveCount}`, dryRun: false }),
    );
  }

  private async skip(choice: number): Promise<void> {
    const dead = this.rig.lanes.flatMap((lane) =>
      Array.from(lane.dead, ({ offset }) => ({ partition: lane.partitionIndex, offset })),
    );
    const { partition, offset } = dead[choice % dead.length] ?? {};
    if (offset === undefined) return;
    const filter = { topic: 'orders', partition, offsets: [offset], dryRun: false };
    const { skipped } = await this.rig.ok(this.rig.failures.deadLetters.skip(OPERATOR, GROUP.groupId, filter));
    assert.equal(skipped, 1);
    this.done.add(`${partition}:${offset}`);
  }
}

const schedules = fc.array(fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(1000)), {
  minLength: 1,
  maxLength: 250,
  size: 'max',
});

test.each<[string, Partial<Settings>, number]>([
  ['pause-key', {}, 150],
  ['pause-key with a tight bound', { 'retry.max.waiting.records': 3 }, 60],
  ['pause-partition', { 'failure.policy': 'pause-partition' }, 60],
  ['dead-letter', { 'failure.policy': 'dead-letter' }, 40],
])('under %s, nothing is lost and nothing overtakes what it must wait for', async (_, settings, numRuns) => {
  await fc.assert(
    fc.asyncProperty(schedules, async (schedule) => {
      const world = new World(settings);
      await world.rig.node.clock.settle();
      for (const [action, choice] of schedule) await world.act(action, choice);
      await world.heal();
      expect(world.missing()).toEqual([]);
      expect(world.rig.lanes).toEqual([]);
      expect(world.rig.node.service.router.waitingUsage(GROUP.tenant, 'sizeBytes')).toBe(0);
    }),
    { seed: Number(process.env['SEED'] ?? 8), numRuns: Number(process.env['RUNS'] ?? numRuns), endOnFailure: true },
  );
});
