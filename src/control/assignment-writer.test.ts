import { expect, test, vi } from 'vitest';
import { AssignmentWriter } from './assignment-writer.js';
import { openEpoch } from './election.js';
import { MetadataRig } from './testing/metadata-rig.js';
import { TopicCatalog } from './topics.js';

test.each([
  { topicCount: 1, partitionCount: 252, sizes: [126, 126] },
  { topicCount: 20, partitionCount: 10, sizes: [115, 85] },
  { topicCount: 70, partitionCount: 1, sizes: [63, 7] },
])('fills transactions with the first records of $topicCount topics', async ({ topicCount, partitionCount, sizes }) => {
  const rig = new MetadataRig();
  const parts = rig.connect();
  const { store, view, clock } = parts;
  const shape = { tenant: 'a', config: {}, partitionCount, replicaCount: 3 };
  const specs = Array.from({ length: topicCount }, (_, at) => ({ ...shape, name: `topic-${at}` }));
  await rig.timed(new TopicCatalog(parts).create(specs, 1000));
  const partitions = [...view.allTopics()].flatMap((topic) => topic.partitions);
  const transact = vi.spyOn(store, 'transact');
  const writer = new AssignmentWriter(store, view, clock, (error) => {
    throw error;
  });

  const writes = partitions.map(
    (partition) => new Promise<void>((resolve) => writer.propose(partition, openEpoch(partition.assignment), resolve)),
  );
  await rig.timed(Promise.all(writes));

  expect(transact.mock.calls.map(([{ apply }]) => apply.length)).toEqual(sizes);
  expect(partitions.filter(({ assignment }) => assignment.epoch !== 1)).toEqual([]);
});
