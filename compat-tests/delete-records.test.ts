import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { DescribeLogDirs } from '../wire/generated/describe-log-dirs.js';
import { encodeBatch } from '../wire/records.js';
import { deleteRecords } from './support/admin-requests.js';
import { SHAPES, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { type Probe, succeeded } from './support/probe.js';
import { batchesIn, fetchFrom, listOffset, SpecialTime, textsIn, type TopicPartition } from './support/requests.js';
import { readCommitted, Transactor } from './support/transactor.js';
import { batchOf, first, range } from './support/values.js';

const MiB = 1 << 20;

async function firstOffset(probe: Probe, of: TopicPartition): Promise<number> {
  return succeeded(await listOffset((await probe.leader(of)).client, of, SpecialTime.Earliest)).offset;
}

async function sixRecords(probe: Probe): Promise<TopicPartition> {
  const to = await probe.createTopic(uniqueName('deleting'));
  await probe.append(to, batchOf(['a', 'b', 'c']), batchOf(['d', 'e', 'f']));
  return to;
}

describe.each(SHAPES)('on $shape', ({ nodeCount }) => {
  const deployment = useDeployment(nodeCount, { settings: STEADY_LEADERS });

  test('the first offset moves into a batch, never back, and never past the end', async () => {
    const { probe } = deployment;
    const to = await sixRecords(probe);
    const { client } = await probe.leader(to);

    expect(await deleteRecords(client, to, 4)).toMatchObject({ errorCode: 0, lowWatermark: 4 });
    expect(await deleteRecords(client, to, 2)).toMatchObject({ errorCode: 0, lowWatermark: 4 });
    for (const offset of [7, -2])
      expect(await deleteRecords(client, to, offset)).toMatchObject({
        errorCode: ErrorCode.OffsetOutOfRange,
        lowWatermark: -1,
      });
    expect((await deleteRecords(client, { ...to, partition: 1 }, 0)).errorCode).toBe(ErrorCode.UnknownTopicOrPartition);

    expect((await fetchFrom(client, to, 3)).errorCode).toBe(ErrorCode.OffsetOutOfRange);
    expect(await fetchFrom(client, to, 4)).toMatchObject({ errorCode: 0, logStartOffset: 4 });
    expect((await listOffset(client, to, 0)).offset).toBe(4);
    expect(await probe.produce(to, batchOf(['g']))).toMatchObject({ baseOffset: 6, logStartOffset: 4 });
  });

  test.each([
    ['compact', ErrorCode.PolicyViolation, 0],
    ['compact,delete', ErrorCode.None, 1],
  ])('under cleanup.policy=%s the answer is %i', async (policy, errorCode, offset) => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('deleting'), 1, { 'cleanup.policy': policy });
    await probe.append(to, encodeBatch([{ key: Buffer.from('k'), value: Buffer.from('v'), timestampMs: Date.now() }]));

    expect(await deleteRecords((await probe.leader(to)).client, to, 1)).toMatchObject({ errorCode });
    expect(await firstOffset(probe, to)).toBe(offset);
  });

  test('the latest timestamp is not that of a deleted record', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('deleting'));
    const nowMs = Date.now();
    await probe.append(
      to,
      encodeBatch([9, 1, 5, 2].map((ms) => ({ key: null, value: null, timestampMs: nowMs + ms }))),
    );
    const { client } = await probe.leader(to);

    succeeded(await deleteRecords(client, to, 1));

    expect(await listOffset(client, to, SpecialTime.MaxTimestamp)).toMatchObject({ offset: 2, timestamp: nowMs + 5 });
  });

  test('space is freed on every node, and the deletion outlasts a kill of them all', async () => {
    const { probe, nodes } = deployment;
    const settings = { 'segment.bytes': MiB };
    const [all, some] = [await sixRecords(probe), await probe.createTopic(uniqueName('deleting'), 1, settings)];
    for (const _ of range(6)) await probe.append(some, batchOf(range(4).map(() => 'x'.repeat(250_000))));
    const sizeOn = async (nodeId: number, { topic }: TopicPartition) => {
      const { results } = await (
        await probe.clientOf(nodeId)
      ).send(DescribeLogDirs, 4, { topics: [{ topic, partitions: [0] }] });
      return first(first(first(results).topics).partitions).partitionSize;
    };

    succeeded(await deleteRecords((await probe.leader(all)).client, all, -1));
    succeeded(await deleteRecords((await probe.leader(some)).client, some, 21));
    for (const { nodeId } of nodes)
      await waitFor(
        'the space to be freed',
        async () => (await sizeOn(nodeId, all)) === 0 && (await sizeOn(nodeId, some)) < 4 * MiB,
      );
    await Promise.all(nodes.map((node) => node.kill()));
    await Promise.all(nodes.map((node) => node.restart()));

    expect([await firstOffset(probe, all), await firstOffset(probe, some)]).toEqual([6, 21]);
    await probe.append(all, batchOf(['g']));
    expect(await textsIn(batchesIn(await fetchFrom((await probe.leader(all)).client, all, 6)))).toEqual(['g']);
  });

  test.each([true, false])(
    'deleting part of an open transaction shows none of it early (commits: %s)',
    async (commits) => {
      const { probe } = deployment;
      const to = await probe.createTopic(uniqueName('deleting'));
      const producer = await Transactor.start(probe, 1);
      for (const text of ['deleted', 'kept']) await producer.write(to, text);
      await probe.append(to, batchOf(['plain']));
      const { client } = await probe.leader(to);

      succeeded(await deleteRecords(client, to, 1));

      const reply = await fetchFrom(client, to, 1, { isolationLevel: 1 });
      expect([reply.errorCode, reply.lastStableOffset, batchesIn(reply)]).toEqual([ErrorCode.None, 1, []]);
      await producer.end(commits);
      await producer.untilComplete();
      expect(await readCommitted(probe, to, 1)).toEqual(commits ? ['kept', 'plain'] : ['plain']);
    },
  );

  if (nodeCount === 1) return;

  test('a successor that was down during the deletion learns of it before it serves', async () => {
    const { probe } = deployment;
    const to = await sixRecords(probe);
    const { nodeId: leaderId, client } = await probe.leader(to);
    const successorId = first((await probe.describePartition(to)).replicaNodes.filter((id) => id !== leaderId));
    // With as long a log as the other survivor, its rank wins it the election.
    await waitFor('the successor to have every record', async () => {
      const { results } = await (
        await probe.clientOf(successorId)
      ).send(DescribeLogDirs, 4, { topics: [{ topic: to.topic, partitions: [0] }] });
      return first(first(first(results).topics).partitions).partitionSize === 2 * batchOf(['a', 'b', 'c']).length;
    });
    await deployment.node(successorId).kill();

    succeeded(await deleteRecords(client, to, 4));
    await deployment.node(leaderId).kill();
    await deployment.node(successorId).restart();

    expect(await firstOffset(probe, to)).toBe(4);
  });

  test('without a majority nothing is acknowledged', async () => {
    const { probe } = deployment;
    const to = await sixRecords(probe);
    const { nodeId, client } = await probe.leader(to);
    for (const node of deployment.othersThan(deployment.node(nodeId))) node.freeze();

    const { errorCode } = await deleteRecords(client, to, 4, { timeoutMs: 300 });

    expect([ErrorCode.RequestTimedOut, ErrorCode.NotLeaderOrFollower]).toContain(errorCode);
  });
});
