import { expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { total } from '../chaos/rig/inspect.js';
import { useDeployment } from '../support/deployment.js';
import { scrape } from '../support/metrics.js';
import { commitOffset } from '../support/requests.js';
import { range } from '../support/values.js';

const deployment = useDeployment(1, {
  settings: {
    'metrics.partitions.max': 10,
    'metrics.groups.max': 3,
    'metrics.group.partitions.max': 5,
    'offsets.topic.num.partitions': 1,
  },
});

test('series stop at their limits, and what is left out is counted', async () => {
  const { probe } = deployment;
  const { topic } = await probe.createTopic('wide', 30);
  for (const groupId of ['a', 'b', 'c', 'd']) {
    const { client } = await probe.coordinator(groupId);
    for (const partition of range(2))
      expect(await commitOffset(client, groupId, { topic, partition }, 0)).toBe(ErrorCode.None);
  }
  const read = async () => {
    const series = await scrape(deployment.node(0));
    const shown = (name: string) => [...series.keys()].filter((each) => each.startsWith(`quorate_${name}{`)).length;
    const omitted = (kind: string) => total(series, 'quorate_metrics_omitted', { kind });
    return {
      partitions: [shown('partition_commit_offset'), total(series, 'quorate_leaders') - omitted('partitions')],
      groups: [shown('group_members'), omitted('groups')],
      pairs: [shown('group_partition_committed_offset'), omitted('group_partitions')],
    };
  };
  await expect.poll(read, { timeout: 60_000 }).toEqual({ partitions: [10, 10], groups: [3, 1], pairs: [4, 2] });
});
