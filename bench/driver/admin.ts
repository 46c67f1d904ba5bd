// The requests around a run. None is timed, so they use the plain client and wait out errors that clients retry.
import { waitFor } from '../../scripts/cluster/wait.js';
import { type ClientCodec, WireClient } from '../../scripts/cluster/wire-client.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { CreateTopics } from '../../wire/generated/create-topics.js';
import { DeleteTopics } from '../../wire/generated/delete-topics.js';
import { IncrementalAlterConfigs } from '../../wire/generated/incremental-alter-configs.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import { Metadata } from '../../wire/generated/metadata.js';
import type { Producer } from './ready-batch.js';
import { tlsFor } from './tls.js';

const TIMEOUT_MS = 180_000;
const LATEST_OFFSET = -1;
export const Resource = { Topic: 2, Broker: 4, Group: 32 } as const;
const Operation = { Set: 0, Delete: 1 } as const;

export interface Leader {
  /** host:port. */
  address: string;
  partitions: number[];
}

export interface Topic {
  name: string;
  leaders: Leader[];
}

export class Admin {
  readonly #addresses: readonly string[];
  readonly #replicaCount: number;

  constructor(addresses: readonly string[], replicaCount = 3) {
    this.#replicaCount = replicaCount;
    this.#addresses = addresses;
  }

  /** Resolves once leaders are balanced and serving, with every replica in sync. */
  async createTopic(name: string, partitionCount: number, settings: Record<string, string>): Promise<Topic> {
    const configs = Object.entries(settings).map(([key, value]) => ({ name: key, value }));
    const topics = [{ name, numPartitions: partitionCount, replicationFactor: this.#replicaCount, configs }];
    const reply = await call(await this.#controller(), CreateTopics, 7, { topics, timeoutMs: TIMEOUT_MS });
    expectSuccess('CreateTopics', reply.topics);
    return waitFor(`${name} to be ready`, () => this.#describeReady(name), TIMEOUT_MS);
  }

  async deleteTopics(topicNames: string[]): Promise<void> {
    const reply = await call(await this.#controller(), DeleteTopics, 5, { topicNames, timeoutMs: TIMEOUT_MS });
    expectSuccess('DeleteTopics', reply.responses);
  }

  async changeSettings(
    resourceType: (typeof Resource)[keyof typeof Resource],
    named: readonly { name: string }[],
    from: Record<string, string>,
    to: Record<string, string>,
  ): Promise<void> {
    const configs = Object.keys({ ...from, ...to }).map((name) => ({
      name,
      configOperation: name in to ? Operation.Set : Operation.Delete,
      value: to[name] ?? null,
    }));
    const resources = named.map(({ name }) => ({ resourceType, resourceName: name, configs }));
    const reply = await call(await this.#controller(), IncrementalAlterConfigs, 1, { resources });
    expectSuccess('IncrementalAlterConfigs', reply.responses);
  }

  /** By partition. */
  async endOffsets({ name, leaders }: Topic): Promise<number[]> {
    const offsets: number[] = [];
    for (const { address, partitions } of leaders) {
      const wanted = partitions.map((partitionIndex) => ({ partitionIndex, timestamp: LATEST_OFFSET }));
      const reply = await call(address, ListOffsets, 5, { replicaId: -1, topics: [{ name, partitions: wanted }] });
      const listed = reply.topics.flatMap((topic) => topic.partitions);
      expectSuccess('ListOffsets', listed);
      for (const { partitionIndex, offset } of listed) offsets[partitionIndex] = offset;
    }
    return offsets;
  }

  newProducer(): Promise<Producer> {
    return waitFor('a producer id', async () => {
      const reply = await call(this.#addresses[0]!, InitProducerId, 4, { transactionalId: null });
      expectSuccess('InitProducerId', [reply]);
      return { id: reply.producerId, epoch: reply.producerEpoch };
    });
  }

  /** Asks each leader, which knows first, whether it still leads its partitions with every replica in sync. */
  async isInSync({ name, leaders }: Topic): Promise<boolean> {
    for (const { address, partitions } of leaders) {
      const described = await describe(address, name);
      const inSync = described.filter(
        (partition) => partition.address === address && partition.inSyncCount === this.#replicaCount,
      );
      if (inSync.length !== partitions.length) return false;
    }
    return true;
  }

  async #describeReady(name: string): Promise<Topic> {
    const described = await describe(this.#addresses[0]!, name);
    const candidates = this.#addresses.map((address) => ({
      address,
      partitions: described.filter((partition) => partition.address === address).map(({ index }) => index),
    }));
    const counts = candidates.map(({ partitions }) => partitions.length);
    if (described.some(({ address }) => address === undefined)) throw new Error('a partition has no leader');
    if (Math.max(...counts) - Math.min(...counts) > 1) throw new Error(`nodes lead ${counts.join(', ')} partitions`);
    const topic = { name, leaders: candidates.filter(({ partitions }) => partitions.length > 0) };
    if (!(await this.isInSync(topic))) throw new Error('a replica is not in sync');
    await this.endOffsets(topic);
    return topic;
  }

  #controller(): Promise<string> {
    return waitFor('a controller', async () => {
      const { brokers, controllerId } = await call(this.#addresses[0]!, Metadata, 9, { topics: [] });
      const controller = brokers.find(({ nodeId }) => nodeId === controllerId);
      return brokers.length === this.#addresses.length && controller && `${controller.host}:${controller.port}`;
    });
  }
}

async function describe(address: string, name: string) {
  const { brokers, topics } = await call(address, Metadata, 9, { topics: [{ name }], allowAutoTopicCreation: false });
  expectSuccess('Metadata', topics);
  const addresses = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, `${host}:${port}`]));
  return topics
    .flatMap(({ partitions }) => partitions)
    .map(({ partitionIndex, leaderId, isrNodes }) => ({
      index: partitionIndex,
      address: addresses.get(leaderId),
      inSyncCount: isrNodes.length,
    }));
}

async function call<Request, Response>(
  address: string,
  codec: ClientCodec<Request, Response>,
  version: number,
  request: NoInfer<Request>,
): Promise<Response> {
  const client = await WireClient.connect(address, tlsFor(address));
  const timer = setTimeout(() => client.close(), TIMEOUT_MS);
  try {
    return await client.send(codec, version, request);
  } finally {
    clearTimeout(timer);
    client.close();
  }
}

function expectSuccess(api: string, results: readonly { errorCode: number }[]): void {
  const failed = results.find(({ errorCode }) => errorCode !== ErrorCode.None);
  if (failed !== undefined) throw new Error(`${api}: ${errorName(failed.errorCode)}`);
}
