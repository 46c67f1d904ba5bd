import { expect, test } from 'vitest';
import { removeDir, waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { Metadata } from '../wire/generated/metadata.js';
import { OffsetForLeaderEpoch } from '../wire/generated/offset-for-leader-epoch.js';
import { STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import { expectIntact, Ledger } from './support/ledger.js';
import { startWireLoad } from './support/load.js';
import { succeeded } from './support/probe.js';
import { expectIdenticalReplicas } from './support/replicas.js';
import { batchesIn, commitOffset, fetchFrom, listOffset, produce, SpecialTime } from './support/requests.js';
import { batchOf, first, range } from './support/values.js';

/** The refusals that every client retries. */
const RETRIED: ErrorCode[] = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.RequestTimedOut,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.NotEnoughReplicasAfterAppend,
];

const deployment = useDeployment(3, { settings: STEADY_LEADERS });

test('every partition has a replica in each zone, and leaders are spread over the nodes', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('placed'), 6);
  const { brokers, topics } = await probe.metadata([topic]);
  const zoneOf = (nodeId: number) => brokers.find((broker) => broker.nodeId === nodeId)?.rack ?? '';

  const { partitions } = first(topics);
  for (const { replicaNodes } of partitions)
    expect(replicaNodes.map(zoneOf).sort()).toEqual(['zone-a', 'zone-b', 'zone-c']);
  expect(new Set(partitions.map(({ leaderId }) => leaderId)).size).toBe(3);
});

test('a follower sends clients to the leader, and stores nothing', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('follower'));
  const follower = await probe.clientOf(((await probe.leader(to)).nodeId + 1) % 3);
  const notLeader = { errorCode: ErrorCode.NotLeaderOrFollower };

  expect(await produce(follower, to, batchOf(['x']))).toMatchObject({ ...notLeader, baseOffset: -1 });
  expect(await listOffset(follower, to, SpecialTime.Latest)).toMatchObject(notLeader);
  expect(await fetchFrom(follower, to, 0, { version: 10 })).toMatchObject({ ...notLeader, records: Buffer.alloc(0) });
  expect(await probe.endOffset(to)).toBe(0);
});

test('with two nodes down nothing is acknowledged, acks=1 included, and writes resume when one returns', async () => {
  const { probe } = deployment;
  const groupId = uniqueName('minority-group');
  const survivor = deployment.node((await probe.coordinator(groupId)).nodeId);
  const to = await waitFor('a partition that the coordinator leads', async () => {
    const candidate = await probe.createTopic(uniqueName('minority'));
    return (await probe.leader(candidate)).nodeId === survivor.nodeId && candidate;
  });
  await probe.append(to, batchOf(['before']));
  const connect = () => probe.connect(survivor.nodeId);
  const attempt = async (acks: number) => produce(await connect(), to, batchOf(['unsure']), { acks, timeoutMs: 1500 });

  await Promise.all(deployment.othersThan(survivor).map((node) => node.kill()));
  // The second round comes after the survivor has had time to notice.
  for (const _ of range(2)) {
    const [commitError, ...replies] = await Promise.all([
      commitOffset(await connect(), groupId, to, 1),
      attempt(-1),
      attempt(1),
    ]);
    expect([ErrorCode.CoordinatorNotAvailable, ErrorCode.NotCoordinator]).toContain(commitError);
    for (const { errorCode, baseOffset } of replies) {
      expect(RETRIED).toContain(errorCode);
      expect(baseOffset).toBe(-1);
    }
    expect(batchesIn(await fetchFrom(await connect(), to, 1))).toEqual([]);
  }
  expect((await fetch(`${survivor.httpUrl}/readyz`)).status).toBe(200);

  await first(deployment.othersThan(survivor)).restart();
  await waitFor('a write to succeed', async () => succeeded(await probe.produce(to, batchOf(['after']))));
  const texts = await probe.readTexts(to);
  expect([texts[0], texts.at(-1)]).toEqual(['before', 'after']);
});

test('min.insync.replicas=3 refuses writes while a node is down', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('all-three'), 1, { 'min.insync.replicas': 3 });
  const follower = first(deployment.othersThan(deployment.node((await probe.leader(to)).nodeId)));
  await follower.kill();
  await waitFor('the ISR to shrink', async () => (await probe.describePartition(to)).isrNodes.length === 2);

  expect(await probe.produce(to, batchOf(['refused']))).toMatchObject({
    errorCode: ErrorCode.NotEnoughReplicas,
    baseOffset: -1,
  });

  await follower.restart();
  await waitFor('a write to succeed', async () => succeeded(await probe.produce(to, batchOf(['accepted']))));
  expect(await probe.readTexts(to)).toEqual(['accepted']);
});

test('what only a dead leader held is dropped when it returns, and clients can tell where the epoch ended', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('truncated'));
  await probe.append(to, batchOf(['a', 'b']));
  const { nodeId, epoch: oldEpoch, client: oldClient } = await probe.leader(to);
  const oldLeader = deployment.node(nodeId);
  const followers = deployment.othersThan(oldLeader);

  // Frozen first, so that the leader appends and sends; killed next, so that what it sent is never read.
  followers.forEach((node) => node.freeze());
  const orphan = await produce(oldClient, to, batchOf(['orphan 1', 'orphan 2', 'orphan 3']), { timeoutMs: 300 });
  expect(RETRIED).toContain(orphan.errorCode);
  await Promise.all(deployment.nodes.map((node) => node.kill()));
  await Promise.all(followers.map((node) => node.restart()));
  await probe.append(to, batchOf(['c']));
  await oldLeader.restart();

  await expectIdenticalReplicas(deployment, to.topic);
  expect(await probe.readTexts(to)).toEqual(['a', 'b', 'c']);
  const { client, epoch } = await probe.leader(to);
  const topics = [
    { topic: to.topic, partitions: [{ partition: 0, currentLeaderEpoch: epoch, leaderEpoch: oldEpoch }] },
  ];
  const answer = first(first((await client.send(OffsetForLeaderEpoch, 4, { topics })).topics).partitions);
  expect(answer).toMatchObject({ errorCode: ErrorCode.None, leaderEpoch: oldEpoch, endOffset: 2 });
  expect(await fetchFrom(client, to, 0, { currentLeaderEpoch: oldEpoch })).toMatchObject({
    errorCode: ErrorCode.FencedLeaderEpoch,
  });
});

test('a frozen leader is replaced, and acknowledges nothing false when it wakes', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('frozen'));
  await probe.append(to, batchOf(['before']));
  const stale = deployment.node((await probe.leader(to)).nodeId);
  const [writer, reader] = [await probe.connect(stale.nodeId), await probe.connect(stale.nodeId)];
  const witness = await probe.connect(first(deployment.othersThan(stale)).nodeId);

  stale.freeze();
  await waitFor('a write through a new leader', async () => {
    const { leaderId } = first(
      first((await witness.send(Metadata, 12, { topics: [{ name: to.topic }] })).topics).partitions,
    );
    return (
      leaderId !== stale.nodeId && succeeded(await produce(await probe.clientOf(leaderId), to, batchOf(['after'])))
    );
  });
  const answers = Promise.all([
    produce(writer, to, batchOf(['stale']), { timeoutMs: 5000 }),
    listOffset(reader, to, SpecialTime.Latest),
  ]);
  stale.thaw();

  // It may have been given the partition back by now. What it must not do is answer from its old log.
  const [written, latest] = await answers;
  if (latest.errorCode === ErrorCode.None) expect(latest.offset).toBeGreaterThanOrEqual(2);
  if (written.errorCode === ErrorCode.None) expect(written.baseOffset).toBe(2);
  await expectIdenticalReplicas(deployment, to.topic);
  expect((await probe.readTexts(to)).slice(0, 2)).toEqual(['before', 'after']);
});

test('a node whose directory is wiped rejoins, catches up, and can then carry the data', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('wiped'), 3);
  const ledger = new Ledger(to.topic);
  const shape = { recordBytes: 1000, recordsPerBatch: 5, batchesInFlight: 1 };
  const loads = range(3).map((partition) =>
    startWireLoad(probe, ledger, { writer: `writer-${partition}`, partition, ...shape }),
  );
  const progress = () => Promise.all(loads.map((load) => load.progress(500)));
  await progress();

  const wiped = deployment.node((await probe.leader(to)).nodeId);
  await wiped.kill();
  await removeDir(wiped.dataDir);
  await progress();
  await wiped.restart();
  await progress();
  await Promise.all(loads.map((load) => load.stop()));
  await expectIdenticalReplicas(deployment, to.topic);

  // With another node gone, a majority is possible only if the rebuilt replicas vote.
  await first(deployment.othersThan(wiped)).kill();
  for (const of of await probe.partitionsOf(to.topic)) {
    await waitFor('a write to succeed', async () =>
      succeeded(await probe.produce(of, batchOf([ledger.nextValue('last')]))),
    );
  }
  await expectIntact(ledger, probe);
});

test('produce, fetch and commits carry on while etcd is away', async () => {
  const { probe, etcd } = deployment;
  const to = await probe.createTopic(uniqueName('no-etcd'));
  const { client } = await probe.coordinator('no-etcd-group');

  await etcd?.kill();
  try {
    await probe.append(to, batchOf(['a'], { ...(await probe.newProducer()), baseSequence: 0 }));
    expect(await commitOffset(client, 'no-etcd-group', to, 1)).toBe(ErrorCode.None);
    expect(await probe.readTexts(to)).toEqual(['a']);
    for (const { httpUrl } of deployment.nodes) expect((await fetch(`${httpUrl}/readyz`)).status).toBe(200);
  } finally {
    await etcd?.restart();
  }
  await waitFor('a topic to be created again', () => probe.createTopic(uniqueName('etcd-back')));
});
