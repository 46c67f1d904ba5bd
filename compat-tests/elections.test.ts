import { randomBytes } from 'node:crypto';
import { expect, test } from 'vitest';
import { removeDir, waitFor } from '../scripts/cluster/index.js';
import { ElectionType } from '../src/service/moves.js';
import { ErrorCode } from '../wire/errors.js';
import { ElectLeaders } from '../wire/generated/elect-leaders.js';
import { Metadata } from '../wire/generated/metadata.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import type { TopicPartition } from './support/requests.js';
import { batchOf, first } from './support/values.js';

const adminToken = randomBytes(32).toString('hex');
const deployment = useDeployment(3, {
  env: { QUORATE_ADMIN_TOKEN: adminToken },
  settings: { 'auto.leader.rebalance.enable': false, 'offsets.topic.num.partitions': 3 },
});

async function elect(nodeId: number, electionType: ElectionType, { topic, partition }: TopicPartition) {
  const request = { electionType, topicPartitions: [{ topic, partitions: [partition] }], timeoutMs: 20_000 };
  const reply = await (await deployment.probe.clientOf(nodeId)).send(ElectLeaders, 2, request);
  return first(first(reply.replicaElectionResults).partitionResult).errorCode;
}

test('a preferred election returns leadership once the preferred node is back', async () => {
  const { probe } = deployment;
  const to = await probe.createTopic(uniqueName('preferred'));
  const preferred = deployment.node(first((await probe.describePartition(to)).replicaNodes));
  const other = first(deployment.othersThan(preferred)).nodeId;
  await preferred.kill();
  await probe.append(to, batchOf(['meanwhile']));
  expect(await elect(other, ElectionType.Preferred, to)).toBe(ErrorCode.PreferredLeaderNotAvailable);

  await preferred.restart();
  await waitFor('the node that is asked to see it in sync', async () => {
    const { topics } = await (await probe.clientOf(other)).send(Metadata, 12, { topics: [{ name: to.topic }] });
    return first(first(topics).partitions).isrNodes.includes(preferred.nodeId);
  });
  expect(await elect(other, ElectionType.Preferred, to)).toBe(ErrorCode.None);
  expect((await probe.leader(to)).nodeId).toBe(preferred.nodeId);
  expect(await probe.readTexts(to)).toEqual(['meanwhile']);
});

test.each(['leader', 'follower'])(
  'an unclean election revives a partition of which only a %s is left',
  async (role) => {
    const { probe, nodes } = deployment;
    const to = await probe.createTopic(uniqueName('unclean'));
    await probe.append(to, batchOf(['before']));
    expect(await elect(0, ElectionType.Unclean, to)).toBe(ErrorCode.ElectionNotNeeded);
    const leader = deployment.node((await probe.leader(to)).nodeId);
    const survivor = role === 'leader' ? leader : first(deployment.othersThan(leader));
    const lost = deployment.othersThan(survivor);
    // With one node left to make a majority, an acknowledgement proves that the survivor has everything.
    await first(lost.filter((node) => node !== leader)).kill();
    await probe.append(to, batchOf(['last']));
    await Promise.all(lost.filter((node) => node.isRunning).map((node) => node.kill()));
    await waitFor(
      'the election to be refused',
      async () => (await elect(survivor.nodeId, ElectionType.Unclean, to)) === ErrorCode.EligibleLeadersNotAvailable,
    );

    await Promise.all(lost.map((node) => removeDir(node.dataDir).then(() => node.restart())));
    await waitFor('the nodes to meet', async () => (await probe.metadata()).brokers.length === nodes.length);
    expect(await elect(survivor.nodeId, ElectionType.Unclean, to)).toBe(ErrorCode.None);
    await probe.append(to, batchOf(['after']));
    expect(await probe.readTexts(to)).toEqual(['before', 'last', 'after']);

    const response = await fetch(`${survivor.httpUrl}/v1/cluster/internal-topics/unclean-election`, {
      method: 'POST',
      headers: { authorization: `Bearer ${adminToken}` },
    });
    expect(await response.json()).toMatchObject({ elected: [{ partition: 0 }, { partition: 1 }, { partition: 2 }] });
    expect(await probe.committedOffset('any-group', to)).toBe(-1);
  },
);
