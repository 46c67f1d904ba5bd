import { waitFor } from '../../scripts/cluster/index.js';
import { committedBatches } from '../../scripts/cluster/read-committed.js';
import { BatchFlag } from '../../wire/batch.js';
import { AddOffsetsToTxn } from '../../wire/generated/add-offsets-to-txn.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { DescribeTransactions } from '../../wire/generated/describe-transactions.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Produce } from '../../wire/generated/produce.js';
import { TxnOffsetCommit, type TxnOffsetCommitRequestInput } from '../../wire/generated/txn-offset-commit.js';
import { uniqueName } from './deployment.js';
import { COORDINATOR_MOVED, type Probe, type Route, succeeded } from './probe.js';
import { batchesIn, fetchFrom, produceRequest, textsIn, type TopicPartition } from './requests.js';
import { batchOf, first } from './values.js';

/** A transactional producer played by hand, in either version of the protocol. Requests resolve to error codes. */
export class Transactor {
  producerId = -1;
  producerEpoch = -1;
  route!: Route;
  readonly transactionalId: string;
  readonly #probe: Probe;
  readonly #protocol: 1 | 2;
  readonly #sequences = new Map<string, number>();

  static async start(probe: Probe, protocol: 1 | 2, transactionalId = uniqueName('txn'), timeoutMs = 60_000) {
    const producer = new Transactor(probe, protocol, transactionalId);
    let errorCode: number;
    do {
      await producer.locate();
      errorCode = await producer.init(timeoutMs);
    } while (COORDINATOR_MOVED.has(errorCode));
    succeeded({ errorCode });
    return producer;
  }

  private constructor(probe: Probe, protocol: 1 | 2, transactionalId: string) {
    this.#probe = probe;
    this.#protocol = protocol;
    this.transactionalId = transactionalId;
  }

  get claim() {
    const { transactionalId, producerId, producerEpoch } = this;
    return { transactionalId, producerId, producerEpoch };
  }

  /** A producer that stays as this one is now, to send late requests with. */
  copy(): Transactor {
    const copy = Object.assign(new Transactor(this.#probe, this.#protocol, this.transactionalId), this);
    for (const [place, sequence] of this.#sequences) copy.#sequences.set(place, sequence);
    return copy;
  }

  /** Waits for a coordinator that is serving. */
  async locate(): Promise<void> {
    await waitFor(`the coordinator of ${this.transactionalId}`, async () => {
      const request = { key: this.transactionalId, keyType: 1 };
      const { nodeId } = succeeded(await (await this.#probe.anyClient()).send(FindCoordinator, 3, request));
      this.route = { nodeId, client: await this.#probe.connect(nodeId) };
      return [0, 105].includes((await this.describe()).errorCode);
    });
  }

  async init(transactionTimeoutMs = 60_000, version = 5): Promise<number> {
    return this.#adopt(await this.route.client.send(InitProducerId, version, { ...this.claim, transactionTimeoutMs }));
  }

  async add({ topic, partition }: TopicPartition, version = 3): Promise<number> {
    const { resultsByTopicV3AndBelow } = await this.route.client.send(AddPartitionsToTxn, version, {
      v3AndBelowTransactionalId: this.transactionalId,
      v3AndBelowProducerId: this.producerId,
      v3AndBelowProducerEpoch: this.producerEpoch,
      v3AndBelowTopics: [{ name: topic, partitions: [partition] }],
    });
    return first(first(resultsByTopicV3AndBelow).resultsByPartition).partitionErrorCode;
  }

  async addGroup(groupId: string, version = 4): Promise<number> {
    return (await this.route.client.send(AddOffsetsToTxn, version, { ...this.claim, groupId })).errorCode;
  }

  /** Sends one record, without adding its partition first. */
  async produce(to: TopicPartition, text: string, version = this.#protocol === 1 ? 9 : 12): Promise<number> {
    const place = `${this.producerId}/${this.producerEpoch}/${to.topic}/${to.partition}`;
    const baseSequence = this.#sequences.get(place) ?? 0;
    const batch = batchOf([text], { ...this.claim, baseSequence, flags: BatchFlag.Transactional });
    const request = { ...produceRequest(to, batch), transactionalId: this.transactionalId };
    const { responses } = await (await this.#probe.leader(to)).client.send(Produce, version, request);
    const { errorCode } = first(first(responses).partitionResponses);
    if (errorCode === 0) this.#sequences.set(place, baseSequence + 1);
    return errorCode;
  }

  async write(to: TopicPartition, text: string): Promise<void> {
    if (this.#protocol === 1) succeeded({ errorCode: await this.add(to) });
    succeeded({ errorCode: await this.produce(to, text) });
  }

  /** Sends one offset, without adding its group first. */
  async commitOffset(
    groupId: string,
    of: TopicPartition,
    committedOffset: number,
    member: TxnOffsetCommitRequestInput = {},
    version = this.#protocol === 1 ? 3 : 5,
  ): Promise<number> {
    const { topicId } = await this.#probe.describeTopic(of.topic);
    const topics = [{ name: of.topic, topicId, partitions: [{ partitionIndex: of.partition, committedOffset }] }];
    const { client } = await this.#probe.coordinator(groupId);
    const reply = await client.send(TxnOffsetCommit, version, { ...this.claim, ...member, groupId, topics });
    return first(first(reply.topics).partitions).errorCode;
  }

  async writeOffset(groupId: string, of: TopicPartition, offset: number, member?: TxnOffsetCommitRequestInput) {
    if (this.#protocol === 1) succeeded({ errorCode: await this.addGroup(groupId) });
    return this.commitOffset(groupId, of, offset, member);
  }

  async end(committed: boolean, version = this.#protocol === 1 ? 3 : 5): Promise<number> {
    return this.#adopt(await this.route.client.send(EndTxn, version, { ...this.claim, committed }));
  }

  async describe() {
    const request = { transactionalIds: [this.transactionalId] };
    return first((await this.route.client.send(DescribeTransactions, 0, request)).transactionStates);
  }

  async untilComplete(): Promise<void> {
    await waitFor('the markers', async () => (await this.describe()).transactionState.startsWith('Complete'));
  }

  #adopt({
    errorCode,
    producerId,
    producerEpoch,
  }: {
    errorCode: number;
    producerId: number;
    producerEpoch: number;
  }): number {
    if (producerId >= 0) Object.assign(this, { producerId, producerEpoch });
    return errorCode;
  }
}

/** What a consumer makes of a read_committed reply. */
export function committedTextsIn(reply: Awaited<ReturnType<typeof fetchFrom>>): Promise<string[]> {
  return textsIn(committedBatches(batchesIn(reply), reply.abortedTransactions!));
}

/** As much as one reply holds. */
export async function readCommitted(probe: Probe, from: TopicPartition, offset = 0): Promise<string[]> {
  const { client } = await probe.leader(from);
  return committedTextsIn(succeeded(await fetchFrom(client, from, offset, { isolationLevel: 1 })));
}
