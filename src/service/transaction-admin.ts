import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { isCopy } from '../control/mirror-records.js';
import type { ClusterView } from '../control/view.js';
import { BulkReads } from '../coordinator/bulk-reads.js';
import { compilePattern } from '../coordinator/groups/consumer/pattern.js';
import { REQUEST_GROUPS_MAX } from '../coordinator/groups/limits.js';
import type { ProducerIdentity, TransactionalProducer } from '../coordinator/transactions/records.js';
import { isMarking } from '../coordinator/transactions/rules.js';
import type { MarkerWriter } from '../partition/marker-writer.js';
import type { Partition } from '../partition/partition.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Audit } from './audit.js';
import type { Locator } from './locator.js';
import { checkTopicName } from './topic-requests.js';
import { participantTopic } from './transaction-markers.js';
import type { TransactionService } from './transactions.js';

/** Kafka's names. No transaction is ever in the last two here. */
const STATES = [
  'Empty',
  'Ongoing',
  'PrepareCommit',
  'PrepareAbort',
  'CompleteCommit',
  'CompleteAbort',
  'Dead',
  'PrepareEpochFence',
];

/** Characters of ids, times the size of the pattern, that are looked at in one turn of the event loop. */
const LISTING_STEPS_PER_TURN = 200_000;

export interface TransactionAdminParts {
  readonly access: Access;
  readonly audit: Audit;
  readonly view: ClusterView;
  readonly locator: Locator;
  readonly clock: Clock;
  readonly markers: MarkerWriter;
  readonly transactions: TransactionService;
}

/** An empty list or pattern, and a negative duration, let everything through. */
export interface TransactionFilters {
  readonly stateFilters: readonly string[];
  readonly producerIdFilters: readonly number[];
  readonly durationFilter: number;
  readonly transactionalIdPattern: string | null;
}

export interface ForcedEnding extends ProducerIdentity {
  readonly isCommit: boolean;
  readonly coordinatorEpoch: number;
}

/** What operators ask about transactions and producers, and the abort that they may force. */
export class TransactionAdminService {
  private readonly bulk = new BulkReads();

  constructor(private readonly parts: TransactionAdminParts) {}

  /** An id that is named twice is answered once. */
  describe(principal: Principal, transactionalIds: readonly string[]) {
    const { access, transactions } = this.parts;
    const { tenant } = principal;
    return this.bulk.each(tenant, [...new Set(transactionalIds)], async (transactionalId) => {
      const key = { tenant, transactionalId };
      const partition =
        transactionalIds.length > REQUEST_GROUPS_MAX
          ? ErrorCode.InvalidRequest
          : (access.denial(principal, 'Describe', 'TransactionalId', transactionalId) ?? transactions.locate(key));
      const found =
        typeof partition === 'number'
          ? partition
          : await transactions.runtime.read<TransactionalProducer | ErrorCode>(
              partition.index,
              (machine) => machine.get(key) ?? ErrorCode.TransactionalIdNotFound,
              (errorCode) => errorCode,
            );
      if (typeof found === 'number') return transactions.counted(tenant, { transactionalId, errorCode: found });
      return { transactionalId, errorCode: ErrorCode.None, ...this.describeOne(principal, found) };
    });
  }

  /** The transactional ids that this node coordinates and the caller may see. Clients ask every node. */
  async list(principal: Principal, filters: TransactionFilters) {
    const { access, transactions, clock } = this.parts;
    const { tenant } = principal;
    const { stateFilters, producerIdFilters, durationFilter, transactionalIdPattern } = filters;
    const pattern = transactionalIdPattern ? compilePattern(transactionalIdPattern) : undefined;
    if (typeof pattern === 'string')
      return transactions.counted(tenant, { errorCode: ErrorCode.InvalidRegularExpression });
    const [states, producerIds] = [new Set(stateFilters), new Set(producerIdFilters)];
    const matches = (producer: TransactionalProducer): boolean =>
      (states.size === 0 || states.has(stateOf(producer))) &&
      (producerIds.size === 0 || producerIds.has(producer.producerId)) &&
      (durationFilter < 0 || clock.wallMs() - startOf(producer) > durationFilter);
    const transactionStates = [];
    let steps = 0;
    for (const { index } of transactions.partitions()) {
      const listing = await transactions.runtime.read<[string, TransactionalProducer][] | ErrorCode>(
        index,
        (machine) => machine.list(tenant),
        (errorCode) => (errorCode === ErrorCode.NotCoordinator ? [] : errorCode),
      );
      if (typeof listing === 'number') return transactions.counted(tenant, { errorCode: listing });
      for (const [transactionalId, producer] of listing) {
        steps += transactionalId.length * (pattern?.size ?? 1);
        if (steps > LISTING_STEPS_PER_TURN) {
          steps = 0;
          await nextTurn(clock);
        }
        if (!access.allows(principal, 'Describe', 'TransactionalId', transactionalId)) continue;
        if (matches(producer) && (pattern?.matches(transactionalId) ?? true))
          transactionStates.push({
            transactionalId,
            producerId: producer.producerId,
            transactionState: stateOf(producer),
          });
      }
    }
    const unknownStateFilters = [...states].filter((state) => !STATES.includes(state));
    return { errorCode: ErrorCode.None, unknownStateFilters, transactionStates };
  }

  describeProducers(principal: Principal, topicName: string, index: number) {
    const { tenant } = principal;
    const refusal = checkTopicName(topicName) ?? this.parts.access.check(principal, 'Read', 'Topic', topicName);
    const partition =
      refusal?.errorCode ?? this.parts.locator.findCopy(tenant, { topicName, topicId: ZERO_UUID, index });
    if (typeof partition === 'number') {
      const isUnknown = partition === ErrorCode.UnknownTopicOrPartition;
      const errorMessage = isUnknown ? 'There is no such topic or partition.' : (refusal?.message ?? null);
      return this.parts.transactions.counted(tenant, { errorCode: partition, errorMessage });
    }
    const { transactions } = partition.producers;
    const activeProducers = partition.producers.summarize().map(({ seenMs, ...producer }) => ({
      ...producer,
      lastTimestamp: seenMs,
      coordinatorEpoch: transactions?.lastMarkerOf(producer.producerId).coordinatorEpoch ?? -1,
      currentTxnStartOffset: transactions?.firstOffsetOf(producer.producerId) ?? -1,
    }));
    return { errorCode: ErrorCode.None, activeProducers };
  }

  /** Only a coordinator may commit, and coordinators do not come through here. */
  async forceEnd(principal: Principal, topicName: string, index: number, ending: ForcedEnding): Promise<ErrorCode> {
    const { access, audit, markers, transactions } = this.parts;
    const { tenant } = principal;
    const { producerId, producerEpoch, coordinatorEpoch } = ending;
    const isDenied =
      ending.isCommit || access.checkEither(principal, 'ClusterAction', 'Alter', 'Cluster') !== undefined;
    const partition = isDenied ? ErrorCode.ClusterAuthorizationFailed : this.find(tenant, topicName, index);
    const errorCode =
      typeof partition === 'number'
        ? partition
        : isCopy(partition.info.topic.record)
          ? ErrorCode.PolicyViolation
          : await markers.abort(partition, producerId, producerEpoch, coordinatorEpoch);
    if (errorCode === ErrorCode.None)
      audit.record(principal, 'transaction aborted', { topic: topicName, partition: index, producerId });
    return transactions.counted(tenant, { errorCode }).errorCode;
  }

  private find(tenant: string, topicName: string, index: number): Partition | ErrorCode {
    return this.parts.locator.find(tenant, { topicName, topicId: ZERO_UUID, index });
  }

  private describeOne(principal: Principal, producer: TransactionalProducer) {
    const { access, view } = this.parts;
    const { producerId, producerEpoch, timeoutMs, open, ended } = producer;
    const topics = [...((open ?? ended)?.participants ?? [])].flatMap(([topicId, indexes]) => {
      const topic = participantTopic(view, principal.tenant, topicId)?.name;
      return topic === undefined || !access.allows(principal, 'Describe', 'Topic', topic)
        ? []
        : [{ topic, partitions: [...indexes] }];
    });
    return {
      transactionState: stateOf(producer),
      transactionTimeoutMs: timeoutMs,
      transactionStartTimeMs: startOf(producer),
      producerId,
      producerEpoch,
      topics,
    };
  }
}

function stateOf(producer: TransactionalProducer): string {
  const { open, ended } = producer;
  if (open !== null) return 'Ongoing';
  if (ended === null) return 'Empty';
  return `${isMarking(producer) ? 'Prepare' : 'Complete'}${ended.outcome === 'commit' ? 'Commit' : 'Abort'}`;
}

function startOf({ open, ended }: TransactionalProducer): number {
  return (open ?? ended)?.startedAtMs ?? -1;
}
