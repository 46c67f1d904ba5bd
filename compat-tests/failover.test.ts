// Clients here run on their default settings, apart from idempotence, and are never restarted.
import { expect, onTestFinished, test } from 'vitest';
import { type BrokerNode, waitFor } from '../scripts/cluster/index.js';
import { Metadata } from '../wire/generated/metadata.js';
import { startKafkajsConsumer } from './support/clients/kafkajs.js';
import { startLibrdkafkaConsumer } from './support/clients/librdkafka.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { expectConsumedAll, expectIntact, Ledger } from './support/ledger.js';
import { startKafkajsLoad, startLibrdkafkaLoad } from './support/load.js';
import { expectIdenticalReplicas } from './support/replicas.js';
import { first } from './support/values.js';

const PARTITION_COUNT = 6;
const RECORDS_BETWEEN_FAULTS = 300;

const deployment = useDeployment(3);

/** Notes every leader that any node names for each epoch of each partition. */
function watchLeaders(topic: string) {
  const leaders = new Map<string, Set<number>>();
  let isStopping = false;
  const sample = async ({ nodeId }: BrokerNode) => {
    const client = await deployment.probe.clientOf(nodeId);
    const { topics } = await client.send(Metadata, 12, { topics: [{ name: topic }], allowAutoTopicCreation: false });
    for (const { partitionIndex, leaderEpoch, leaderId } of first(topics).partitions) {
      const key = `partition ${partitionIndex}, epoch ${leaderEpoch}`;
      if (leaderId >= 0) leaders.set(key, (leaders.get(key) ?? new Set<number>()).add(leaderId));
    }
  };
  const finished = waitFor(
    'the test to end',
    () => Promise.allSettled(deployment.nodes.map(sample)).then(() => isStopping),
    Infinity,
  );
  const stop = async () => {
    isStopping = true;
    await finished;
  };
  onTestFinished(stop);
  return { leaders, stop };
}

test('leader, coordinators and controller are killed in turn, and no record is lost, doubled or reordered', async () => {
  const { addresses, nodes, probe } = deployment;
  const to = await probe.createTopic(uniqueName('failover'), PARTITION_COUNT);
  const { topic } = to;
  const ledger = new Ledger(topic);
  const watch = watchLeaders(topic);
  const loads = [
    await startKafkajsLoad(addresses, ledger, PARTITION_COUNT),
    await startLibrdkafkaLoad(addresses, ledger),
  ];
  const consumers = await Promise.all([
    startKafkajsConsumer({ addresses, topic, groupId: 'kafkajs-group' }),
    startLibrdkafkaConsumer({ addresses, topic, groupId: 'librdkafka-group' }),
  ]);

  async function expectProgress() {
    await Promise.all(loads.map((load) => load.progress(RECORDS_BETWEEN_FAULTS)));
    await consumersReach(await Promise.all((await probe.partitionsOf(topic)).map((of) => probe.endOffset(of))));
  }
  async function consumersReach(endOffsets: number[]) {
    for (const { messages, fatalErrors } of consumers) {
      const hasReached = (end: number, partition: number) =>
        messages.findLast((message) => message.partition === partition && message.offset >= end - 1) !== undefined;
      // kafkajs never looks for a new coordinator unless it rejoins, so it may start over as a new member, and then
      // waits 30 seconds for its former self to expire.
      await waitFor('a consumer to catch up', () => fatalErrors.length > 0 || endOffsets.every(hasReached), 90_000);
      expect(fatalErrors).toEqual([]);
    }
  }

  const killed = new Set<number>();
  async function killAndRestart(nodeId: number) {
    killed.add(nodeId);
    await deployment.node(nodeId).kill();
    await expectProgress();
    await deployment.node(nodeId).restart();
    await probe.waitUntilInSync(topic);
    await expectProgress();
  }

  await expectProgress();
  await killAndRestart((await probe.leader(to)).nodeId);
  await killAndRestart((await probe.coordinator('kafkajs-group')).nodeId);
  await killAndRestart((await probe.coordinator('librdkafka-group')).nodeId);
  await killAndRestart((await probe.metadata()).controllerId);
  for (const { nodeId } of nodes) if (!killed.has(nodeId)) await killAndRestart(nodeId);

  await Promise.all(loads.map((load) => load.stop()));
  const stored = await expectIntact(ledger, probe);
  const partitions = await probe.partitionsOf(topic);
  const endOffsets = await Promise.all(partitions.map((of) => probe.endOffset(of)));
  await consumersReach(endOffsets);
  await Promise.all(consumers.map((consumer) => consumer.stop()));
  for (const { messages } of consumers) expectConsumedAll(messages, stored);
  for (const groupId of ['kafkajs-group', 'librdkafka-group']) {
    expect(await Promise.all(partitions.map((of) => probe.committedOffset(groupId, of))), groupId).toEqual(endOffsets);
  }

  await watch.stop();
  expect(watch.leaders.size).toBeGreaterThan(PARTITION_COUNT);
  expect(
    [...watch.leaders].filter(([, leaders]) => leaders.size > 1),
    'epochs with two leaders',
  ).toEqual([]);
  await expectIdenticalReplicas(deployment, topic);
}, 300_000);
