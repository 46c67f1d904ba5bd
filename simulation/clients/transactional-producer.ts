import type { PartitionInfo } from '../../src/control/view.js';
import { identityOf, isSameProducer, type ProducerIdentity } from '../../src/coordinator/transactions/records.js';
import { BatchFlag } from '../../wire/batch.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { AddOffsetsToTxn } from '../../wire/generated/add-offsets-to-txn.js';
import { AddPartitionsToTxn } from '../../wire/generated/add-partitions-to-txn.js';
import { EndTxn } from '../../wire/generated/end-txn.js';
import { InitProducerId } from '../../wire/generated/init-producer-id.js';
import { Produce, type ProduceResponse } from '../../wire/generated/produce.js';
import { TxnOffsetCommit } from '../../wire/generated/txn-offset-commit.js';
import { FENCING_RULE, type Transaction } from '../checks/transactions.js';
import type { Cluster } from '../cluster.js';
import { type BatchShape, taggedBatch } from './batches.js';
import { type Answer, type Errand, Requester } from './requester.js';

const VERSIONS = {
  original: { produce: 11, offsets: 3, end: 3 },
  second: { produce: 13, offsets: 5, end: 5 },
};
const PRODUCE_TIMEOUT_MS = 400;
const NEW_INSTANCE: ProducerIdentity = { producerId: -1, producerEpoch: -1 };
/** What a producer may be told once its transaction has been ended for it. */
const ENDING_ERRORS: readonly number[] = [
  ErrorCode.ProducerFenced,
  ErrorCode.InvalidProducerEpoch,
  ErrorCode.InvalidProducerIdMapping,
  ErrorCode.InvalidTxnState,
  ErrorCode.TransactionAbortable,
];

/** What the instances of one transactional id share. */
export interface Job {
  /** Also the name of its group. */
  readonly transactionalId: string;
  readonly protocol: keyof typeof VERSIONS;
  /** In the original protocol, it keeps its epoch although a late request could land in its next transaction. */
  readonly isExposed: boolean;
  readonly lateChance: number;
  readonly outputs: readonly PartitionInfo[];
  readonly coordinator: PartitionInfo;
  readonly groupCoordinator: PartitionInfo;
  readonly drawShape: () => BatchShape;
}

/** One instance of a transactional producer. */
export class TransactionalProducer {
  /** Set once an instance that started after this one had its epoch has been given its own. */
  isFenced = false;
  private identity = NEW_INSTANCE;
  private readonly sequences = new Map<PartitionInfo, number>();
  readonly requester: Requester;

  constructor(
    private readonly cluster: Cluster,
    private readonly job: Job,
    private readonly name: string,
    private readonly timeoutMs: number,
  ) {
    this.requester = new Requester(cluster, name, job.lateChance);
  }

  private get claim() {
    return { transactionalId: this.job.transactionalId, ...this.identity };
  }

  /** Takes the first epoch or the next. Resolves to whether the instance may go on. */
  async init(): Promise<boolean> {
    const { isFenced } = this;
    const request = { ...this.claim, transactionTimeoutMs: this.timeoutMs };
    const answer = await this.askCoordinator(InitProducerId, 4, request);
    if (answer.errorCode !== ErrorCode.None) return false;
    if (isFenced) this.cluster.world.violate(FENCING_RULE, `${this.name} was given a new epoch`);
    this.become(answer.body);
    this.requester.hasStrays = false;
    return true;
  }

  /** Writes, perhaps with an offset, and leaves the transaction open. Resolves to how that went. */
  async work(transaction: Transaction, abandonChance: number): Promise<'done' | 'abandoned' | 'refused'> {
    const { dice } = this.cluster.world;
    const { outputs } = this.job;
    const added = new Set<PartitionInfo>();
    for (let rounds = dice.pick([1, 1, 2, 3]); rounds > 0; rounds--) {
      const targets = [...new Set([dice.pick(outputs), ...dice.some(outputs, 0.6)])];
      const fresh = targets.filter((info) => !added.has(info));
      if (fresh.length > 0 && this.job.protocol === 'original' && !(await this.add(fresh))) return 'refused';
      for (const info of fresh) added.add(info);
      if (dice.chance(abandonChance)) {
        for (const info of targets) this.requester.sendLate(this.nextBatch(transaction, info).errand);
        return 'abandoned';
      }
      if ((await Promise.all(targets.map((info) => this.write(transaction, info)))).includes(false)) return 'refused';
    }
    return dice.chance(0.5) || (await this.sendOffset(transaction)) ? 'done' : 'refused';
  }

  /** Resolves to whether the coordinator agreed. */
  async end(transaction: Transaction, committed: boolean): Promise<boolean> {
    const { world, transactions } = this.cluster;
    const { protocol } = this.job;
    if (committed) transactions.committing(transaction, this.isFenced);
    if (committed && this.isFenced) world.reach('a fenced producer tried to commit');
    const answer = await this.askCoordinator(EndTxn, VERSIONS[protocol].end, { ...this.claim, committed });
    if (answer.errorCode !== ErrorCode.None) {
      if (answer.isOnly) transactions.ended(transaction, false, 'a refused EndTxn');
      return false;
    }
    world.reach(`a transaction of the ${protocol} protocol ${committed ? 'committed' : 'aborted'}`);
    transactions.ended(transaction, committed, 'the reply to EndTxn');
    if (protocol === 'second') this.become(answer.body);
    return true;
  }

  private become(identity: ProducerIdentity): void {
    const { world } = this.cluster;
    if (isSameProducer(this.identity, identity)) world.violate('epochs only grow', `${this.name} kept its epoch`);
    if (this.identity !== NEW_INSTANCE && identity.producerId !== this.identity.producerId)
      world.reach('a producer ran out of epochs');
    world.trace?.(`${this.name} is producer ${identity.producerId} in epoch ${identity.producerEpoch}`);
    this.identity = identityOf(identity);
    this.sequences.clear();
  }

  private async add(infos: readonly PartitionInfo[]): Promise<boolean> {
    const { errorCode } = await this.ask({
      to: this.job.coordinator,
      codec: AddPartitionsToTxn,
      version: 3,
      request: {
        v3AndBelowTransactionalId: this.job.transactionalId,
        v3AndBelowProducerId: this.identity.producerId,
        v3AndBelowProducerEpoch: this.identity.producerEpoch,
        v3AndBelowTopics: [{ name: infos[0]!.topic.name, partitions: infos.map(({ index }) => index) }],
      },
      errorOf: (response) => response.resultsByTopicV3AndBelow[0]!.resultsByPartition[0]!.partitionErrorCode,
    });
    return errorCode === ErrorCode.None;
  }

  private nextBatch(transaction: Transaction, info: PartitionInfo) {
    const { cluster, job } = this;
    const { transactionalId } = job;
    const batchId = cluster.newBatchId();
    const shape = job.drawShape();
    const baseSequence = this.sequences.get(info) ?? 0;
    this.sequences.set(info, baseSequence + shape.recordCount);
    cluster.transactions.sending(transaction, batchId, this.isFenced);
    cluster.world.trace?.(`${this.name} has batch ${batchId} for log ${info.logId} in ${transaction.name}`);
    const records = taggedBatch(batchId, shape, { ...this.identity, baseSequence, flags: BatchFlag.Transactional });
    const { name, topicId } = info.topic;
    const topicData = [{ name, topicId, partitionData: [{ index: info.index, records }] }];
    const errand = {
      to: info,
      codec: Produce,
      version: VERSIONS[job.protocol].produce,
      request: { transactionalId, acks: -1, timeoutMs: PRODUCE_TIMEOUT_MS, topicData },
      errorOf: (response: ProduceResponse) => response.responses[0]!.partitionResponses[0]!.errorCode,
    };
    return { batchId, errand };
  }

  private async write(transaction: Transaction, info: PartitionInfo): Promise<boolean> {
    const { batchId, errand } = this.nextBatch(transaction, info);
    const { errorCode, body, sentMs } = await this.ask(errand);
    if (errorCode !== ErrorCode.None) return false;
    const { baseOffset } = body.responses[0]!.partitionResponses[0]!;
    this.cluster.historyOf(info).checkAcknowledged(batchId, baseOffset, sentMs);
    return true;
  }

  private async sendOffset(transaction: Transaction): Promise<boolean> {
    const { transactionalId: groupId, protocol, outputs, groupCoordinator } = this.job;
    if (protocol === 'original') {
      const { errorCode } = await this.askCoordinator(AddOffsetsToTxn, 3, { ...this.claim, groupId });
      if (errorCode !== ErrorCode.None) return false;
    }
    const partitions = [{ partitionIndex: 0, committedOffset: transaction.ordinal, committedMetadata: null }];
    const { errorCode } = await this.ask({
      to: groupCoordinator,
      codec: TxnOffsetCommit,
      version: VERSIONS[protocol].offsets,
      request: { ...this.claim, groupId, topics: [{ name: outputs[0]!.topic.name, partitions }] },
      errorOf: (response) => response.topics[0]!.partitions[0]!.errorCode,
    });
    if (errorCode === ErrorCode.None) transaction.offsetAcceptedMs = this.cluster.world.nowMs;
    return errorCode === ErrorCode.None;
  }

  private askCoordinator<Request, Response extends { errorCode: number }>(
    codec: Errand<Request, Response>['codec'],
    version: number,
    request: Request,
  ): Promise<Answer<Response>> {
    return this.ask({ to: this.job.coordinator, codec, version, request, errorOf: ({ errorCode }) => errorCode });
  }

  private async ask<Request, Response>(errand: Errand<Request, Response>): Promise<Answer<Response>> {
    const { world } = this.cluster;
    const answer = await this.requester.ask(errand);
    if (answer.errorCode === ErrorCode.None) return answer;
    const event = `${errand.codec.name} got ${errorName(answer.errorCode)}`;
    world.reach(`a transaction's ${event}`);
    if (!ENDING_ERRORS.includes(answer.errorCode)) world.violate('errors are true', `${this.name}: ${event}`);
    return answer;
  }
}
