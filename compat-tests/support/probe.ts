import type { ConnectionOptions } from 'node:tls';
import { waitFor } from '../../scripts/cluster/index.js';
import { logIn, type SaslLogin } from '../../scripts/cluster/log-in.js';
import { WireClient } from '../../scripts/cluster/wire-client.js';
import { batchEndOffset } from '../../wire/batch.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Metadata } from '../../wire/generated/metadata.js';
import {
  batchesIn,
  fetchCommitted,
  fetchFrom,
  listOffset,
  produce,
  recordsIn,
  SpecialTime,
  textsIn,
  type TopicPartition,
} from './requests.js';
import { first, range } from './values.js';

export interface Route {
  nodeId: number;
  client: WireClient;
}

/** What a node answers if the coordinator has changed since it was found. */
export const COORDINATOR_MOVED: ReadonlySet<number> = new Set([
  ErrorCode.NotCoordinator,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.CoordinatorLoadInProgress,
]);

export function succeeded<Reply extends { errorCode: number }>(reply: Reply): Reply {
  if (reply.errorCode !== ErrorCode.None) throw new Error(`the broker answered ${errorName(reply.errorCode)}`);
  return reply;
}

export interface ProbeSecurity {
  sasl?: SaslLogin;
  tls?: ConnectionOptions;
}

/** Sets up and inspects a deployment over the wire protocol, following leaders and coordinators as they move. */
export class Probe {
  readonly #addresses: readonly string[];
  readonly #security: ProbeSecurity;
  readonly #shared = new Map<number, WireClient>();
  readonly #opened: WireClient[] = [];

  /** `addresses` is indexed by node id. */
  constructor(addresses: readonly string[], security: ProbeSecurity = {}) {
    this.#security = security;
    this.#addresses = addresses;
  }

  /** A connection of the caller's own, for a request that will block it. It is closed after the test. */
  async connect(nodeId = 0): Promise<WireClient> {
    const address = this.#addresses[nodeId];
    if (address === undefined) throw new Error(`there is no node ${nodeId}`);
    const { sasl, tls } = this.#security;
    const client = await WireClient.connect(address, tls);
    this.#opened.push(client);
    return sasl === undefined ? client : logIn(client, sasl);
  }

  async clientOf(nodeId: number): Promise<WireClient> {
    const known = this.#shared.get(nodeId);
    const client = known?.isOpen ? known : await this.connect(nodeId);
    this.#shared.set(nodeId, client);
    return client;
  }

  /** A connection to the first node that accepts one. */
  async anyClient(): Promise<WireClient> {
    for (const nodeId of this.#addresses.keys()) {
      const client = await this.clientOf(nodeId).catch(() => undefined);
      if (client !== undefined) return client;
    }
    throw new Error('no node accepts connections');
  }

  /** A test may end with a request in flight, as one that checks for silence does. Nothing is left to hear it fail. */
  close(): void {
    for (const client of this.#opened.splice(0)) client.abandon();
    this.#shared.clear();
  }

  async metadata(names: readonly string[] = [], allowAutoTopicCreation = false) {
    const topics = names.map((name) => ({ name }));
    return (await this.anyClient()).send(Metadata, 12, { topics, allowAutoTopicCreation });
  }

  async describeTopic(topic: string) {
    return succeeded(first((await this.metadata([topic])).topics));
  }

  async describePartition({ topic, partition }: TopicPartition) {
    const { partitions } = await this.describeTopic(topic);
    return succeeded(first(partitions.filter(({ partitionIndex }) => partitionIndex === partition)));
  }

  /** Resolves, to its first partition, once every replica is in sync and every leader serves. */
  async createTopic(
    topic: string,
    numPartitions = 1,
    settings: Record<string, string | number> = {},
  ): Promise<TopicPartition> {
    const configs = Object.entries(settings).map(([name, value]) => ({ name, value: String(value) }));
    const topics = [{ name: topic, numPartitions, replicationFactor: -1, configs }];
    succeeded(first((await (await this.anyClient()).send(CreateTopics, 7, { topics, timeoutMs: 30_000 })).topics));
    await this.waitUntilInSync(topic);
    await this.waitUntilServed(topic);
    return { topic, partition: 0 };
  }

  async waitUntilInSync(topic: string): Promise<void> {
    await waitFor(`every replica of ${topic} to be in sync`, async () => {
      const { partitions } = await this.describeTopic(topic);
      return partitions.every((found) => found.leaderId >= 0 && found.isrNodes.length === found.replicaNodes.length);
    });
  }

  /** A leader is named before its marker has committed, and holds a request for only a moment meanwhile. */
  async waitUntilServed(topic: string): Promise<void> {
    await waitFor(`every partition of ${topic} to be served`, async () => {
      for (const { leaderId, partitionIndex: partition } of (await this.describeTopic(topic)).partitions)
        succeeded(await listOffset(await this.clientOf(leaderId), { topic, partition }, SpecialTime.Latest));
      return true;
    });
  }

  /** Waits for a leader that is serving. */
  leader(of: TopicPartition): Promise<Route & { epoch: number; endOffset: number }> {
    return waitFor(`a leader of ${of.topic}/${of.partition}`, async () => {
      const { leaderId, leaderEpoch } = await this.describePartition(of);
      const client = await this.clientOf(leaderId);
      const { offset } = succeeded(await listOffset(client, of, SpecialTime.Latest, 7, leaderEpoch));
      return { nodeId: leaderId, client, epoch: leaderEpoch, endOffset: offset };
    });
  }

  /** Waits for a coordinator that is serving. */
  coordinator(groupId: string): Promise<Route> {
    return waitFor(`the coordinator of ${groupId}`, async () => {
      const { nodeId } = succeeded(await (await this.anyClient()).send(FindCoordinator, 3, { key: groupId }));
      const client = await this.clientOf(nodeId);
      succeeded(await fetchCommitted(client, groupId, { topic: 'any', partition: 0 }));
      return { nodeId, client };
    });
  }

  async newProducer(): Promise<{ producerId: number; producerEpoch: number }> {
    const request = { transactionalId: null, transactionTimeoutMs: 60_000 };
    const { producerId, producerEpoch } = await waitFor('a producer id', async () =>
      succeeded(await (await this.anyClient()).send(InitProducerId, 4, request)),
    );
    return { producerId, producerEpoch };
  }

  /** Offers one batch to the leader. A node that has just ceased to be that stores nothing, so its successor is asked. */
  async produce(to: TopicPartition, batch: Buffer) {
    for (;;) {
      const reply = await produce((await this.leader(to)).client, to, batch);
      if (reply.errorCode !== ErrorCode.NotLeaderOrFollower) return reply;
    }
  }

  async append(to: TopicPartition, ...batches: Buffer[]): Promise<void> {
    for (const batch of batches) succeeded(await this.produce(to, batch));
  }

  async endOffset(of: TopicPartition): Promise<number> {
    return (await this.leader(of)).endOffset;
  }

  async committedOffset(groupId: string, of: TopicPartition): Promise<number> {
    for (;;) {
      const reply = await fetchCommitted((await this.coordinator(groupId)).client, groupId, of);
      if (!COORDINATOR_MOVED.has(reply.errorCode)) return succeeded(reply).offset;
    }
  }

  /** The whole of a partition, as stored. */
  async readBatches(from: TopicPartition): Promise<Buffer[]> {
    const endOffset = await this.endOffset(from);
    const batches: Buffer[] = [];
    for (let offset = 0; offset < endOffset;) {
      const fetched = await waitFor(`offset ${offset} of ${from.topic}/${from.partition}`, async () => {
        const found = batchesIn(succeeded(await fetchFrom((await this.leader(from)).client, from, offset)));
        return found.length > 0 && found;
      });
      for (const batch of fetched) batches.push(batch);
      offset = batchEndOffset(first(fetched.slice(-1)), 0);
    }
    return batches;
  }

  async readTexts(from: TopicPartition): Promise<string[]> {
    return textsIn(await this.readBatches(from));
  }

  async partitionsOf(topic: string): Promise<TopicPartition[]> {
    const { partitions } = await waitFor(`the metadata of ${topic}`, () => this.describeTopic(topic));
    return range(partitions.length).map((partition) => ({ topic, partition }));
  }

  async readTopic(topic: string) {
    const perPartition = [];
    for (const from of await this.partitionsOf(topic)) {
      const records = await recordsIn(await this.readBatches(from));
      perPartition.push(records.map((record) => ({ ...record, partition: from.partition })));
    }
    return perPartition.flat();
  }
}
