// The consumer protocol of KIP-848. Which member gets which partition is each broker's choice, unless `range` decides.
import { ConsumerGroupDescribe } from '../../../../wire/generated/consumer-group-describe.js';
import {
  ConsumerGroupHeartbeat,
  type ConsumerGroupHeartbeatRequestInput as Changes,
} from '../../../../wire/generated/consumer-group-heartbeat.js';
import { DeleteGroups } from '../../../../wire/generated/delete-groups.js';
import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { ListGroups } from '../../../../wire/generated/list-groups.js';
import { OffsetCommit } from '../../../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import { type Session, story, type Topic } from '../session.js';
import { ClassicMember, subscription } from './classic-member.js';
import { committing, lookUp } from './offsets.js';

class Consumer {
  memberEpoch = 0;

  constructor(
    private readonly session: Session,
    public memberId: string,
    private readonly topic: Topic,
    private readonly usual: Changes = {},
  ) {}

  join(label: string, changes: Changes = {}) {
    const subscribed = { subscribedTopicNames: [this.topic.name], serverAssignor: 'range', topicPartitions: [] };
    return this.beat(label, { memberEpoch: 0, rebalanceTimeoutMs: 60_000, ...subscribed, ...changes });
  }

  own(label: string, ...partitions: number[]) {
    return this.beat(label, { topicPartitions: [{ topicId: this.topic.topicId, partitions }] });
  }

  async beat(label: string, changes: Changes = {}) {
    const { session, memberId, memberEpoch } = this;
    const request = { groupId: session.name('g'), memberId, memberEpoch, ...this.usual, ...changes };
    const reply = await session.send(label, ConsumerGroupHeartbeat, request);
    if (reply.memberId) [this.memberId, this.memberEpoch] = [reply.memberId, reply.memberEpoch];
  }
}

function look(s: Session, label: string) {
  return s.send(label, ConsumerGroupDescribe, { groupIds: [s.name('g')], includeAuthorizedOperations: true });
}

export const CONSUMER_GROUP_STORIES = [
  story(
    'A consumer group moves a partition only once it is given up',
    [ConsumerGroupHeartbeat, ConsumerGroupDescribe],
    async (s) => {
      const topic = await s.topic('t', 4);
      const [a, b] = [new Consumer(s, 'a', topic, { rackId: 'r' }), new Consumer(s, 'b', topic)];
      await look(s, 'before it exists');
      await a.join('first');
      await a.own('acknowledged', 0, 1, 2, 3);
      await a.beat('nothing new');
      await look(s, 'one member');
      await b.join('second');
      await look(s, 'reconciling');
      await s.send('reconciling', ListGroups, {});
      await a.beat('told to give up');
      await b.beat('still waiting');
      await a.own('not yet given up', 0, 1, 2, 3);
      await a.own('given up', 0, 1);
      await b.beat('given the rest');
      await look(s, 'two members');
      await a.beat('its previous epoch, with what it owns', {
        memberEpoch: a.memberEpoch - 1,
        topicPartitions: [{ topicId: topic.topicId, partitions: [0, 1] }],
      });
      await a.beat('its previous epoch, with nothing', { memberEpoch: a.memberEpoch - 1 });
      await a.beat('a future epoch', { memberEpoch: 99 });
      await a.join('again, from the start');
      await b.beat('unsubscribed', { subscribedTopicNames: [] });
      await b.beat('leaving', { memberEpoch: -1 });
      await b.beat('leaving again', { memberEpoch: -1 });
      await look(s, 'after one left');
      await a.beat('alone');
      await a.beat('the last leaves', { memberEpoch: -1 });
      await look(s, 'empty');
    },
  ),

  story('A consumer group refuses what is malformed or too much', [ConsumerGroupHeartbeat], async (s) => {
    const topic = await s.topic('t', 1);
    const faults: Record<string, Changes> = {
      'empty group id': { groupId: '' },
      'blank group id': { groupId: ' ' },
      'empty instance id': { instanceId: '' },
      'empty rack': { rackId: '' },
      'no rebalance timeout': { rebalanceTimeoutMs: -1 },
      'no subscription': { subscribedTopicNames: null },
      'null partitions': { topicPartitions: null },
      'partitions already': { topicPartitions: [{ topicId: topic.topicId, partitions: [0] }] },
      'unknown assignor': { serverAssignor: 'other' },
      'epoch -3': { memberEpoch: -3 },
      'epoch -2 without an instance id': { memberEpoch: -2 },
      'an epoch in an unknown group': { memberEpoch: 1 },
      'leaving an unknown group': { memberEpoch: -1 },
    };
    for (const [label, fault] of Object.entries(faults)) await new Consumer(s, 'x', topic).join(label, fault);
    await new Consumer(s, '', topic).join('without an id', { groupId: s.name('other') });
    await new Consumer(s, 'a', topic).join('unknown topics', { subscribedTopicNames: [s.name('missing'), 'a b'] });
    await new Consumer(s, 'x', topic).beat('unknown member', { memberEpoch: 1 });
    for (const id of ['b', 'c', 'd']) await new Consumer(s, id, topic).join(`as ${id}`, { subscribedTopicNames: [] });
    await s.send('odd ids', ConsumerGroupDescribe, { groupIds: ['', s.name('missing')] });
    await s.send('no ids', ConsumerGroupDescribe, {});
  }),

  story('A consumer subscribes by pattern', [], async (s) => {
    const topic = await s.topic('t', 2);
    const member = new Consumer(s, 'a', topic);
    for (const pattern of ['(', '(?=a)', '(a)\\1'])
      await member.join(`pattern ${pattern}`, { subscribedTopicRegex: pattern });
    // Kafka matches patterns in the background, so only the outcome is compared.
    const request = {
      groupId: s.name('g'),
      memberId: 'a',
      rebalanceTimeoutMs: 60_000,
      topicPartitions: [],
      subscribedTopicRegex: s.name('[st]'),
    };
    await s.until('matched', ConsumerGroupHeartbeat, request, ({ assignment }) =>
      Boolean(assignment?.topicPartitions.length),
    );
  }),

  story('A static consumer keeps its partitions while it restarts', [ConsumerGroupHeartbeat], async (s) => {
    const topic = await s.topic('t', 2);
    const [old, next] = [
      new Consumer(s, 'old', topic, { instanceId: 'one' }),
      new Consumer(s, 'next', topic, { instanceId: 'one' }),
    ];
    await old.join('first');
    await next.join('while the first is there');
    await next.beat('with the epoch of the first', { memberEpoch: old.memberEpoch });
    await old.beat('another instance id', { instanceId: 'two' });
    await old.beat('leaving for a while', { memberEpoch: -2 });
    await look(s, 'away');
    await next.join('restarted');
    await old.beat('fenced', { memberEpoch: next.memberEpoch });
    await next.beat('leaving for good', { memberEpoch: -1 });
    await look(s, 'gone');
  }),

  story('Offsets of a consumer group follow its epochs', [OffsetCommit, OffsetFetch], async (s) => {
    const [topic, groupId] = [await s.topic('t', 1), s.name('g')];
    const member = new Consumer(s, 'a', topic);
    await member.join('first');
    const { memberEpoch: current } = member;
    const claims: [string, string, number][] = [
      ['current', 'a', current],
      ['stale', 'a', current - 1],
      ['future', 'a', current + 1],
      ['unknown member', 'stranger', current],
      ['from outside', '', -1],
    ];
    for (const [label, memberId, memberEpoch] of claims) {
      await s.send(label, OffsetCommit, {
        ...committing(groupId, topic, {}),
        memberId,
        generationIdOrMemberEpoch: memberEpoch,
      });
      await lookUp(s, label, groupId, topic, [0], { memberId: memberId || null, memberEpoch });
    }
    await s.send('subscribed', OffsetDelete, { groupId, topics: [{ name: topic.name, partitions: [{}] }] });
    await s.send('not empty', DeleteGroups, { groupsNames: [groupId] });
  }),

  story('The two kinds of group meet', [DescribeGroups, ConsumerGroupHeartbeat], async (s) => {
    const [topic, groupId] = [await s.topic('t', 2), s.name('g')];
    const worker = new ClassicMember(s, s.name('workers'), 'w');
    await worker.enter('first', { protocolType: 'connect' });
    await s.send('a classic group', ConsumerGroupDescribe, { groupIds: [worker.groupId] });
    await new Consumer(s, 'a', topic).join('into a group of another type', { groupId: worker.groupId });

    const consumer = new Consumer(s, '0', topic);
    await consumer.join('first');
    await s.send('a consumer group', DescribeGroups, { groups: [groupId] });
    await s.send('by type', ListGroups, { typesFilter: ['consumer'] });
    await new ClassicMember(s, groupId, 'x').enter('of another type', { protocolType: 'connect' });
    const classic = new ClassicMember(s, groupId, 'c');
    await classic.enter('into a consumer group', {
      protocols: [{ name: 'range', metadata: subscription(topic.name) }],
    });
    await classic.sync('in a consumer group');
    await classic.heartbeat('in a consumer group');
    await classic.heartbeat('a stale generation', { generationId: 1 });
    await look(s, 'mixed');
    await classic.leave('a consumer group');
  }),
];
