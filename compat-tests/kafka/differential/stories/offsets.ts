import { ZERO_UUID } from '../../../../wire/codec.js';
import { DeleteTopics } from '../../../../wire/generated/delete-topics.js';
import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { ListGroups } from '../../../../wire/generated/list-groups.js';
import {
  OffsetCommit,
  type OffsetCommitRequestInput,
  type OffsetCommitRequestPartitionInput,
} from '../../../../wire/generated/offset-commit.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import { type Session, story, type Topic } from '../session.js';
import { ClassicMember } from './classic-member.js';

export function committing(
  groupId: string,
  topic: Topic,
  ...given: OffsetCommitRequestPartitionInput[]
): OffsetCommitRequestInput {
  return {
    groupId,
    topics: [{ ...topic, partitions: given.map((partition) => ({ committedOffset: 5, ...partition })) }],
  };
}

/** Without a topic, it asks for every committed offset. */
export function asking(groupId: string, topic?: Topic, partitionIndexes = [0, 1], member = {}) {
  const topics = topic === undefined ? null : [{ ...topic, partitionIndexes }];
  return { groupId, topics, groups: [{ groupId, topics, ...member }] };
}

export function lookUp(s: Session, label: string, ...question: Parameters<typeof asking>) {
  return s.send(label, OffsetFetch, asking(...question));
}

export const OFFSET_STORIES = [
  story('Offsets are committed and fetched', [OffsetCommit, OffsetFetch], async (s) => {
    const [groupId, topic, missing] = [s.name('g'), await s.topic('t', 3), s.missingTopic()];
    const commit = async (label: string, ...partitions: OffsetCommitRequestPartitionInput[]) => {
      await s.send(label, OffsetCommit, committing(groupId, topic, ...partitions));
      await lookUp(s, label, groupId, topic);
    };
    await lookUp(s, 'unknown group', groupId, topic);
    await lookUp(s, 'all of an unknown group', groupId);
    await commit('plain', { committedMetadata: 'note', committedLeaderEpoch: 3 });
    await s.send('a group of offsets only', DescribeGroups, { groups: [groupId] });
    await s.send('a group of offsets only', ListGroups, {});
    await commit('null metadata', { committedMetadata: null });
    await commit('a negative offset', { committedOffset: -7 });
    await commit('the longest metadata', { committedMetadata: 'm'.repeat(4096) });
    await commit('too long metadata', { committedMetadata: 'm'.repeat(4097) }, { partitionIndex: 1 });
    await commit('wide metadata', { committedMetadata: 'é'.repeat(4096) });
    await commit('a partition twice', { committedOffset: 8 }, { committedOffset: 7 });
    await commit('unknown partitions', { partitionIndex: 3 }, { partitionIndex: -1 }, { committedOffset: 9 });
    await commit('no partitions');
    await s.send('no topics', OffsetCommit, { groupId });
    await s.send('unknown topic', OffsetCommit, committing(groupId, missing, {}));
    await s.send(
      'bad name, zero id',
      OffsetCommit,
      committing(groupId, { ...s.missingTopic('a b'), topicId: ZERO_UUID }, {}),
    );
    await s.send('only errors', OffsetCommit, committing(s.name('unborn'), missing, {}));
    await s.send('after only errors', DescribeGroups, { groups: [s.name('unborn')] });
    await s.send('a generation in an unknown group', OffsetCommit, {
      ...committing(s.name('missing'), topic, {}),
      generationIdOrMemberEpoch: 1,
    });
    await s.send('a member of an empty group', OffsetCommit, {
      ...committing(groupId, topic, {}),
      memberId: 'stranger',
    });
    await s.send('a generation in an empty group', OffsetCommit, {
      ...committing(groupId, topic, {}),
      generationIdOrMemberEpoch: 0,
    });

    await lookUp(s, 'all', groupId);
    await lookUp(s, 'unknown topic', groupId, missing);
    await lookUp(s, 'unknown partitions', groupId, topic, [3, -1]);
    await lookUp(s, 'a partition twice', groupId, topic, [0, 0]);
    await lookUp(s, 'no partitions', groupId, topic, []);
    await s.send('no topics', OffsetFetch, { groupId, topics: [], groups: [{ groupId, topics: [] }] });
    await s.send('stable', OffsetFetch, { ...asking(groupId, topic), requireStable: true });
    if (s.versionOf(OffsetFetch) < 8) return;
    const groups = (...ids: string[]) => ({ groups: ids.flatMap((id) => asking(id, topic).groups) });
    await s.send('two groups', OffsetFetch, groups(groupId, s.name('missing')));
    await s.send('a group twice', OffsetFetch, groups(groupId, groupId));
    await s.send('no groups', OffsetFetch, groups());
  }),

  story('Only a current member commits for a live group', [OffsetCommit], async (s) => {
    const [groupId, topic] = [s.name('g'), await s.topic('t')];
    const member = new ClassicMember(s, groupId, 'a', 'one');
    let committedOffset = 0;
    const commit = (label: string, changes: OffsetCommitRequestInput = {}) =>
      s.send(label, OffsetCommit, {
        ...member.claim,
        ...committing(groupId, topic, { committedOffset: ++committedOffset }),
        generationIdOrMemberEpoch: member.generationId,
        ...changes,
      });
    await member.join('first');
    await commit('completing');
    await member.sync('first', [member]);
    await commit('stable');
    await commit('from outside', { memberId: '', groupInstanceId: null, generationIdOrMemberEpoch: -1 });
    await commit('unknown member', { memberId: 'stranger', groupInstanceId: null });
    await commit('fenced', { memberId: 'stranger' });
    await commit('unknown instance', { groupInstanceId: 'two' });
    for (const generation of [0, 2, -1])
      await commit(`generation ${generation}`, { generationIdOrMemberEpoch: generation });
    await lookUp(s, 'after the refusals', groupId);
    const entering = new ClassicMember(s, groupId, 'b').enter('second');
    await member.untilRebalancing();
    await commit('preparing');
    await Promise.all([member.join('to admit the second'), entering]);
    await lookUp(s, 'after the rebalance', groupId);
  }),

  story('Offsets go with their topic', [OffsetFetch], async (s) => {
    const [groupId, topic] = [s.name('g'), await s.topic('t')];
    await s.setUp(OffsetCommit, committing(groupId, topic, {}));
    await s.setUp(DeleteTopics, { topics: [{ name: topic.name }], timeoutMs: 30_000 });
    await lookUp(s, 'a new topic of the same name', groupId, await s.topic('t'));
    await lookUp(s, 'all', groupId);
  }),

  story('The empty group id holds offsets', [OffsetCommit], async (s) => {
    const topic = await s.topic('t');
    await s.send('empty group id', OffsetCommit, committing('', topic, {}));
    await lookUp(s, 'empty group id', '', topic);
  }),
];
