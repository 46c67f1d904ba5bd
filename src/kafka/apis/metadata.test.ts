import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { Metadata } from '../../../wire/generated/metadata.js';
import { CLUSTER_ID } from '../../control/testing/metadata-rig.js';
import { LISTED_AFTER_DEATH_MS } from '../../service/cluster.js';
import { ELECTION_HOLD_MS } from '../../service/election-holds.js';
import { metadata } from './metadata.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

const named = (...names: string[]) => ({ topics: names.map((name) => ({ name })) });

describe('Metadata', () => {
  it.each(versionsOf(Metadata))('v%i creates a topic and names its leaders in the first reply', async (version) => {
    const reply = await new AdminRig().node(0, { 'num.partitions': 2 }).client(Metadata, metadata, { version })(
      named('a', 'a'),
    );
    expect(reply.brokers.map(({ nodeId, port, rack }) => [nodeId, port, rack])).toEqual(
      ['a', 'b', 'c'].map((zone, nodeId) => [nodeId, 9000 + nodeId, version >= 1 ? zone : null]),
    );
    expect(reply.clusterId).toBe(version >= 2 ? CLUSTER_ID : null);
    const partitions = [0, 1].map((at) => ({
      errorCode: 0,
      partitionIndex: at,
      leaderId: at,
      leaderEpoch: version >= 7 ? 1 : -1,
    }));
    expect(reply.topics).toMatchObject([{ errorCode: 0, name: 'a', partitions }]);
  });

  it("lists the tenant's topics for null, and for an empty list in version 0 only", async () => {
    const node = new AdminRig().node();
    await node.create('mine');
    await node.create('theirs', 1, STRANGER);
    const names = async (version: number, topics: [] | null) =>
      (await node.client(Metadata, metadata, { version })({ topics })).topics.map(({ name }) => name);
    expect([await names(0, []), await names(1, []), await names(1, null)]).toEqual([['mine'], [], ['mine']]);
  });

  it.each([
    [true, false],
    [false, true],
  ])('creates nothing with the setting %s and the request %s', async (enabled, allowAutoTopicCreation) => {
    const node = new AdminRig().node(0, { 'auto.create.topics.enable': enabled });
    const reply = await node.client(Metadata, metadata)({ ...named('a', 'a b'), allowAutoTopicCreation });
    expect(reply.topics.map(({ errorCode }) => errorCode)).toEqual([
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.InvalidTopicException,
    ]);
    expect([...node.view.allTopics()]).toEqual([]);
  });

  it('never creates a bad or reserved name, and keeps their errors from the other topics', async () => {
    const reply = await new AdminRig().node().client(Metadata, metadata)(named('a/b', '__consumer_offsets', 'good'));
    expect(reply.topics.map(({ errorCode }) => errorCode)).toEqual([
      ErrorCode.InvalidTopicException,
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.None,
    ]);
  });

  it('names leaders to both of two nodes that create the same topic at once', async () => {
    const rig = new AdminRig();
    const replies = await Promise.all(
      [rig.node(0), rig.node(1)].map((node) => node.client(Metadata, metadata)(named('a'))),
    );
    for (const reply of replies) expect(reply.topics).toMatchObject([{ errorCode: 0, partitions: [{ leaderId: 0 }] }]);
  });

  it('catches up with the store before it calls a topic unknown', async () => {
    const rig = new AdminRig();
    const stale = rig.node(1);
    stale.store.lagging = true;
    await rig.node(0).create('a');
    const reply = await stale.client(Metadata, metadata)({ ...named('a'), allowAutoTopicCreation: false });
    expect(reply.topics).toMatchObject([{ errorCode: 0 }]);
  });

  it("finds topics by id from version 12, but never another tenant's", async () => {
    const node = new AdminRig().node();
    await node.create('a');
    const { topicId } = node.view.topic('default', 'a')!;
    const ask = async (options: object) =>
      (await node.client(Metadata, metadata, options)({ topics: [{ topicId, name: '' }] })).topics;
    expect(await ask({ version: 12 })).toMatchObject([{ errorCode: 0, name: 'a', topicId }]);
    expect(await ask({ principal: STRANGER })).toMatchObject([
      { errorCode: ErrorCode.UnknownTopicId, name: null, topicId },
    ]);
    expect(await ask({ version: 11 })).toMatchObject([{ errorCode: ErrorCode.InvalidRequest }]);
  });

  it('reports a dead follower without an error, and leaves it out of the brokers', async () => {
    const rig = new AdminRig();
    const node = rig.node();
    await node.create('a');
    rig.deadNodeIds.add(2);
    const reply = await node.client(Metadata, metadata)(named('a'));
    expect(reply.brokers.map(({ nodeId }) => nodeId)).toEqual([0, 1]);
    expect(reply.topics[0]?.partitions).toMatchObject([
      { errorCode: 0, replicaNodes: [0, 1, 2], isrNodes: [0, 1], offlineReplicas: [2] },
    ]);
  });

  it('waits out an election, but not again once waiting has been in vain', async () => {
    const rig = new AdminRig();
    const node = rig.node(2);
    await node.create('a');
    const partition = node.view.topic('default', 'a')!.partitions[0]!;
    const ask = async () => {
      const startMs = rig.clock.monotonicMs();
      const { errorCode, leaderId } = (await node.client(Metadata, metadata)(named('a'))).topics[0]!.partitions[0]!;
      return [errorCode, leaderId, rig.clock.monotonicMs() - startMs];
    };
    rig.deadNodeIds.add(0);
    expect(await ask()).toEqual([ErrorCode.LeaderNotAvailable, -1, ELECTION_HOLD_MS]);
    await rig.elect(partition, { leader: null });
    expect(await ask()).toEqual([ErrorCode.LeaderNotAvailable, -1, 0]);

    await rig.elect(partition);
    await rig.clock.advance(5000);
    await rig.elect(partition, { leader: null, epoch: 9 });
    rig.clock.after(300, () => void rig.elect(partition));
    expect(await ask()).toEqual([ErrorCode.None, 1, 300]);
  });

  it('waits for the successor of a leader that it no longer hears, and lists the old one a little longer', async () => {
    const rig = new AdminRig();
    const node = rig.node(2);
    await node.create('a');
    const ask = async () => {
      const { brokers, topics } = await node.client(Metadata, metadata)(named('a'));
      return [topics[0]!.partitions[0]!.leaderId, brokers.map(({ nodeId }) => nodeId)];
    };
    node.services.cluster.review();
    rig.unheardNodeIds.add(0);
    rig.clock.after(100, () => {
      rig.deadNodeIds.add(0);
      void rig.elect(node.view.topic('default', 'a')!.partitions[0]!);
    });
    expect(await ask()).toEqual([1, [0, 1, 2]]);
    await rig.clock.advance(LISTED_AFTER_DEATH_MS);
    expect(await ask()).toEqual([1, [1, 2]]);
  });

  it('answers error 5 for a topic that it cannot create yet, soon once it knows that the store is away', async () => {
    const rig = new AdminRig();
    const node = rig.node();
    const ask = () => rig.timed(node.client(Metadata, metadata)(named('a')));
    node.store.away = true;
    expect((await ask()).value.topics).toMatchObject([{ errorCode: ErrorCode.LeaderNotAvailable }]);
    expect((await ask()).elapsedMs).toBeLessThan(500);
    node.store.away = false;
    expect((await ask()).value.topics).toMatchObject([{ errorCode: ErrorCode.None }]);
  });

  it("gives Kafka's authorized operations only when asked", async () => {
    const ask = new AdminRig().node().client(Metadata, metadata, { version: 10 });
    const asked = await ask({
      ...named('a'),
      includeTopicAuthorizedOperations: true,
      includeClusterAuthorizedOperations: true,
    });
    expect(asked).toMatchObject({ clusterAuthorizedOperations: 8096, topics: [{ topicAuthorizedOperations: 3576 }] });
    const unset = -(2 ** 31);
    expect(await ask(named('a'))).toMatchObject({
      clusterAuthorizedOperations: unset,
      topics: [{ topicAuthorizedOperations: unset }],
    });
  });

  it.each([
    [5, ErrorCode.LeaderNotAvailable],
    [6, ErrorCode.ListenerNotFound],
  ])('v%i gives error %i for a leader that lacks the listener', async (version, errorCode) => {
    const reply = await new AdminRig().node().client(Metadata, metadata, { version, listenerIndex: 1 })(named('a'));
    expect(reply).toMatchObject({ brokers: [], topics: [{ partitions: [{ errorCode, leaderId: -1 }] }] });
  });
});
