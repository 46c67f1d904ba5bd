// Creating topics and describing them, in one go because Kafka takes long to create and delete 30,000 replicas.
import { decodeResponseFrame, encodeRequestFrame, type WireClient } from '../../scripts/cluster/wire-client.js';
import { Metadata, type MetadataResponseTopic } from '../../wire/generated/metadata.js';
import { Admin } from '../driver/admin.js';
import { median } from '../report.js';
import type { System } from '../systems.js';
import { withConnections } from './connections.js';
import { expectCode, expectEqual } from './replies.js';
import { type Effort, type Figure, formatCount, medianMs } from './timing.js';
import { PARTITIONS_PER_TOPIC, REPLICA_COUNT, TopicMaker } from './topic-maker.js';

const METADATA_VERSION = 12;
/** Counts and not times, so that the faster system does not end up with more topics. */
const WARM_TOPIC_COUNT = 30;
const TIMED_TOPIC_COUNT = 15;
const LARGE_TOPIC_COUNT = 1000;

export function timeOneTopic(system: System, effort: Effort): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const maker = await TopicMaker.connect(system, connect);
    const names = topicNames('one', WARM_TOPIC_COUNT + TIMED_TOPIC_COUNT);
    const timesMs: number[] = [];
    for (const name of names) timesMs.push(await maker.create([name]));
    const describeMs = await medianMs(system, effort, () => describe(maker.controller, names.slice(0, 1), 'named'));
    await new Admin(system.addresses).deleteTopics(names);
    return [
      { name: 'create 1 topic', unit: 'ms', value: median(timesMs.slice(WARM_TOPIC_COUNT)) },
      { name: `Metadata, ${PARTITIONS_PER_TOPIC} partitions`, unit: 'ms', value: describeMs },
    ];
  });
}

export function timeManyTopics(system: System, effort: Effort): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const maker = await TopicMaker.connect(system, connect);
    const names = topicNames('many', LARGE_TOPIC_COUNT);
    const createMs = await maker.create(names);
    const describeMs = await medianMs(system, effort, () => describe(maker.controller, names, 'all'));
    await new Admin(system.addresses).deleteTopics(names);
    const partitionCount = names.length * PARTITIONS_PER_TOPIC;
    return [
      { name: `create ${formatCount(names.length)} topics`, unit: 'ms', value: createMs },
      { name: `Metadata, ${formatCount(partitionCount)} partitions`, unit: 'ms', value: describeMs },
    ];
  });
}

function topicNames(kind: string, count: number): string[] {
  return Array.from({ length: count }, (_, at) => `timings-${kind}-${at}`);
}

/** The clock stops before the reply is decoded, which takes as long as a broker may take to make it. */
async function describe(client: WireClient, names: readonly string[], ask: 'named' | 'all'): Promise<number> {
  const request = { topics: ask === 'all' ? null : names.map((name) => ({ name })), allowAutoTopicCreation: false };
  const frame = encodeRequestFrame(Metadata, METADATA_VERSION, request, 0);
  const startMs = performance.now();
  const reply = await client.sendFrame(frame);
  const elapsedMs = performance.now() - startMs;
  const { brokers, topics } = decodeResponseFrame(Metadata, METADATA_VERSION, reply);
  const nodeIds = new Set(brokers.map(({ nodeId }) => nodeId));
  const topicsByName = new Map(topics.map((topic) => [topic.name, topic]));
  for (const name of names) {
    const topic = topicsByName.get(name);
    if (topic === undefined) throw new Error(`Metadata left out ${name}`);
    checkTopic(topic, nodeIds);
  }
  return elapsedMs;
}

function checkTopic(topic: MetadataResponseTopic, nodeIds: ReadonlySet<number>): void {
  expectCode('Metadata', topic);
  const indexes = new Set(topic.partitions.map(({ partitionIndex }) => partitionIndex));
  expectEqual('the number of partitions', indexes.size, PARTITIONS_PER_TOPIC);
  for (const partition of topic.partitions) {
    const { leaderId, replicaNodes } = partition;
    expectCode('Metadata', partition);
    expectEqual('the number of replicas', replicaNodes.length, REPLICA_COUNT);
    if (!nodeIds.has(leaderId) || !replicaNodes.includes(leaderId)) {
      throw new Error(`Metadata names ${leaderId} as a leader in ${topic.name}`);
    }
  }
}
