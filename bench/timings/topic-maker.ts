// Creates topics and watches for their leaders. `Admin` polls too slowly to be timed, and also waits for followers.
import { setTimeout as sleep } from 'node:timers/promises';
import type { WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode } from '../../wire/errors.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { Metadata, type MetadataResponseTopic } from '../../wire/generated/metadata.js';
import type { System } from '../systems.js';
import type { Connect } from './connections.js';
import { expectCode, expectEqual } from './replies.js';

export const PARTITIONS_PER_TOPIC = 10;
export const REPLICA_COUNT = 3;
/** Kafka refuses a request that makes more than 10,000 metadata records. */
const TOPICS_PER_REQUEST = 500;
const TIMEOUT_MS = 600_000;
/** The pause between polls, as a share of the time so far. It bounds both the error and the load of polling. */
const PAUSE_SHARE = 0.03;
const LATEST_OFFSET = -1;
const NOT_YET: ReadonlySet<number> = new Set([
  ErrorCode.UnknownTopicOrPartition,
  ErrorCode.LeaderNotAvailable,
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.OffsetNotAvailable,
]);

/** By topic, the partitions that have not answered yet. */
type Awaited = Map<string, Set<number>>;

export class TopicMaker {
  private constructor(
    private readonly nodes: ReadonlyMap<number, WireClient>,
    private readonly controllerId: number,
    private readonly topicSettings: Record<string, string>,
  ) {}

  static async connect({ addresses, topicSettings }: System, connect: Connect): Promise<TopicMaker> {
    const { brokers, controllerId } = await (await connect(addresses[0]!)).send(Metadata, 12, { topics: [] });
    expectEqual('the number of brokers', brokers.length, addresses.length);
    const nodes = new Map<number, WireClient>();
    for (const { nodeId, host, port } of brokers) nodes.set(nodeId, await connect(`${host}:${port}`));
    return new TopicMaker(nodes, controllerId, topicSettings);
  }

  /** The node that has described every partition of the topics made. */
  get controller(): WireClient {
    return this.nodes.get(this.controllerId)!;
  }

  /** Resolves to the milliseconds until the leader of every partition had given its end offset. */
  async create(names: readonly string[]): Promise<number> {
    const indexes = Array.from({ length: PARTITIONS_PER_TOPIC }, (_, index) => index);
    const awaited: Awaited = new Map(names.map((name) => [name, new Set(indexes)]));
    const startMs = performance.now();
    const elapsedMs = () => performance.now() - startMs;
    for (let at = 0; at < names.length; at += TOPICS_PER_REQUEST) {
      await this.request(names.slice(at, at + TOPICS_PER_REQUEST));
    }
    for (await this.poll(awaited); awaited.size > 0; await this.poll(awaited)) {
      if (elapsedMs() > TIMEOUT_MS) throw new Error(`${awaited.size} topics still lack a serving leader`);
      await sleep(elapsedMs() * PAUSE_SHARE);
    }
    return elapsedMs();
  }

  private async request(names: readonly string[]): Promise<void> {
    const configs = Object.entries(this.topicSettings).map(([name, value]) => ({ name, value }));
    const shape = { numPartitions: PARTITIONS_PER_TOPIC, replicationFactor: REPLICA_COUNT, configs };
    const topics = names.map((name) => ({ name, ...shape }));
    const reply = await this.controller.send(CreateTopics, 7, { topics, timeoutMs: TIMEOUT_MS });
    expectEqual('the number of topics created', reply.topics.length, names.length);
    for (const topic of reply.topics) expectCode('CreateTopics', topic);
  }

  private async poll(awaited: Awaited): Promise<void> {
    const wanted = [...awaited.keys()].map((name) => ({ name }));
    const { topics } = await this.controller.send(Metadata, 12, { topics: wanted, allowAutoTopicCreation: false });
    const known = topics.filter((topic) => isReady('Metadata', topic));
    await Promise.all([...this.nodes].map(([nodeId, client]) => askLeader(client, nodeId, known, awaited)));
  }
}

async function askLeader(client: WireClient, nodeId: number, known: MetadataResponseTopic[], awaited: Awaited) {
  const topics = known.flatMap(({ name, partitions }) => {
    const led = partitions
      .filter(({ leaderId, partitionIndex }) => leaderId === nodeId && awaited.get(name!)?.has(partitionIndex))
      .map(({ partitionIndex }) => ({ partitionIndex, timestamp: LATEST_OFFSET }));
    return led.length === 0 ? [] : { name: name!, partitions: led };
  });
  if (topics.length === 0) return;
  const reply = await client.send(ListOffsets, 6, { replicaId: -1, topics });
  for (const { name, partitions } of reply.topics) {
    for (const { partitionIndex, offset } of partitions.filter((partition) => isReady('ListOffsets', partition))) {
      expectEqual('the end of a new partition', offset, 0);
      awaited.get(name)?.delete(partitionIndex);
    }
    if (awaited.get(name)?.size === 0) awaited.delete(name);
  }
}

function isReady(api: string, result: { errorCode: number }): boolean {
  if (NOT_YET.has(result.errorCode)) return false;
  expectCode(api, result);
  return true;
}
