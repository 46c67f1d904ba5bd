import { describe, expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { DeleteTopics } from '../wire/generated/delete-topics.js';
import { Fetch } from '../wire/generated/fetch.js';
import { FindCoordinator } from '../wire/generated/find-coordinator.js';
import { ListOffsets } from '../wire/generated/list-offsets.js';
import { OffsetFetch } from '../wire/generated/offset-fetch.js';
import { QUICK_GROUPS, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { describeGroup, Member } from './support/member.js';
import { Probe } from './support/probe.js';
import { fetchFrom, listOffset, SpecialTime, type TopicPartition } from './support/requests.js';
import { committedTextsIn, readCommitted, Transactor } from './support/transactor.js';
import { batchOf, first, range, settlesWithin } from './support/values.js';

const PROTOCOLS = [1, 2] as const;

async function stableOffset(probe: Probe, of: TopicPartition): Promise<number> {
  const topics = [{ name: of.topic, partitions: [{ partitionIndex: of.partition, timestamp: SpecialTime.Latest }] }];
  const reply = await (
    await probe.leader(of)
  ).client.send(ListOffsets, 7, { replicaId: -1, isolationLevel: 1, topics });
  return first(first(reply.topics).partitions).offset;
}

async function stableCommit(probe: Probe, groupId: string, of: TopicPartition) {
  const request = { groupId, requireStable: true, topics: [{ name: of.topic, partitionIndexes: [of.partition] }] };
  const reply = await (await probe.coordinator(groupId)).client.send(OffsetFetch, 7, request);
  const { errorCode, committedOffset } = first(first(reply.topics).partitions);
  return errorCode === ErrorCode.UnstableOffsetCommit ? 'unstable' : committedOffset;
}

describe.each(PROTOCOLS)('version %i of the protocol, on three nodes', (protocol) => {
  const deployment = useDeployment(3, { settings: { ...QUICK_GROUPS, ...STEADY_LEADERS } });
  const prepare = async (timeoutMs?: number) => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('txn'), 3);
    return {
      probe,
      to,
      groupId: uniqueName('txn-group'),
      producer: await Transactor.start(probe, protocol, undefined, timeoutMs),
    };
  };

  test('a reader stops at the first open transaction, is woken by its end, and gets no aborted record', async () => {
    const { probe, to, producer } = await prepare();
    const other = await Transactor.start(probe, protocol);
    await probe.append(to, batchOf(['before']));
    await producer.write(to, 'aborted');
    await other.write(to, 'committed');
    await other.end(true);
    await other.untilComplete();
    expect([await readCommitted(probe, to), await stableOffset(probe, to), await probe.endOffset(to)]).toEqual([
      ['before'],
      1,
      4,
    ]);

    const reader = await probe.connect((await probe.leader(to)).nodeId);
    const waiting = fetchFrom(reader, to, 1, { isolationLevel: 1, maxWaitMs: 60_000, minBytes: 250 });
    expect(await settlesWithin(waiting, 100)).toBe(false);
    await producer.end(false);
    expect(await waiting).toMatchObject({
      lastStableOffset: 5,
      abortedTransactions: [{ producerId: producer.producerId, firstOffset: 1 }],
    });
    expect(await committedTextsIn(await waiting)).toEqual(['committed']);
  });

  test('a fetch session and a follower hold back and release the same records', async () => {
    const { probe, to, producer } = await prepare();
    await producer.write(to, 'aborted');
    await probe.append(to, batchOf(['plain']));
    const leaderId = (await probe.leader(to)).nodeId;
    const { nodeId, rack } = (await probe.metadata()).brokers.find((broker) => broker.nodeId !== leaderId)!;
    const follower = await probe.connect(nodeId);
    const fromFollower = (highWatermark: number) =>
      waitFor('the follower', async () => {
        const reply = await fetchFrom(follower, to, 0, { isolationLevel: 1, rackId: rack! });
        return reply.highWatermark === highWatermark && committedTextsIn(reply);
      });
    const leader = await probe.connect(leaderId);
    const topics = [{ topic: to.topic, partitions: [{ partition: 0, fetchOffset: 0, partitionMaxBytes: 1000 }] }];
    const { sessionId, responses } = await leader.send(Fetch, 12, { isolationLevel: 1, sessionEpoch: 0, topics });
    expect(first(first(responses).partitions)).toMatchObject({ highWatermark: 2, lastStableOffset: 0 });
    expect(await fromFollower(2)).toEqual([]);

    const waiting = leader.send(Fetch, 12, {
      isolationLevel: 1,
      sessionId,
      sessionEpoch: 1,
      minBytes: 1,
      maxWaitMs: 60_000,
    });
    await producer.end(false);
    expect(await committedTextsIn(first(first((await waiting).responses).partitions))).toEqual(['plain']);
    expect(await fromFollower(3)).toEqual(['plain']);
  });

  test('transactions follow each other at once, without CONCURRENT_TRANSACTIONS', async () => {
    const { probe, to, groupId, producer } = await prepare();
    const partitions = await probe.partitionsOf(to.topic);
    for (const index of range(12)) {
      expect(await producer.writeOffset(groupId, to, index)).toBe(0);
      for (const partition of partitions) await producer.write(partition, String(index));
      expect(await producer.end(index % 2 === 0)).toBe(0);
    }
    await producer.untilComplete();
    for (const partition of partitions)
      expect(await readCommitted(probe, partition)).toEqual(['0', '2', '4', '6', '8', '10']);
    expect(await stableCommit(probe, groupId, to)).toBe(10);
  });

  test('a write that comes after the end opens nothing, and a repeated end gets the same answer', async () => {
    const { probe, to, groupId, producer } = await prepare();
    await producer.write(to, 'kept');
    await producer.writeOffset(groupId, to, 1);
    const late = producer.copy();
    await producer.end(true);
    await producer.untilComplete();

    const refusal = protocol === 1 ? ErrorCode.InvalidTxnState : ErrorCode.InvalidProducerEpoch;
    expect(await late.produce(to, 'late')).toBe(refusal);
    expect(await late.produce({ ...to, partition: 1 }, 'stray')).toBe(refusal);
    expect(await late.commitOffset(groupId, to, 2)).toBe(refusal);
    expect([await late.end(false), await late.end(true), late.claim]).toEqual([
      ErrorCode.InvalidTxnState,
      0,
      producer.claim,
    ]);
    expect([await stableOffset(probe, to), await probe.endOffset(to), await stableCommit(probe, groupId, to)]).toEqual([
      2, 2, 1,
    ]);
  });

  test('writes that race with an abort never leave anything open', async () => {
    const { probe, to, groupId, producer } = await prepare();
    const partitions = await probe.partitionsOf(to.topic);
    for (const round of range(15)) {
      for (const partition of partitions) await producer.add(partition);
      await producer.addGroup(groupId);
      const racer = producer.copy();
      const races = [
        racer.commitOffset(groupId, to, 1),
        ...partitions.map((partition) => racer.produce(partition, 'raced')),
      ];
      // Each round trip gives the writes more of a start.
      for (const _ of range(round % 8)) await producer.describe();
      await Promise.all([producer.end(false), ...races]);
      await producer.untilComplete();
      expect(await stableCommit(probe, groupId, to)).toBe(-1);
      for (const partition of partitions)
        expect(await stableOffset(probe, partition)).toBe(await probe.endOffset(partition));
      await producer.init();
    }
  });

  test('a new instance aborts what the old one had open, and fences it in the words of each version', async () => {
    const { probe, to, groupId, producer: zombie } = await prepare();
    await zombie.write(to, 'zombie');
    await zombie.writeOffset(groupId, to, 5);
    expect(await stableCommit(probe, groupId, to)).toBe('unstable');
    const successor = await Transactor.start(probe, protocol, zombie.transactionalId);
    expect([await stableOffset(probe, to), await stableCommit(probe, groupId, to)]).toEqual([2, -1]);

    const inNewWords = [
      await zombie.add(to),
      await zombie.addGroup(groupId),
      await zombie.end(true),
      await zombie.init(),
    ];
    expect(new Set(inNewWords)).toEqual(new Set([ErrorCode.ProducerFenced]));
    const inOldWords = [
      await zombie.add(to, 1),
      await zombie.addGroup(groupId, 1),
      await zombie.end(true, 1),
      await zombie.init(1000, 3),
      await zombie.produce(to, 'zombie'),
      await zombie.commitOffset(groupId, to, 6),
    ];
    expect(new Set(inOldWords)).toEqual(new Set([ErrorCode.InvalidProducerEpoch]));
    await successor.write(to, 'successor');
    await successor.end(true);
    await successor.untilComplete();
    expect(await readCommitted(probe, to)).toEqual(['successor']);
  });

  test('a transaction that times out is aborted, and its producer may start again', async () => {
    const { probe, to, producer } = await prepare(500);
    await producer.add(to);
    // On a slow machine even this may be too late, and the marker is then alone.
    const recordCount = (await producer.produce(to, 'slow')) === ErrorCode.None ? 1 : 0;
    await producer.untilComplete();
    expect([await readCommitted(probe, to), await stableOffset(probe, to)]).toEqual([[], recordCount + 1]);
    expect([await producer.end(true), await producer.init(), await producer.add(to)]).toEqual([
      ErrorCode.ProducerFenced,
      0,
      0,
    ]);
  });

  test('offsets are taken and settled during a rebalance, but not from an old generation', async () => {
    const { probe, to, groupId, producer } = await prepare();
    const member = await (await Member.connect(probe, groupId)).settleAlone();
    const joined = (await Member.connect(probe, groupId)).join();
    await waitFor(
      'the rebalance',
      async () => (await describeGroup(probe, groupId)).groupState === 'PreparingRebalance',
    );
    const before = { memberId: member.memberId, generationIdOrMemberEpoch: member.generationId };
    expect(await producer.writeOffset(groupId, to, 2, before)).toBe(0);
    expect(await producer.end(true)).toBe(0);
    await producer.untilComplete();
    expect(await stableCommit(probe, groupId, to)).toBe(2);
    expect((await describeGroup(probe, groupId)).groupState).toBe('PreparingRebalance');
    expect(await producer.writeOffset(groupId, to, 3, before)).toBe(0);
    await Promise.all([member.join(), joined]);
    expect(await producer.commitOffset(groupId, to, 9, before)).toBe(ErrorCode.IllegalGeneration);
    expect(
      await producer.commitOffset(groupId, to, 4, { ...before, generationIdOrMemberEpoch: member.generationId }),
    ).toBe(0);
    await producer.end(true);
    await producer.untilComplete();
    expect(await stableCommit(probe, groupId, to)).toBe(4);
  });

  test('a transaction ends although one of its topics has been deleted', async () => {
    const { probe, to, producer } = await prepare();
    const doomed = await probe.createTopic(uniqueName('doomed'));
    for (const partition of [to, doomed]) await producer.write(partition, 'kept');
    await (await probe.anyClient()).send(DeleteTopics, 5, { topicNames: [doomed.topic], timeoutMs: 10_000 });
    await producer.end(true);
    await producer.untilComplete();
    expect(await readCommitted(probe, to)).toEqual(['kept']);
  });

  test('a coordinator that was replaced while it stood still decides nothing', async () => {
    const { probe, to, producer } = await prepare();
    await producer.write(to, 'kept');
    const late = producer.copy();
    const frozen = deployment.node(late.route.nodeId);
    const others = new Probe(deployment.othersThan(frozen).map(({ address }) => address));
    onTestFinished(() => others.close());
    frozen.freeze();
    const lateAbort = late.end(false);
    await waitFor('another coordinator', async () => {
      const { nodeId } = await (
        await others.anyClient()
      ).send(FindCoordinator, 3, { key: late.transactionalId, keyType: 1 });
      if (nodeId < 0 || nodeId === frozen.nodeId) return false;
      producer.route = { nodeId, client: await probe.connect(nodeId) };
      return (await producer.end(true)) === ErrorCode.None;
    });
    frozen.thaw();
    expect([ErrorCode.NotCoordinator, ErrorCode.CoordinatorNotAvailable]).toContain(await lateAbort);
    await waitFor('the marker', async () => (await stableOffset(probe, to)) === 2);
    expect(await readCommitted(probe, to)).toEqual(['kept']);
  });

  test('an open transaction, and then its commit, outlive the death of every node', async () => {
    const { probe, to, groupId, producer } = await prepare();
    const restartAll = async () => {
      await Promise.all(deployment.nodes.map((node) => node.kill()));
      await Promise.all(deployment.nodes.map((node) => node.restart()));
      await producer.locate();
    };
    await producer.write(to, 'kept');
    await producer.writeOffset(groupId, to, 1);
    await restartAll();
    expect([await stableOffset(probe, to), await stableCommit(probe, groupId, to)]).toEqual([0, 'unstable']);
    expect(await producer.end(true)).toBe(0);
    await restartAll();
    await producer.untilComplete();
    // The new coordinator sends the markers again, and they are stored once.
    expect([await readCommitted(probe, to), await probe.endOffset(to), await stableCommit(probe, groupId, to)]).toEqual(
      [['kept'], 2, 1],
    );
  });
});

describe('on one node', () => {
  const deployment = useDeployment(1, { settings: { 'log.retention.check.interval.ms': 100 } });

  test('aborts that have left memory are read from the log, also after a restart', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('aborts'));
    const producers = await Promise.all(range(30).map(() => Transactor.start(probe, 2)));
    await Promise.all(
      producers.map(async (producer) => {
        for (const index of range(40)) {
          await producer.write(to, index % 10 === 0 ? 'committed' : 'aborted');
          await producer.end(index % 10 === 0);
        }
        await producer.untilComplete();
      }),
    );
    const expected = range(120).map(() => 'committed');
    expect(await readCommitted(probe, to)).toEqual(expected);
    await deployment.node(0).restart();
    const texts = await readCommitted(probe, to);
    expect([texts.length > 0, texts]).toEqual([true, expected.slice(0, texts.length)]);
  });

  test('retention waits for an open transaction', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('retained'), 1, { 'retention.ms': 1 });
    const producer = await Transactor.start(probe, 2);
    const startOffset = async () => (await listOffset(await probe.anyClient(), to, SpecialTime.Earliest)).offset;
    await producer.write(to, 'open');
    const control = await probe.createTopic(uniqueName('control'), 1, { 'retention.ms': 1 });
    await probe.append(control, batchOf(['expires']));
    await waitFor(
      'retention',
      async () => (await listOffset(await probe.anyClient(), control, SpecialTime.Earliest)).offset === 1,
    );
    expect(await startOffset()).toBe(0);
    await producer.end(true);
    await waitFor('retention', async () => (await startOffset()) === 2);
  });

  test('bad requests are refused', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('idle'));
    const producer = await Transactor.start(probe, 1);
    expect([await producer.init(0), await producer.init(900_001)]).toEqual([50, 50]);
    expect(await producer.end(true)).toBe(ErrorCode.InvalidTxnState);
    expect(await producer.add({ ...to, partition: 1 })).toBe(ErrorCode.UnknownTopicOrPartition);
    expect(await producer.produce(to, 'not added', 11)).toBe(ErrorCode.TransactionAbortable);
  });
});

describe('with short-lived ids', () => {
  const deployment = useDeployment(1, { settings: { 'transactional.id.expiration.ms': 200 } });

  test('an idle id is forgotten', async () => {
    const to = await deployment.probe.createTopic(uniqueName('idle'));
    const producer = await Transactor.start(deployment.probe, 1);
    await waitFor(
      'the expiry',
      async () => (await producer.describe()).errorCode === ErrorCode.TransactionalIdNotFound,
    );
    expect([await producer.add(to), await producer.produce(to, 'forgotten')]).toEqual([49, 49]);
  });
});
