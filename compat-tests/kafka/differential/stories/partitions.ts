import { AlterReplicaLogDirs } from '../../../../wire/generated/alter-replica-log-dirs.js';
import {
  CreatePartitions,
  type CreatePartitionsRequestTopicInput,
} from '../../../../wire/generated/create-partitions.js';
import { DeleteRecords } from '../../../../wire/generated/delete-records.js';
import { DescribeLogDirs } from '../../../../wire/generated/describe-log-dirs.js';
import {
  DescribeTopicPartitions,
  type DescribeTopicPartitionsRequestInput,
} from '../../../../wire/generated/describe-topic-partitions.js';
import { Fetch } from '../../../../wire/generated/fetch.js';
import { ListOffsets } from '../../../../wire/generated/list-offsets.js';
import { Metadata } from '../../../../wire/generated/metadata.js';
import { OffsetForLeaderEpoch } from '../../../../wire/generated/offset-for-leader-epoch.js';
import { Produce } from '../../../../wire/generated/produce.js';
import { first } from '../../../support/values.js';
import { story } from '../session.js';
import { batch, fill, reading, writing } from './records.js';

export const PARTITION_STORIES = [
  story('CreatePartitions only adds', [CreatePartitions], async (s) => {
    const { name } = await s.topic('t', 2);
    const grow = (label: string, topics: CreatePartitionsRequestTopicInput[], validateOnly = false) =>
      s.send(label, CreatePartitions, {
        topics: topics.map((topic) => ({ name, assignments: null, ...topic })),
        timeoutMs: 30_000,
        validateOnly,
      });
    const on = (...nodes: number[][]) => nodes.map((brokerIds) => ({ brokerIds }));
    for (const count of [2, 1, 0, -1]) await grow(`to ${count}`, [{ count }]);
    await grow(
      'unknown topics',
      [s.name('missing'), '', 'a b'].map((other) => ({ name: other, count: 3 })),
    );
    await grow('a topic twice', [{ count: 3 }, { count: 4 }]);
    await grow('no topics', []);
    for (const nodes of [[], [[0], [0]], [[]], [[7]], [[0, 0]]])
      await grow(`placed on ${JSON.stringify(nodes)}`, [{ count: 3, assignments: on(...nodes) }]);
    await grow('validate only', [{ count: 9 }], true);
    await grow('plain', [{ count: 3 }]);
    await grow('placed', [{ count: 4, assignments: on([0]) }]);
    await s.untilServed(name, 4);
    await s.send('once grown', Metadata, { topics: [{ name }] });
  }),

  story('DeleteRecords moves the start of a log', [DeleteRecords], async (s) => {
    const topic = await s.topic('t', 2);
    const { name } = topic;
    await fill(s, topic, [batch(3), batch(3)]);
    const cut = (label: string, offset: number, indexes = [0], of = name) => {
      const partitions = indexes.map((partitionIndex) => ({ partitionIndex, offset }));
      return s.send(label, DeleteRecords, { topics: [{ name: of, partitions }], timeoutMs: 30_000 });
    };
    for (const offset of [0, 7, -2, 4, 2, -1]) {
      const label = `before ${offset}`;
      await cut(label, offset, [0, 1]);
      for (const fetchOffset of [3, 4]) await s.send(label, Fetch, reading(topic, { fetchOffset }));
      for (const timestamp of [-2, 0])
        await s.send(`${label}, time ${timestamp}`, ListOffsets, {
          replicaId: -1,
          topics: [{ name, partitions: [{ timestamp }] }],
        });
      await s.send(label, OffsetForLeaderEpoch, { topics: [{ ...topic, partitions: [{}] }] });
    }
    await s.send('after deleting', Produce, writing(topic, batch()));
    await cut('unknown topic', 0, [0], s.name('missing'));
    await cut('unknown partitions', 0, [2, -1]);
    await cut('a partition twice', 6, [0, 0]);
    await cut('no partitions', 0, []);
    await s.send('no topics', DeleteRecords, {});
  }),

  story('DescribeLogDirs gives the size of each partition', [DescribeLogDirs], async (s) => {
    const topic = await s.topic('t', 2);
    await fill(s, topic, [batch(3)]);
    await s.send('null', DescribeLogDirs, { topics: null });
    await s.send('empty', DescribeLogDirs, { topics: [] });
    await s.send('known and unknown', DescribeLogDirs, {
      topics: [topic, s.missingTopic()].map((of) => ({ ...of, partitions: [0, 0, 9] })),
    });
    await s.send('no partitions', DescribeLogDirs, { topics: [topic] });
  }),

  story('AlterReplicaLogDirs accepts only the directory in use', [AlterReplicaLogDirs], async (s) => {
    const topic = await s.topic('t', 2);
    const { logDir } = first((await s.setUp(DescribeLogDirs, { topics: null })).results);
    const move = (label: string, path: string, { name } = topic, partitions = [0, 1]) =>
      s.send(label, AlterReplicaLogDirs, { dirs: [{ path, topics: [{ name, partitions }] }] });
    await move('in place', logDir);
    await move('unknown directory', `${logDir}-other`);
    await move('unknown topic', logDir, s.missingTopic());
    await move('unknown partitions', logDir, topic, [2]);
    await move('no partitions', logDir, topic, []);
    await s.send('no directories', AlterReplicaLogDirs, {});
  }),

  story('DescribeTopicPartitions goes page by page', [DescribeTopicPartitions], async (s) => {
    const [a, b] = [await s.topic('a', 3), await s.topic('b', 2)];
    const ask = (label: string, request: DescribeTopicPartitionsRequestInput) =>
      s.send(label, DescribeTopicPartitions, { topics: [b, a], ...request });
    await ask('plain', {});
    await ask('empty', { topics: [] });
    await ask('unknown topics', { topics: [s.missingTopic(), { name: 'a b' }, a] });
    await ask('an empty name', { topics: [{ name: '' }] });
    await ask('a name twice', { topics: [a, a] });
    for (const limit of [1, 3, 4, 5, 0, -1]) await ask(`a limit of ${limit}`, { responsePartitionLimit: limit });
    for (const partitionIndex of [1, 3, 9, -1])
      await ask(`from ${partitionIndex}`, { cursor: { topicName: a.name, partitionIndex } });
    await ask('from the second topic', { cursor: { topicName: b.name, partitionIndex: 1 } });
    await ask('from a topic not asked for', { cursor: { topicName: s.name('c') } });
  }),
];
