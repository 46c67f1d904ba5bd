import { AlterPartitionReassignments } from '../../../../wire/generated/alter-partition-reassignments.js';
import { ApiVersions } from '../../../../wire/generated/api-versions.js';
import { DescribeCluster } from '../../../../wire/generated/describe-cluster.js';
import { ElectLeaders } from '../../../../wire/generated/elect-leaders.js';
import { FindCoordinator } from '../../../../wire/generated/find-coordinator.js';
import { ListPartitionReassignments } from '../../../../wire/generated/list-partition-reassignments.js';
import { Metadata } from '../../../../wire/generated/metadata.js';
import { story } from '../session.js';

export const CLUSTER_STORIES = [
  story('ApiVersions lists the APIs', [ApiVersions], async (s) => {
    await s.send('plain', ApiVersions, { clientSoftwareName: 'test', clientSoftwareVersion: '1.0-rc' });
    for (const name of ['', 'a b', 'a_b', '-a', 'a.'])
      await s.send(`software "${name}"`, ApiVersions, { clientSoftwareName: name, clientSoftwareVersion: '1' });
  }),

  story('DescribeCluster agrees with Metadata', [DescribeCluster], async (s) => {
    await s.send('the cluster', Metadata, { topics: [] });
    await s.send('plain', DescribeCluster, {});
    await s.send('everything', DescribeCluster, {
      includeClusterAuthorizedOperations: true,
      includeFencedBrokers: true,
    });
    for (const endpointType of [0, 2, 3])
      await s.send(`endpoint type ${endpointType}`, DescribeCluster, { endpointType });
  }),

  story('FindCoordinator names a node for each key', [FindCoordinator], async (s) => {
    const find = (label: string, keyType: number, ...keys: string[]) =>
      s.send(label, FindCoordinator, { keyType, key: keys[0], coordinatorKeys: keys });
    await find('groups', 0, 'a', 'b');
    await find('an empty key', 0, '');
    await find('a key twice', 0, 'a', 'a');
    await find('no keys', 0);
    await find('a share partition', 2, 'a');
    await find('key type 9', 9, 'a');
  }),

  story('ElectLeaders has nothing to do on one node', [ElectLeaders], async (s) => {
    const { topic } = await s.topic('t', 2);
    for (const electionType of [0, 1, 2]) {
      const elect = (label: string, ...topicPartitions: { topic: string; partitions: number[] }[]) =>
        s.send(`${label}, type ${electionType}`, ElectLeaders, { electionType, topicPartitions });
      await elect('known and unknown partitions', { topic, partitions: [0, 1, 2, -1] });
      await elect('unknown topic', { topic: s.missingTopic().name, partitions: [0] });
      await elect('a partition twice', { topic, partitions: [0, 0] });
      await elect('no partitions', { topic, partitions: [] });
      await elect('no topics');
    }
    await s.send('null', ElectLeaders, { topicPartitions: null });
  }),

  story(
    'Reassignments are checked and listed',
    [AlterPartitionReassignments, ListPartitionReassignments],
    async (s) => {
      const topic = await s.topic('t', 2);
      const move = (label: string, replicas: number[] | null, indexes = [0], { name } = topic, more = {}) => {
        const partitions = indexes.map((partitionIndex) => ({ partitionIndex, replicas }));
        return s.send(label, AlterPartitionReassignments, { topics: [{ name, partitions }], ...more });
      };
      for (const nodes of [[0], [], [7], [-1], [0, 0], null]) await move(`to ${JSON.stringify(nodes)}`, nodes);
      await move('unknown partitions', [0], [2, -1]);
      await move('unknown topic', [0], [0], s.missingTopic());
      await move('cancel in an unknown topic', null, [0], s.missingTopic());
      await move('a partition twice', [0], [0, 0]);
      await move('no partitions', [0], []);
      await move('the same size', [0], [0], topic, { allowReplicationFactorChange: false });
      await move('another size', [0, 7], [0], topic, { allowReplicationFactorChange: false });
      await s.send('no topics', AlterPartitionReassignments, {});
      await s.send('null', ListPartitionReassignments, { topics: null });
      await s.send('empty', ListPartitionReassignments, { topics: [] });
      const topics = [topic, s.missingTopic()].map(({ name }) => ({ name, partitionIndexes: [0, 9] }));
      await s.send('known and unknown', ListPartitionReassignments, { topics });
    },
  ),
];
