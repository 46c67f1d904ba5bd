import { describe, expect, test, vi } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { MiB } from '../../config/quantities.js';
import type { Settings } from '../../config/settings.js';
import { SLACK_RECORDS, STEP_RECORDS } from '../../coordinator/retries/context.js';
import { LEASE_MS } from '../../coordinator/retries/lending.js';
import { eraserOf } from '../tenant-remover.js';
import type { RedriveReport, RedriveRequest } from './redrives.js';
import { GROUP, OPERATOR, RetryRig, SESSION_MS } from './testing/rig.js';

const DEAD = { retriable: false };
const { groupId } = GROUP;

/** Each letter of `keys` is a record of partition 0. */
async function start(keys: Iterable<string | null>, settings: Partial<Settings> = {}) {
  const rig = new RetryRig(settings);
  rig.recordsPerRead = 1000;
  rig.produce(keys);
  await rig.node.clock.settle();
  const { clock, metrics } = rig.node;
  return { rig, clock, member: await rig.join(), scrape: () => metrics.render() };
}

describe('policies', () => {
  test('pause-key holds the key, also what was handed out with the failed record, and other keys flow', async () => {
    const { rig, clock, member } = await start('abab');
    expect(await member.offsets()).toEqual([0, 1, 2, 3]);
    expect(await member.fail(0)).toMatchObject({ status: 'retrying', paused: 'key', attempts: 1 });
    await member.commit(4);
    rig.produce('ab');
    expect(await member.offsets()).toEqual([5]);
    await clock.advance(1001);
    expect(await member.fetch()).toMatchObject([{ offset: 0, key: 'a', attempt: 2 }]);
    expect(await member.offsets()).toEqual([]);
    await member.commit(1);
    expect(await member.fetch()).toMatchObject([{ offset: 2, attempt: 1 }, { offset: 4 }]);
    await member.commit(5);
    expect(rig.lanes).toEqual([]);
  });

  test('pause-partition holds everything, and records without a key hold nothing under pause-key', async () => {
    const whole = await start('ab', { 'failure.policy': 'pause-partition' });
    await whole.member.fetch();
    expect(await whole.member.fail(0)).toMatchObject({ paused: 'partition' });
    whole.rig.produce('c');
    expect(await whole.member.offsets()).toEqual([]);
    await whole.clock.advance(1001);
    for (const offset of [0, 1, 2]) {
      expect(await whole.member.offsets()).toEqual([offset]);
      await whole.member.commit(offset + 1);
    }

    const keyless = await start([null]);
    await keyless.member.fetch();
    expect(await keyless.member.fail(0)).toMatchObject({ paused: 'none' });
    keyless.rig.produce([null]);
    expect(await keyless.member.offsets()).toEqual([1]);
  });

  test.each(['dead-letter', 'versioned'] as const)('%s lets the key go on', async (policy) => {
    const { rig, member } = await start('a', { 'failure.policy': policy });
    await member.fetch();
    expect(await member.fail(0)).toMatchObject({ status: 'retrying', paused: 'none', policy });
    rig.produce('a');
    expect(await member.offsets()).toEqual([1]);
    expect(rig.retries.firstVersionOf(GROUP, rig.place(0))).toBe(policy === 'versioned' ? 0 : undefined);
  });
});

describe('commits', () => {
  test('settle only a redelivered record, by its own offset + 1, and never rewind', async () => {
    const { rig, clock, member } = await start('abbb');
    await member.fetch();
    await member.fail(0);
    await member.commit(1, 4);
    await clock.advance(1001);
    await member.commit(1);
    expect(await member.offsets()).toEqual([0]);
    await member.commit(4);
    expect(rig.lanes[0]!.waitingCount).toBe(1);
    await member.commit(1);
    expect([rig.lanes, rig.committed()]).toEqual([[], 4]);
    await member.commit(1);
    expect(rig.committed()).toBe(4);
  });

  test('a redelivery of which nothing is heard goes out again', async () => {
    const { clock, member } = await start('a', { 'retry.backoff.ms': 0 });
    await member.fetch();
    await member.fail(0);
    await clock.advance(1);
    expect(await member.offsets()).toEqual([0]);
    await clock.advance(LEASE_MS - 1);
    expect(await member.offsets()).toEqual([]);
    await clock.advance(1);
    expect(await member.offsets()).toEqual([0]);
  });

  test('a commit of what the last coordinator handed out loses nothing of a paused key', async () => {
    const { rig, clock, member } = await start('aab');
    await member.fetch();
    await rig.node.failOver();
    await member.fail(0);
    await member.commit(3);
    await clock.advance(1001);
    expect(await member.offsets()).toEqual([0]);
    await member.commit(1);
    expect(await member.offsets()).toEqual([1]);
  });

  test('nor does a skip before that commit', async () => {
    const { rig, member } = await start('aab');
    await member.fetch();
    await rig.node.failOver();
    await member.fail(0, DEAD);
    await rig.ok(rig.failures.deadLetters.skip(OPERATOR, groupId, { dryRun: false }));
    await member.commit(3);
    await member.leave();
    expect(await (await rig.join('two')).offsets()).toEqual([1]);
  });

  test('far behind the end of the log, such a member must join again instead', async () => {
    const { rig, member } = await start('a'.repeat(60_000));
    await member.fetch();
    await rig.node.failOver();
    expect(await member.fail(0)).toMatchObject({ status: 'retrying' });
    expect(await member.commit(1000)).toBe(ErrorCode.UnknownMemberId);
  });

  test('a report keeps its member alive', async () => {
    const { clock, member } = await start('abc');
    await member.fetch();
    for (const offset of [0, 1, 2]) {
      await clock.advance(SESSION_MS - 1000);
      expect(await member.fail(offset)).toMatchObject({ status: 'retrying' });
    }
  });

  test('only the owner may report a failure, and a repeated report counts once', async () => {
    const { rig, member } = await start('a');
    const refusalOf = async (more: object) => (await rig.run(member.sendFail(0, more))) as { errorCode?: number };
    expect((await refusalOf({ memberId: 'stranger' })).errorCode).toBe(ErrorCode.UnknownMemberId);
    expect((await refusalOf({ generation: 99 })).errorCode).toBe(ErrorCode.StaleMemberEpoch);
    expect((await refusalOf({ partition: 9 })).errorCode).toBe(ErrorCode.UnknownTopicOrPartition);
    expect((await refusalOf({ offset: 1 })).errorCode).toBe(ErrorCode.OffsetOutOfRange);
    const other = await rig.join('two');
    expect(await rig.run(other.sendFail(0))).toMatchObject({ errorCode: ErrorCode.FencedMemberEpoch });
    await member.fail(0);
    expect(await member.fail(0)).toMatchObject({ attempts: 1 });
  });
});

describe('bounds', () => {
  test('delays double with jitter on top, and the last attempt makes a dead letter with its history', async () => {
    const { rig, clock, member, scrape } = await start('a', { 'retry.max.attempts': 4, 'retry.backoff.max.ms': 3000 });
    rig.jitter = 0.999;
    for (const leastMs of [1000, 2000, 3000]) {
      expect(await member.offsets()).toEqual([0]);
      const { retryInMs } = await member.fail(0, { error: `Boom: after ${leastMs}` });
      expect(retryInMs! / leastMs).toBeCloseTo(1.5, 2);
      await clock.advance(retryInMs! - 1);
      expect(await member.offsets()).toEqual([]);
      await clock.advance(1);
    }
    await member.fetch();
    expect(await member.fail(0, { errorClass: 'Last' })).toMatchObject({ status: 'dead', attempts: 4, retryAt: null });
    await clock.advance(200);
    rig.node.log.compact();
    await rig.node.failOver();
    await clock.advance(200);

    const shown = await rig.ok(
      rig.failures.deadLetters.show(OPERATOR, groupId, { topic: 'orders', partition: 0, offset: 0 }),
    );
    expect(shown).toMatchObject({ id: 'orders:0:0', status: 'dead', errorClass: 'Last', value: btoa('0:0') });
    expect(shown.firstSeenAt).toBe(shown.history[0]!.at);
    expect(shown.history.map(({ errorClass }) => errorClass)).toEqual(['Boom', 'Boom', 'Boom', 'Last']);
    const copies = rig.copies.get('__dlq.orders')!;
    expect(
      copies.map(({ headers }) => Object.fromEntries(headers.map(({ key, value }) => [key, String(value)]))),
    ).toMatchObject([
      { 'quorate-group': groupId, 'quorate-offset': '0', 'quorate-attempts': '4', 'quorate-error-class': 'Last' },
    ]);
    expect(await scrape()).toContain('quorate_dead_letters{tenant="default",group="billing",topic="orders"} 1');
    expect(await scrape()).toContain('quorate_dead_lettered_total{tenant="default",reason="attempts"} 1');
  });

  test('age ends the retries, whether the consumer keeps failing or stays away', async () => {
    const { rig, clock, member } = await start('ab', { 'retry.max.age.ms': 2500 });
    await member.fetch();
    await member.fail(0);
    await clock.advance(1001);
    await member.fetch();
    expect(await member.fail(0)).toMatchObject({ status: 'dead', attempts: 2 });
    await member.fail(1);
    await clock.advance(2501);
    expect(await member.offsets()).toEqual([]);
    expect(rig.lanes[0]!.dead.size).toBe(2);
  });

  test.each<Partial<Settings>>([
    { 'retry.max.waiting.records': 3 },
    { 'retry.max.waiting.bytes': 250 },
    { 'retry.tenant.max.waiting.records': 3 },
  ])('at %o the partition pauses, and goes on once there is room', async (bound) => {
    const { rig, member, scrape } = await start('a', bound);
    await member.fetch();
    await member.fail(0, DEAD);
    rig.produce('abaab');
    expect(await member.offsets()).toEqual([2]);
    expect(await member.offsets()).toEqual([]);
    expect(await scrape()).toMatch(/^quorate_retry_paused_partitions\S+ 1$/m);
    await rig.ok(rig.failures.deadLetters.skip(OPERATOR, groupId, { dryRun: false }));
    expect(await member.offsets()).toEqual([1, 3]);
    await member.commit(4);
    await rig.node.clock.advance(200);
    expect(await member.offsets()).toEqual([4, 5]);
  });

  test("over the tenant's storage quota, healthy keys flow up to the first record that would have to wait", async () => {
    const { rig, member } = await start('a');
    await member.fetch();
    await member.fail(0, DEAD);
    rig.isOverStorageQuota = true;
    rig.produce('bab');
    expect([await member.offsets(), await member.offsets()]).toEqual([[1], []]);
    rig.isOverStorageQuota = false;
    expect(await member.offsets()).toEqual([3]);
  });

  test('a member that holds more of a paused key than there is room for is expelled before it can commit', async () => {
    const { rig, member } = await start('a'.repeat(SLACK_RECORDS + 100), { 'retry.max.waiting.records': 1 });
    while ((await member.fetch()).length > 0);
    await member.fail(0);
    expect(await member.commit(SLACK_RECORDS + 100)).toBe(ErrorCode.UnknownMemberId);
    expect([rig.committed(), rig.lanes[0]!.waitingCount]).toEqual([undefined, SLACK_RECORDS + 1]);
  });

  test('waiting records of any size outlive retention, and count in full', async () => {
    const { rig, clock, member } = await start([]);
    const values = [9 * MiB, 3, 5 * MiB, 3 * MiB].map((sizeBytes, at) => Buffer.alloc(sizeBytes, `value ${at}`));
    for (const value of values.slice(0, 3)) rig.produce('a', 0, value);
    await member.fetch();
    await member.fail(0);
    await member.commit(3);
    rig.produce('a', 0, values[3]);
    expect(await member.offsets()).toEqual([]);
    rig.startOffsets[0] = 4;
    expect(rig.lanes[0]!.sizeBytes).toBeGreaterThan(17 * MiB);
    rig.node.log.compact();
    await rig.node.failOver();
    await clock.advance(1001);
    for (const [offset, value] of values.entries()) {
      const [delivered] = await member.fetch();
      expect([delivered?.offset, delivered?.value?.equals(value)]).toEqual([offset, true]);
      await member.commit(offset + 1);
      rig.retries.reclaim(GROUP, member.memberId, [rig.place(0)]);
    }
    rig.node.log.compact();
    expect(rig.node.log.batches.filter(({ length }) => length > MiB)).toHaveLength(0);
  });

  test('a new coordinator finishes the copy of a large body. One that its topic has lost by then is a dead letter', async () => {
    const { rig, clock, member } = await start([]);
    rig.produce('ab', 0, Buffer.alloc(5 * MiB));
    await member.fetch();
    const copy = vi.spyOn(rig.retries.desk.largeBodies, 'copy').mockResolvedValue(ErrorCode.None);
    for (const offset of [0, 1]) await member.fail(offset);
    await member.commit(2);
    rig.startOffsets[0] = 1;
    await clock.advance(1000);
    await rig.node.failOver();
    copy.mockRestore();
    await clock.advance(1001);
    rig.startOffsets[0] = 2;
    expect(await member.offsets()).toEqual([]);
    expect((await member.fetch()).map(({ offset, value }) => [offset, value!.length])).toEqual([[1, 5 * MiB]]);
    expect([...rig.lanes[0]!.dead]).toMatchObject([{ offset: 0, status: { errorClass: 'BodyLost' } }]);
  });

  test('a key that is paused between two steps of setting records aside is held in the second', async () => {
    const { rig, member } = await start('ab');
    await member.fetch();
    await member.fail(0, DEAD);
    rig.produce(`${'a'.repeat(STEP_RECORDS + 1)}bc`);
    rig.recordsPerRead = 2 * STEP_RECORDS;
    const { desk } = rig.retries;
    const writeAsOwner = desk.writeAsOwner.bind(desk);
    vi.spyOn(desk, 'writeAsOwner').mockImplementationOnce(async (...step) => {
      const reply = await writeAsOwner(...step);
      await member.sendFail(1, DEAD);
      return reply;
    });
    expect(await member.offsets()).toEqual([STEP_RECORDS + 4]);
  });

  test('a replay passes over more waiting records than a call can take arguments', async () => {
    const count = 150_000;
    const { rig, member } = await start('a');
    await member.fetch();
    await member.fail(0, DEAD);
    rig.produce('a'.repeat(count - 1));
    const stretch = { records: rig.source[0]!, nextOffset: count };
    const sift = () => rig.run(rig.retries.sift(GROUP, member.memberId, rig.place(0), stretch));
    await sift();
    expect(await sift()).toHaveProperty('withheld.length', count);
  });

  test('a dead letter in a topic of dead letters makes no further topic', async () => {
    const { rig, clock, member } = await start('a');
    await member.fetch();
    const { view } = rig.node;
    const orders = view.topicById(GROUP.tenant, rig.node.ordersId)!;
    await member.fail(0, DEAD);
    vi.spyOn(view, 'topicById').mockReturnValue({ ...orders, name: '__dlq.orders' });
    await clock.advance(200);
    expect([rig.lanes[0]!.dead.size, rig.lanes[0]!.unpublished.size, rig.copies.size]).toEqual([1, 0, 0]);
  });

  test('healthy records cost no write and no read, however many wait', async () => {
    const { rig, member } = await start('a'.repeat(5000));
    while ((await member.fetch()).length > 0);
    await member.fail(0, DEAD);
    await member.commit(5000);
    await rig.node.clock.advance(200);
    const { endOffset } = rig.node.log;
    const stretch = {
      records: rig.source[0]!.slice(0, 10).map((each, at) => ({ ...each, key: Buffer.from('b'), offset: 5000 + at })),
      nextOffset: 5010,
    };
    // Neither may any walk of the waiting records be on this path.
    for (const name of ['values', 'keys', 'entries', 'forEach', Symbol.iterator])
      Object.assign(rig.lanes[0]!.entries, { [name]: undefined });
    rig.readCount = 0;
    expect(await rig.retries.due(GROUP, 'one', [{ ...rig.place(0), position: 5000 }], 1e6)).toMatchObject({
      redeliveries: [],
    });
    expect(rig.retries.sift(GROUP, 'one', rig.place(0), stretch)).toEqual({
      withheld: [],
      nextOffset: 5010,
      isPaused: false,
    });
    expect([rig.node.log.endOffset, rig.readCount]).toEqual([endOffset, 0]);
    expect(await member.commit(5010)).toBe(ErrorCode.None);
  });
});

describe('lifetimes', () => {
  async function withDeadLetter(settings?: Partial<Settings>) {
    const started = await start('a'.repeat(1500), settings);
    while ((await started.member.fetch()).length > 0);
    await started.member.fail(0, DEAD);
    await started.member.commit(1500);
    await started.clock.advance(200);
    await started.member.leave();
    return started;
  }

  const erasures: Record<string, (rig: RetryRig) => Promise<unknown> | void> = {
    group: ({ node }) => node.service.admin.deleteGroups(OPERATOR, [groupId]),
    offset: ({ node }) =>
      node.service.admin.deleteOffsets(OPERATOR, groupId, [{ name: 'orders', partitions: [{ partitionIndex: 0 }] }]),
    topic: ({ node }) => node.deleteTopic('orders'),
    tenant: async ({ node }) => {
      while ((await eraserOf(node.service.router.runtime)(0, GROUP.tenant, () => true)) !== 'done');
    },
  };

  test.each(Object.keys(erasures))('deleting the %s deletes what waits, from the log too', async (what) => {
    const { rig, clock, scrape } = await withDeadLetter();
    await rig.run(erasures[what]!(rig));
    if (what === 'topic') await clock.advance(200);
    expect(rig.lanes).toEqual([]);
    // A tenant's series go with it.
    const counted = `quorate_retry_dropped_total{tenant="default",reason="${what}_deleted"} 1500`;
    expect((await scrape()).includes(counted)).toBe(what !== 'tenant');
    rig.node.log.compact();
    expect(rig.node.log.batches.length).toBeLessThan(5);
  });

  test('offsets and the group do not expire while anything waits', async () => {
    const { rig, clock } = await withDeadLetter({ 'offsets.retention.minutes': 1 });
    await clock.advance(180_000);
    expect([rig.committed(), rig.lanes[0]!.waitingCount]).toEqual([1500, 1500]);
  });

  test('a reset leaves what waits, and those records are not delivered out of turn when they are read again', async () => {
    const { rig, member } = await start('aba');
    await member.fetch();
    await member.fail(0, DEAD);
    await member.commit(3);
    await member.leave();
    const partitions = [{ partitionIndex: 0, committedOffset: 0, committedLeaderEpoch: -1, committedMetadata: null }];
    const tool = { memberId: '', generationId: -1, groupInstanceId: null };
    await rig.run(rig.node.service.commitOffsets(OPERATOR, groupId, tool, [{ topic: { name: 'orders' }, partitions }]));
    expect(await (await rig.join('two')).offsets()).toEqual([1]);
  });

  test('a skipped record is not read again by a member that starts before it', async () => {
    const { rig, member } = await start('baa');
    await member.fetch();
    await member.fail(1, DEAD);
    await rig.ok(rig.failures.deadLetters.skip(OPERATOR, groupId, { dryRun: false }));
    await member.leave();
    const next = await rig.join('two');
    expect([await next.offsets(), await next.offsets()]).toEqual([[0], [2]]);
  });
});

describe('redrives', () => {
  async function withDeadLetters(count: number, settings?: Partial<Settings>) {
    const started = await start('a'.repeat(count), { 'failure.policy': 'dead-letter', ...settings });
    const { rig, member } = started;
    rig.produce('a'.repeat(count), 1);
    for (const { partition, offset } of await member.fetch())
      await member.fail(offset, { ...DEAD, partition, errorClass: `E${offset % 2}` });
    const { redrives } = rig.failures;
    return {
      ...started,
      redrive: (more: Partial<RedriveRequest> = {}) =>
        rig.ok(redrives.start(OPERATOR, groupId, { id: 'r', dryRun: false, ...more })),
      report: async (id = 'r'): Promise<RedriveReport> =>
        (await rig.ok(redrives.list(OPERATOR, groupId, { id }))).redrives[0]!,
      deadCounts: () => rig.lanes.map((lane) => lane.dead.size),
    };
  }

  test('a dry run changes nothing, filters narrow it, and a list comes in pages', async () => {
    const { rig, clock, redrive, deadCounts } = await withDeadLetters(5);
    expect(await redrive({ dryRun: true, errorClass: 'E1', topic: 'orders', partition: 1 })).toEqual({
      dryRun: true,
      total: 2,
      partitions: [{ topic: 'orders', partition: 1, count: 2, firstOffset: 1, lastOffset: 3 }],
    });
    expect(await redrive({ dryRun: true, key: 'b' })).toMatchObject({ total: 0 });
    await clock.advance(1000);
    expect(deadCounts()).toEqual([5, 5]);
    const pages: number[][] = [];
    for (let after: string | null | undefined; after !== null;) {
      const page = await rig.ok(rig.failures.deadLetters.list(OPERATOR, groupId, { limit: 5, after }));
      pages.push(page.deadLetters.map(({ partition }) => partition));
      after = page.next;
    }
    expect(pages).toEqual([Array(5).fill(0), Array(5).fill(1)]);
  });

  test('the scope is frozen, and survives a pause and a new coordinator', async () => {
    const { rig, clock, member, redrive, report, deadCounts } = await withDeadLetters(10);
    await redrive({ partitionRate: 5 });
    await clock.advance(500);
    await rig.ok(rig.failures.redrives.change(OPERATOR, groupId, { id: 'r', state: 'paused' }));
    const { done } = await report();
    rig.produce('a');
    await clock.advance(1000);
    const again = await member.fetch();
    expect(again).toHaveLength(done + 1);
    for (const { partition, offset } of again) await member.fail(offset, { ...DEAD, partition });
    await rig.node.failOver();
    await rig.ok(rig.failures.redrives.change(OPERATOR, groupId, { id: 'r', state: 'running' }));
    await clock.advance(5000);
    expect(await report()).toMatchObject({ state: 'done', done: 20, total: 20 });
    expect(deadCounts().reduce((a, b) => a + b)).toBe(done + 1);
    expect(await redrive()).toMatchObject({ state: 'done', done: 20 });
  });

  test.each<[Partial<Settings>, number]>([
    [{ 'redrive.partition.records.per.second': 10 }, 20],
    [{ 'redrive.tenant.records.per.second': 10 }, 10],
  ])('two redrives share the limit %o', async (limit, perSecond) => {
    const { clock, redrive, deadCounts } = await withDeadLetters(60, limit);
    for (const errorClass of ['E0', 'E1']) await redrive({ id: errorClass, errorClass });
    await clock.advance(3000);
    const released = 120 - deadCounts().reduce((a, b) => a + b);
    expect(released).toBeLessThanOrEqual(3.2 * perSecond);
    expect(released).toBeGreaterThanOrEqual(2.7 * perSecond);
  });

  test('a shadow gets copies with their ids, in order and across a new coordinator, and the dead letters stay', async () => {
    const { rig, clock, member, redrive, report, deadCounts } = await withDeadLetters(10);
    rig.node.createTopic('trial', 1);
    await redrive({ shadow: 'trial', topic: 'orders', partition: 0, rate: 10 });
    await clock.advance(450);
    await rig.node.failOver();
    await clock.advance(2000);
    expect(await report()).toMatchObject({ state: 'done', done: 10, shadow: 'trial' });
    expect(rig.copies.get('trial')!.map(({ headers }) => String(headers[0]!.value))).toEqual(
      rig.source[0]!.map(({ offset }) => `orders:0:${offset}`),
    );
    expect([deadCounts(), await member.offsets()]).toEqual([[10, 10], []]);
    await expect(redrive({ id: 'self', shadow: 'orders' })).rejects.toThrow('every group would read');
  });
});
