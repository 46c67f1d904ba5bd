// Backlogs of known size and age, in partitions that the group's coordinator does not lead.
import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { Compression } from '../../wire/batch.js';
import { writeAssignment } from '../../wire/consumer-protocol.js';
import { ErrorCode } from '../../wire/errors.js';
import { DeleteGroups } from '../../wire/generated/delete-groups.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { SyncGroup } from '../../wire/generated/sync-group.js';
import { encodeBatch } from '../../wire/records.js';
import { total } from '../chaos/rig/inspect.js';
import { deleteRecords } from '../support/admin-requests.js';
import { quorate } from '../support/cli.js';
import { BRISK_CLEANER, EAGER, keyedBatch, untilEntriesAre } from '../support/compaction.js';
import { QUICK_GROUPS, STURDY_LEADERS, uniqueName, useDeployment } from '../support/deployment.js';
import { Member } from '../support/member.js';
import { scrape } from '../support/metrics.js';
import { succeeded } from '../support/probe.js';
import { commitOffset, type TopicPartition } from '../support/requests.js';
import { Transactor } from '../support/transactor.js';
import { range } from '../support/values.js';

const MiB = 1024 * 1024;
/** Between records' timestamps. It is longer than a test may take, so an age tells which record it is of. */
const STEP_MS = 600_000;
const LONG_AGO_MS = Date.now() - 5000 * STEP_MS;
const PATIENTLY = { timeout: 60_000, interval: 50 };

const deployment = useDeployment(3, {
  settings: {
    ...QUICK_GROUPS,
    ...STURDY_LEADERS,
    ...BRISK_CLEANER,
    'memory.budget.bytes': 8 * MiB,
    'log.retention.ms': -1,
    'offsets.topic.num.partitions': 6,
    'transaction.state.log.num.partitions': 1,
  },
});

const timeOf = (offset: number) => LONG_AGO_MS + offset * STEP_MS;
const sizeOf = (batches: readonly Buffer[]) => batches.reduce((sum, { length }) => sum + length, 0);

/** Batches of ten records for an empty partition. */
function timedBatches(count: number, valueBytes = 20, compression: Compression = Compression.None): Buffer[] {
  const recordAt = (offset: number) => ({ key: null, value: randomBytes(valueBytes), timestampMs: timeOf(offset) });
  return range(count).map((at) =>
    encodeBatch(
      range(10).map((index) => recordAt(10 * at + index)),
      { compression },
    ),
  );
}

async function everySeries(): Promise<Map<string, number>> {
  const scrapes = await Promise.all(deployment.nodes.filter((node) => node.isRunning).map(scrape));
  return new Map(scrapes.flatMap((each) => [...each]));
}

async function newGroup(numPartitions = 1, config: Record<string, string | number> = {}) {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('lag'), numPartitions, config);
  const leaderId = (await probe.leader(to)).nodeId;
  let groupId: string;
  do groupId = uniqueName('group');
  while ((await probe.coordinator(groupId)).nodeId === leaderId);
  const ofGroup = `tenant="default",group="${groupId}"`;

  const read = async (prefix: string, labels: string) => {
    const series = await scrape(deployment.node((await probe.coordinator(groupId)).nodeId));
    const get = (name: string) => series.get(`quorate_${prefix}_${name}{${labels}}`);
    const ageSeconds = get('lag_age_seconds');
    return {
      committed: get('committed_offset'),
      records: get('lag_records'),
      bytes: get('lag_bytes'),
      ageSeconds,
      /** The offset whose timestamp gives that age. */
      oldest: ageSeconds && Math.floor((Date.now() - 1000 * ageSeconds - LONG_AGO_MS) / STEP_MS + 0.5),
      catchUpSeconds: get('catch_up_seconds'),
      missed: get('missed_records'),
      members: get('members'),
      unmeasured: get('unmeasured_partitions'),
    };
  };
  const inPartition = () => read('group_partition', `${ofGroup},topic="${to.topic}",partition="0"`);
  const inAll = () => read('group', ofGroup);
  const commit = async (offset: number, of: TopicPartition = to) =>
    succeeded({ errorCode: await commitOffset((await probe.coordinator(groupId)).client, groupId, of, offset) });
  const expectLag = async (committed: number, lag: object) => {
    await commit(committed);
    await expect.poll(inPartition, PATIENTLY).toMatchObject({ committed, ...lag });
  };
  return { to, leaderId, groupId, inPartition, inAll, commit, expectLag };
}

const NO_LAG = { records: 0, bytes: 0, ageSeconds: 0, catchUpSeconds: 0 };

test.each(['None', 'Gzip'] as const)('in memory, with the compression %s', async (codec) => {
  const { to, expectLag } = await newGroup();
  const batches = timedBatches(10, 20, Compression[codec]);
  await deployment.probe.append(to, ...batches);
  await expectLag(0, { records: 100, bytes: sizeOf(batches), oldest: 0 });
  await expectLag(30, { records: 70, bytes: sizeOf(batches.slice(3)), oldest: 30 });
  await expectLag(47, { records: 53, bytes: sizeOf(batches.slice(4)), oldest: 47 });
  await expectLag(100, NO_LAG);
  await expectLag(1000, NO_LAG);
});

test('on disk, over several segments, when the backlog is twice the memory', async () => {
  const { to, expectLag, inPartition } = await newGroup(1, { 'segment.bytes': 4 * MiB });
  // Records of two sizes, so that an average would be far off.
  const batches = [...timedBatches(60, 100), ...timedBatches(230, 10_000).slice(60)];
  await deployment.probe.append(to, ...batches);
  for (const offset of [0, 345, 700, 1203, 2295]) {
    await expectLag(offset, { records: 2300 - offset, oldest: offset });
    const bytes = sizeOf(batches.slice(Math.floor(offset / 10)));
    const errorOf = async () => Math.abs((await inPartition()).bytes! - bytes);
    await expect.poll(errorOf, PATIENTLY).toBeLessThan(bytes / 500);
  }
});

test('markers and aborted records are no backlog, and an open transaction is', async () => {
  const { to, expectLag, inPartition } = await newGroup();
  const producer = await Transactor.start(deployment.probe, 2);
  // Offsets: kept 0, marker 1, aborted 2, marker 3, kept 4, marker 5, aborted 6, marker 7.
  for (const isCommit of [true, false, true, false]) {
    await producer.write(to, 'x');
    expect(await producer.end(isCommit)).toBe(ErrorCode.None);
    await producer.untilComplete();
  }
  const stored = await deployment.probe.readBatches(to);
  expect(stored).toHaveLength(8);
  await expectLag(0, { records: 2, bytes: sizeOf(stored) });
  await expectLag(1, { records: 1, bytes: sizeOf(stored.slice(4)) });
  await expectLag(5, NO_LAG);

  await producer.write(to, 'open');
  await expect.poll(inPartition, PATIENTLY).toMatchObject({ records: 1 });
  expect(await producer.end(false)).toBe(ErrorCode.None);
  await expect.poll(inPartition, PATIENTLY).toMatchObject(NO_LAG);
});

test('in a compacted log only what is left counts', async () => {
  const { to, expectLag } = await newGroup(1, EAGER);
  const { probe } = deployment;
  const texts = ['a=1', 'a=2', 'b=1', 'a=3', 'a=4', 'c=1', 'a=5'];
  await probe.append(to, ...texts.map((text, offset) => keyedBatch([text], { timestampMs: timeOf(offset) })));
  await untilEntriesAre(probe, to, ['b=1', 'c=1', 'a=5']);
  const bytes = sizeOf((await probe.readBatches(to)).slice(-2));
  await expectLag(0, { records: 3, oldest: 2 });
  await expectLag(3, { records: 2, oldest: 5, bytes });
});

test("an offset below the log's start is measured from there, and the rest is missed", async () => {
  const { to, expectLag, inAll } = await newGroup();
  const batches = timedBatches(10);
  await deployment.probe.append(to, ...batches);
  await expectLag(5, { records: 95, oldest: 5 });
  succeeded(await deleteRecords((await deployment.probe.leader(to)).client, to, 42));
  await expect
    .poll(inAll, PATIENTLY)
    .toMatchObject({ records: 58, bytes: sizeOf(batches.slice(4)), oldest: 42, missed: 37 });
});

test('a group without members has the sums of its partitions, and the greatest age', async () => {
  const { to, commit, inAll } = await newGroup(4);
  const batches = timedBatches(5);
  for (const [partition, offset] of [20, 10, 50].entries()) {
    await deployment.probe.append({ ...to, partition }, ...batches);
    await commit(offset, { ...to, partition });
  }
  const bytes = sizeOf(batches.slice(2)) + sizeOf(batches.slice(1));
  await expect
    .poll(inAll, PATIENTLY)
    .toMatchObject({ records: 70, bytes, oldest: 10, members: 0, missed: 0, unmeasured: 0 });
});

test('the catch-up time follows from how fast the backlog shrinks', async () => {
  const { to, expectLag, inAll } = await newGroup();
  const batches = timedBatches(11);
  await deployment.probe.append(to, ...batches.slice(0, 10));
  const firstFromMs = performance.now();
  await expectLag(0, { records: 100 });
  const firstToMs = performance.now();
  await expect.poll(inAll, PATIENTLY).toMatchObject({ catchUpSeconds: Infinity });

  await deployment.probe.append(to, batches[10]!);
  const secondFromMs = performance.now();
  await expectLag(30, { records: 80 });
  const { catchUpSeconds } = await inAll();
  // It has shrunk by 20 between the two readings, so 80 take four times as long.
  expect(catchUpSeconds).toBeGreaterThanOrEqual((4 * (secondFromMs - firstToMs)) / 1000);
  expect(catchUpSeconds).toBeLessThanOrEqual((4 * (performance.now() - firstFromMs)) / 1000);
});

test('a member that is stuck before its first commit has lag, and never catches up once more has come', async () => {
  const { to, groupId, inAll, inPartition } = await newGroup();
  const { probe } = deployment;
  const batches = timedBatches(3);
  await probe.append(to, ...batches.slice(0, 2));
  const member = await Member.connect(probe, groupId, { protocolType: 'consumer', sessionTimeoutMs: 300_000 });
  const { memberId, generationId } = await member.join();
  const assignments = [{ memberId, assignment: writeAssignment([{ topic: to.topic, partitions: [0, 0, 99] }]) }];
  const { client } = await probe.coordinator(groupId);
  succeeded(await client.send(SyncGroup, 3, { groupId, memberId, generationId, assignments }));
  await expect.poll(inAll, PATIENTLY).toMatchObject({ records: 20, oldest: 0, catchUpSeconds: undefined, missed: 0 });
  await probe.append(to, batches[2]!);
  await expect
    .poll(inPartition, PATIENTLY)
    .toMatchObject({ committed: undefined, records: 30, catchUpSeconds: Infinity });
  expect(await member.leave()).toBe(ErrorCode.None);
  await expect.poll(inPartition, PATIENTLY).toMatchObject({ records: undefined });
});

test('the command gives a catch-up time at its first look', async () => {
  const { to, groupId, commit } = await newGroup();
  await deployment.probe.append(to, ...timedBatches(1));
  await commit(0);
  expect((await quorate(deployment.node(0), `group lag ${groupId} --sample 1100ms`)).stdout).toContain('never');
});

test('rebalances are counted by reason, and series go with their group and their topic', async () => {
  const { to, groupId, expectLag } = await newGroup();
  const { probe } = deployment;
  const batches = timedBatches(2);
  await probe.append(to, ...batches);
  const member = await (await Member.connect(probe, groupId)).settleAlone();
  await member.settleAlone();
  expect(await member.leave()).toBe(ErrorCode.None);
  await expectLag(5, { records: 15 });
  const series = await everySeries();
  for (const reason of ['member_joined', 'member_rejoined', 'member_left'])
    expect(total(series, 'quorate_group_rebalances_started_total', { group: groupId, reason }), reason).toBe(1);
  expect(total(series, 'quorate_partition_appended_bytes_total', { topic: to.topic })).toBe(sizeOf(batches));
  expect(total(series, 'quorate_partition_commit_offset', { topic: to.topic })).toBe(20);

  const naming = (name: string) => async () =>
    [...(await everySeries()).keys()].filter((each) => each.includes(`"${name}"`));
  const { client } = await probe.coordinator(groupId);
  await client.send(DeleteTopics, 5, { topicNames: [to.topic], timeoutMs: 30_000 });
  await expect.poll(naming(to.topic), PATIENTLY).toEqual([]);
  await client.send(DeleteGroups, 2, { groupsNames: [groupId] });
  await expect.poll(naming(groupId), PATIENTLY).toEqual([]);
});

test('a hot key shows as a hash, with the offset of a record that has it', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('hot'));
  const batch = keyedBatch(range(100).map((index) => `${index % 2 === 0 ? 'alice@example.com' : index}=x`));
  const series = await waitFor('the hot key', async () => {
    await probe.append(to, batch);
    const all = await everySeries();
    return total(all, 'quorate_hot_key_ratio', { topic: to.topic }) > 0 && all;
  });
  expect(total(series, 'quorate_hot_partition_bytes_per_second', { topic: to.topic })).toBeGreaterThan(0);
  expect(total(series, 'quorate_hot_key_ratio', { topic: to.topic })).toBeCloseTo(0.5, 1);
  expect(total(series, 'quorate_hot_key_offset', { topic: to.topic }) % 2).toBe(0);
  expect([...series.keys()].filter((each) => each.includes('alice'))).toEqual([]);
});

test('a dead follower lags, a new leader gives the same backlog, and without a majority partitions are leaderless', async () => {
  const { to, leaderId, expectLag } = await newGroup();
  const { probe } = deployment;
  const batches = timedBatches(4);
  await probe.append(to, ...batches.slice(0, 1));
  await expectLag(5, { records: 5, oldest: 5 });
  const valueOf = (name: string, labels?: Record<string, string>) => async () =>
    total(await everySeries(), name, labels);
  await expect.poll(valueOf('quorate_leaderless_partitions'), PATIENTLY).toBe(0);

  await deployment.node(leaderId).kill();
  await probe.append(to, ...batches.slice(1));
  await expectLag(5, { records: 35, bytes: sizeOf(batches), oldest: 5 });
  // The new leader has never heard from it.
  await expect.poll(valueOf('quorate_partition_follower_lag_records', { topic: to.topic }), PATIENTLY).toBe(40);

  await deployment.node((await probe.leader(to)).nodeId).kill();
  await expect.poll(valueOf('quorate_leaderless_partitions'), PATIENTLY).toBeGreaterThan(0);
});
