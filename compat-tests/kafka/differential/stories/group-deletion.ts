import { DeleteGroups } from '../../../../wire/generated/delete-groups.js';
import { DescribeGroups } from '../../../../wire/generated/describe-groups.js';
import { OffsetCommit } from '../../../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../../../wire/generated/offset-delete.js';
import { story, type Topic } from '../session.js';
import { ClassicMember, subscription } from './classic-member.js';
import { committing, lookUp } from './offsets.js';

export const GROUP_DELETION_STORIES = [
  story('DeleteGroups deletes only empty groups', [DeleteGroups], async (s) => {
    const [topic, idle, twice] = [await s.topic('t'), s.name('idle'), s.name('twice')];
    const member = new ClassicMember(s, s.name('busy'), 'a');
    const remove = (label: string, ...groupsNames: string[]) => s.send(label, DeleteGroups, { groupsNames });
    for (const groupId of [idle, twice]) await s.setUp(OffsetCommit, committing(groupId, topic, {}));
    await member.enter('first');
    await remove('idle, busy and unknown', idle, member.groupId, s.name('missing'));
    await lookUp(s, 'once deleted', idle, topic);
    await s.send('once deleted', DescribeGroups, { groups: [idle] });
    await remove('again', idle);
    await remove('a group twice', twice, twice);
    await remove('no groups');
    await member.leave('the last');
    await remove('once empty', member.groupId);
    await new ClassicMember(s, member.groupId, 'b').enter('once deleted');
  }),

  story('OffsetDelete spares what is being read', [OffsetDelete], async (s) => {
    const [read, unread, groupId] = [await s.topic('read', 2), await s.topic('unread', 2), s.name('g')];
    const remove = (label: string, topics: Topic[], indexes = [0], of = groupId) => {
      const partitions = indexes.map((partitionIndex) => ({ partitionIndex }));
      return s.send(label, OffsetDelete, { groupId: of, topics: topics.map(({ name }) => ({ name, partitions })) });
    };
    for (const topic of [read, unread])
      await s.setUp(OffsetCommit, committing(groupId, topic, {}, { partitionIndex: 1 }));
    await remove('in an empty group', [read], [1]);
    await remove('again', [read], [1]);
    await remove('unknown group', [read], [0], s.name('missing'));
    await remove('empty group id', [read], [0], '');
    await remove('unknown topic', [s.missingTopic()]);
    await remove('unknown partitions', [read], [2, -1]);
    await remove('a partition twice', [read], [1, 1]);
    await remove('no partitions', [read], []);
    await remove('no topics', []);
    await new ClassicMember(s, groupId, 'a').enter('first', {
      protocols: [{ name: 'range', metadata: subscription(read.name) }],
    });
    await remove('in a live group', [read, unread]);
    await lookUp(s, 'what is left', groupId);
    await new ClassicMember(s, s.name('workers'), 'b').enter('first', { protocolType: 'connect' });
    await remove('in a group of another type', [read], [0], s.name('workers'));
  }),
];
