import { describe, expect, it } from 'vitest';
import { ZERO_UUID } from '../../../wire/codec.js';
import { ErrorCode } from '../../../wire/errors.js';
import { CreateTopics, type CreateTopicsRequestTopicInput } from '../../../wire/generated/create-topics.js';
import { RESOURCES_PER_REQUEST_MAX } from '../../service/admin-refusals.js';
import { SYSTEM_TENANT } from '../../tenancy/principal.js';
import { ANONYMOUS } from '../../tenancy/principal.js';
import { createTopics } from './create-topics.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

function topic(name: string, rest: CreateTopicsRequestTopicInput = {}): CreateTopicsRequestTopicInput {
  return { name, numPartitions: -1, replicationFactor: -1, ...rest };
}

const assign = (...pairs: [number, number[]][]) => ({
  assignments: pairs.map(([partitionIndex, brokerIds]) => ({ partitionIndex, brokerIds })),
});

describe('CreateTopics', () => {
  it.each(versionsOf(CreateTopics))('v%i fills in defaults and replies once there are leaders', async (version) => {
    const node = new AdminRig().node(0, { 'num.partitions': 4 });
    const topics = [topic('a', { configs: [{ name: 'retention.ms', value: '5000' }] })];
    const [reply] = (await node.client(CreateTopics, createTopics, { version })({ topics, timeoutMs: 0 })).topics;
    const { partitions, topicId } = node.view.topic('default', 'a')!;
    expect(partitions.map(({ assignment }) => assignment.leader?.nodeId)).toEqual([0, 1, 2, 0]);
    expect(reply).toMatchObject({
      name: 'a',
      errorCode: 0,
      errorMessage: null,
      topicId: version >= 7 ? topicId : ZERO_UUID,
    });
    if (version < 5) return;
    expect(reply).toMatchObject({ numPartitions: 4, replicationFactor: 3 });
    expect(reply?.configs?.find(({ name }) => name === 'retention.ms')).toMatchObject({
      value: '5000',
      configSource: 1,
    });
    expect(reply?.configs?.find(({ name }) => name === 'cleanup.policy')).toMatchObject({
      value: 'delete',
      configSource: 5,
    });
  });

  it('says that a topic exists before it finds fault with the request', async () => {
    const node = new AdminRig().node();
    await node.create('a');
    for (const fault of [{ numPartitions: 0 }, { configs: [{ name: 'no.such', value: '1' }] }]) {
      const reply = await node.client(CreateTopics, createTopics)({ topics: [topic('a', fault)] });
      expect(reply.topics).toMatchObject([{ errorCode: ErrorCode.TopicAlreadyExists }]);
    }
  });

  it.each<[string, CreateTopicsRequestTopicInput, ErrorCode]>([
    ['an empty name', topic(''), ErrorCode.InvalidTopicException],
    ['two dots', topic('..'), ErrorCode.InvalidTopicException],
    ['a slash', topic('a/b'), ErrorCode.InvalidTopicException],
    ['a line break', topic('a\n'), ErrorCode.InvalidTopicException],
    ['250 characters', topic('n'.repeat(250)), ErrorCode.InvalidTopicException],
    ['the longest name on the wire', topic('n'.repeat(32_767)), ErrorCode.InvalidTopicException],
    ['a colliding name', topic('old_topic'), ErrorCode.InvalidTopicException],
    ['a reserved name', topic('__cluster_metadata'), ErrorCode.InvalidRequest],
    ['an existing name', topic('old.topic'), ErrorCode.TopicAlreadyExists],
    ['no partitions', topic('a', { numPartitions: 0 }), ErrorCode.InvalidPartitions],
    ['two billion partitions', topic('a', { numPartitions: 2 ** 31 - 1 }), ErrorCode.InvalidPartitions],
    ['-2 replicas', topic('a', { replicationFactor: -2 }), ErrorCode.InvalidReplicationFactor],
    ['more replicas than brokers', topic('a', { replicationFactor: 4 }), ErrorCode.InvalidReplicationFactor],
    ['a count beside an assignment', topic('a', { numPartitions: 1, ...assign([0, [0]]) }), ErrorCode.InvalidRequest],
    ['a gap in an assignment', topic('a', assign([0, [0]], [2, [1]])), ErrorCode.InvalidReplicaAssignment],
    ['a partition assigned twice', topic('a', assign([0, [0]], [0, [1]])), ErrorCode.InvalidReplicaAssignment],
    ['an unknown broker', topic('a', assign([0, [7]])), ErrorCode.InvalidReplicaAssignment],
    ['an unknown config', topic('a', { configs: [{ name: '__proto__', value: '1' }] }), ErrorCode.InvalidConfig],
    ['a bad config value', topic('a', { configs: [{ name: 'retention.ms', value: 'soon' }] }), ErrorCode.InvalidConfig],
    ['a null config value', topic('a', { configs: [{ name: 'retention.ms', value: null }] }), ErrorCode.InvalidConfig],
  ])('refuses %s, also when only validating, and creates the rest', async (_name, bad, errorCode) => {
    const node = new AdminRig().node();
    await node.create('old.topic');
    const good = 'n'.repeat(249);
    for (const validateOnly of [true, false]) {
      const reply = await node.client(CreateTopics, createTopics, { version: 4 })({
        topics: [bad, topic(good)],
        validateOnly,
      });
      expect(reply.topics).toMatchObject([{ errorCode, errorMessage: expect.any(String) }, { errorCode: 0 }]);
      expect([...node.view.allTopics()].map(({ name }) => name)).toEqual(
        validateOnly ? ['old.topic'] : ['old.topic', good],
      );
    }
  });

  it('answers a repeated name once, creates nothing, and counts the refusal', async () => {
    const node = new AdminRig().node();
    const reply = await node.client(CreateTopics, createTopics, { principal: STRANGER })({
      topics: [topic('a'), topic('a')],
    });
    expect(reply.topics).toMatchObject([{ name: 'a', errorCode: ErrorCode.InvalidRequest }]);
    expect([...node.view.allTopics()]).toEqual([]);
    expect(await node.metrics.render()).toContain(
      'quorate_admin_refusals_total{tenant="other",reason="InvalidRequest"} 1',
    );
  });

  it('refuses a request with too many topics', async () => {
    const topics = Array.from({ length: RESOURCES_PER_REQUEST_MAX + 1 }, (_, at) => topic(`t${at}`));
    const reply = await new AdminRig().node().client(CreateTopics, createTopics)({ topics });
    expect(new Set(reply.topics.map(({ errorCode }) => errorCode))).toEqual(new Set([ErrorCode.PolicyViolation]));
  });

  it('follows a manual assignment, in any order', async () => {
    const node = new AdminRig().node();
    await node.client(CreateTopics, createTopics)({ topics: [topic('a', assign([1, [0, 2]], [0, [2, 1]]))] });
    expect(node.view.topic('default', 'a')?.record.placement).toEqual([
      [2, 1],
      [0, 2],
    ]);
  });

  it('creates a name that was just deleted through another node', async () => {
    const rig = new AdminRig();
    const [first, stale] = [rig.node(0), rig.node(1)];
    await first.create('a');
    stale.store.lagging = true;
    await rig.finish(first.services.topics.delete(ANONYMOUS, [{ name: 'a', topicId: ZERO_UUID }], 1000));
    expect((await stale.client(CreateTopics, createTopics)({ topics: [topic('a')] })).topics).toMatchObject([
      { errorCode: 0 },
    ]);
  });

  it('keeps to the timeout: an error without the store, a success if only leaders are missing', async () => {
    const rig = new AdminRig();
    const node = rig.node();
    const create = () => node.client(CreateTopics, createTopics)({ topics: [topic('a')], timeoutMs: 700 });
    rig.elects = false;
    node.store.away = true;
    expect((await create()).topics).toMatchObject([{ errorCode: ErrorCode.RequestTimedOut }]);
    node.store.away = false;
    expect((await create()).topics).toMatchObject([{ errorCode: ErrorCode.None }]);
    expect(rig.clock.monotonicMs()).toBe(1400);
  });
});

describe('internal topics', () => {
  it('wait for enough live zones, are made once, and never expire', async () => {
    const rig = new AdminRig();
    const nodes = [rig.node(0), rig.node(1)];
    const ensure = () =>
      rig.finish(Promise.all(nodes.map(({ services }) => services.topics.ensureInternal('groups', 4))));
    rig.deadNodeIds.add(1).add(2);
    await expect(ensure()).rejects.toThrow('live brokers');
    rig.deadNodeIds.delete(1);
    await ensure();
    const topics = [...rig.connect().view.allTopics()];
    expect(topics).toMatchObject([{ tenant: SYSTEM_TENANT, record: { config: { 'cleanup.policy': 'compact' } } }]);
    expect(topics[0]?.record.placement.map((nodeIds) => nodeIds.length)).toEqual([3, 3, 3, 3]);
  });
});
