import { ErrorCode, errorName } from '../../wire/errors.js';
import { checkWritable } from '../control/mirror-records.js';
import type { Settings } from '../config/settings.js';
import type { NodeRecord } from '../control/records.js';
import type { PartitionInfo } from '../control/view.js';
import { fitsIdLimit, REQUEST_GROUPS_MAX } from '../coordinator/groups/limits.js';
import { partitionOfGroup } from '../coordinator/groups/partitioner.js';
import { RUNTIME_LIMITS } from '../coordinator/runtime-limits.js';
import { CoordinatorRuntime } from '../coordinator/runtime.js';
import {
  type Rule,
  TransactionMachine,
  transactionRefusal,
  type TransactionReply,
} from '../coordinator/transactions/machine.js';
import { transactionRecordCodec } from '../coordinator/transactions/record-codec.js';
import {
  identityOf,
  type ProducerIdentity,
  type TransactionKey,
  type TransactionRecord,
} from '../coordinator/transactions/records.js';
import { add, type AddRequest, end, type EndRequest, initialize } from '../coordinator/transactions/rules.js';
import { sleep } from '../platform/clock.js';
import type { Procedure } from '../replication/calls.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import { type Principal, SYSTEM_TENANT } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { ProducerService } from './producers.js';
import type { TopicService } from './topics.js';
import { MarkerCourier, type MarkerCourierParts } from './transaction-markers.js';

export const TRANSACTIONS_TOPIC = '__transaction_state';

/** Each covers an election. */
const LEADER_WAIT_MS = 3000;
const ADMIT_WAIT_MS = 5000;
const MARKER_WAIT_MS = 10_000;
const ADMIT_RETRY_MS = 20;
const PASSING_ERRORS: ReadonlySet<ErrorCode> = new Set([
  ErrorCode.NotCoordinator,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.ConcurrentTransactions,
]);

export interface TransactionServiceParts extends MarkerCourierParts {
  readonly nodeId: number;
  readonly access: Access;
  readonly topics: Pick<TopicService, 'ensureInternal'>;
  readonly producers: Pick<ProducerService, 'takeId'>;
  readonly syncView: () => Promise<void>;
  readonly isStopped: () => boolean;
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly fail: (error: Error) => void;
}

export interface TransactionClaim extends ProducerIdentity {
  readonly transactionalId: string;
}

/** Whether a write belongs to an open transaction, and to which. `CoordinatorNotAvailable` is the one passing error. */
export interface Admission {
  readonly errorCode: ErrorCode;
  readonly serial: number;
}

interface AdmitCall {
  readonly key: TransactionKey;
  readonly request: AddRequest;
  readonly mustBeCurrent: boolean;
}

/** The coordinator of transactions. Refusals are error codes in the replies; nothing here rejects. */
export class TransactionService {
  readonly runtime: CoordinatorRuntime<TransactionMachine, TransactionRecord>;
  private readonly refusals: CounterFamily;
  private readonly askToAdmit: Procedure<AdmitCall, Admission>;
  private isCreating = false;

  constructor(private readonly parts: TransactionServiceParts) {
    const { nodeId, clock, settings, metrics, logger, fail } = parts;
    const labels = ['tenant', 'reason'];
    this.refusals = metrics.counter(
      'quorate_transaction_refusals_total',
      'Errors given to transaction requests. Those of a produce are in `quorate_refusals_total`.',
      labels,
    );
    const endings = metrics.counter(
      'quorate_transactions_total',
      'Transactions that ended: `commit`, `abort`, `timeout` or `fenced`.',
      ['tenant', 'outcome'],
    );
    const expiries = metrics.counter(
      'quorate_transactional_ids_expired_total',
      'Idle transactional ids that were forgotten.',
      ['tenant'],
    );
    const courier = new MarkerCourier(parts);
    this.runtime = new CoordinatorRuntime({
      topicName: TRANSACTIONS_TOPIC,
      codec: transactionRecordCodec,
      createMachine: (host) =>
        new TransactionMachine(host, {
          clock,
          fail,
          idExpiryMs: settings['transactional.id.expiration.ms'],
          newProducerId: () => parts.producers.takeId(),
          deliver: (...delivery) => courier.deliver(...delivery),
          ended(key, outcome) {
            endings.cell(key.tenant, outcome).value++;
            if (outcome === 'timeout') logger.info(key, 'aborted a transaction that timed out');
          },
          expired: ({ tenant }) => expiries.cell(tenant).value++,
        }),
      isElected: (index) => this.leaderOf(this.partitions()[index])?.nodeId === nodeId,
      limits: RUNTIME_LIMITS,
      clock,
      logger,
      fail,
    });
    this.askToAdmit = parts.calls.define('admit', (call: AdmitCall) => this.admitHere(call));
  }

  /** The internal topic is made for the first caller, so a cluster without transactions has none. */
  async findCoordinators(
    principal: Principal,
    ids: readonly string[],
  ): Promise<{ key: string; errorCode: ErrorCode; node: NodeRecord | undefined }[]> {
    const { tenant } = principal;
    const lookUp = (key: string) => {
      const denial = this.parts.access.denial(principal, 'Describe', 'TransactionalId', key);
      if (denial !== undefined) return { key, errorCode: denial, node: undefined };
      const partition =
        ids.length > REQUEST_GROUPS_MAX ? ErrorCode.InvalidRequest : this.locate({ tenant, transactionalId: key });
      if (partition === ErrorCode.InvalidRequest) return { key, errorCode: partition, node: undefined };
      const node = typeof partition === 'number' ? undefined : this.leaderOf(partition);
      return { key, errorCode: node === undefined ? ErrorCode.CoordinatorNotAvailable : ErrorCode.None, node };
    };
    const isSettled = (key: string): boolean => lookUp(key).errorCode !== ErrorCode.CoordinatorNotAvailable;
    if (this.partitions().length === 0 && !ids.every(isSettled)) void this.createTopic();
    await this.parts.view.until(() => ids.every(isSettled), LEADER_WAIT_MS);
    return ids.map((key) => this.counted(tenant, lookUp(key)));
  }

  /** The claim has -1 for both id and epoch if the producer is a new instance. */
  async init(principal: Principal, claim: TransactionClaim, timeoutMs: number): Promise<TransactionReply> {
    const { tenant } = principal;
    const denial = this.denial(principal, claim);
    if (denial !== undefined) return this.counted(tenant, transactionRefusal(denial));
    if (timeoutMs <= 0 || timeoutMs > this.parts.settings['transaction.max.timeout.ms']) {
      return this.counted(tenant, transactionRefusal(ErrorCode.InvalidTransactionTimeout));
    }
    const claimed = claim.producerId === -1 ? null : identityOf(claim);
    return this.serve(tenant, claim, (producer, context) => initialize(producer, claimed, timeoutMs, context));
  }

  /** Adds all of the partitions or none. Gives an error code for each. */
  async addPartitions(
    principal: Principal,
    claim: TransactionClaim,
    topics: readonly { name: string; partitions: readonly number[] }[],
  ): Promise<ErrorCode[][]> {
    const { access, view, syncView } = this.parts;
    const { tenant } = principal;
    const denial = this.denial(principal, claim);
    const readOnlyError = (name: string): ErrorCode | undefined => {
      const record = view.topic(tenant, name)?.record;
      return record && checkWritable(record)?.errorCode;
    };
    const lookUp = (name: string, index: number): PartitionInfo | ErrorCode =>
      denial ??
      access.denial(principal, 'Write', 'Topic', name) ??
      readOnlyError(name) ??
      view.topic(tenant, name)?.partitions[index] ??
      ErrorCode.UnknownTopicOrPartition;
    const find = () => topics.map(({ name, partitions }) => partitions.map((index) => lookUp(name, index)));
    let found = find();
    if (found.some((infos) => infos.includes(ErrorCode.UnknownTopicOrPartition))) found = await syncView().then(find);
    const obstacle = denial ?? found.flat().find((info) => typeof info === 'number');
    const infos = found.flat().filter((info) => typeof info !== 'number');
    const { errorCode } =
      obstacle === undefined ? await this.add(tenant, claim, infos) : this.counted(tenant, { errorCode: obstacle });
    const forOthers = obstacle === undefined ? errorCode : ErrorCode.OperationNotAttempted;
    return found.map((ofTopic) => ofTopic.map((info) => (typeof info === 'number' ? info : forOthers)));
  }

  /** Every step of a transaction takes the right to write to its id. */
  denial(principal: Principal, { transactionalId }: TransactionClaim): ErrorCode | undefined {
    return this.parts.access.denial(principal, 'Write', 'TransactionalId', transactionalId);
  }

  /** For a caller whose rights have been checked. */
  add(tenant: string, claim: TransactionClaim, partitions: readonly PartitionInfo[]): Promise<TransactionReply> {
    const request = addRequest(claim, partitions, false);
    return this.serve(tenant, claim, (producer, context) => add(producer, request, context));
  }

  /** Resolves once the decision is committed. The markers follow. */
  async end(principal: Principal, request: TransactionClaim & EndRequest): Promise<TransactionReply> {
    const { tenant } = principal;
    const denial = this.denial(principal, request);
    if (denial !== undefined) return this.counted(tenant, transactionRefusal(denial));
    return this.serve(tenant, request, (producer, context) => end(producer, request, context));
  }

  /**
   * For a node that has been sent a transactional write: asks the coordinator, wherever it is, to add the partitions
   * or to check that they were added. Unless it `mustBeCurrent`, a yes may be about a transaction that has since ended.
   */
  async admit(
    tenant: string,
    claim: TransactionClaim,
    partitions: readonly PartitionInfo[],
    { adds, mustBeCurrent }: { adds: boolean; mustBeCurrent: boolean },
  ): Promise<Admission> {
    const { clock, syncView, isStopped } = this.parts;
    const key = { tenant, transactionalId: claim.transactionalId };
    const call = { key, request: addRequest(claim, partitions, !adds), mustBeCurrent };
    const deadlineMs = clock.monotonicMs() + ADMIT_WAIT_MS;
    if (this.partitions().length === 0) await syncView();
    while (!isStopped() && clock.monotonicMs() < deadlineMs) {
      const partition = this.locate(key);
      if (partition === ErrorCode.InvalidRequest) return transactionRefusal(ErrorCode.InvalidProducerIdMapping);
      if (typeof partition === 'number') break;
      const leader = this.leaderOf(partition);
      const admission = leader && (await this.askToAdmit(leader.nodeId, call, deadlineMs - clock.monotonicMs()));
      if (admission !== undefined && !PASSING_ERRORS.has(admission.errorCode)) return admission;
      await sleep(clock, ADMIT_RETRY_MS);
    }
    return transactionRefusal(ErrorCode.CoordinatorNotAvailable);
  }

  locate({ tenant, transactionalId }: TransactionKey): PartitionInfo | ErrorCode {
    if (transactionalId === '' || !fitsIdLimit(transactionalId)) return ErrorCode.InvalidRequest;
    const partitions = this.partitions();
    const index = partitionOfGroup({ tenant, groupId: transactionalId }, partitions.length);
    return partitions[index] ?? ErrorCode.NotCoordinator;
  }

  partitions(): readonly PartitionInfo[] {
    return this.parts.view.topic(SYSTEM_TENANT, TRANSACTIONS_TOPIC)?.partitions ?? [];
  }

  counted<Reply extends { readonly errorCode: ErrorCode }>(tenant: string, reply: Reply): Reply {
    if (reply.errorCode !== ErrorCode.None) this.refusals.cell(tenant, errorName(reply.errorCode)).value++;
    return reply;
  }

  private async createTopic(): Promise<void> {
    const { topics, settings, logger } = this.parts;
    if (this.isCreating) return;
    this.isCreating = true;
    try {
      await topics.ensureInternal(TRANSACTIONS_TOPIC, settings['transaction.state.log.num.partitions']);
    } catch (error) {
      logger.warn({ reason: (error as Error).message }, 'cannot coordinate transactions yet');
    }
    this.isCreating = false;
  }

  private async admitHere({ key, request, mustBeCurrent }: AdmitCall): Promise<Admission> {
    const rule: Rule = (producer, context) => add(producer, request, context);
    const quick = mustBeCurrent ? undefined : await this.run(key, rule, 'write', ADMIT_WAIT_MS);
    // A refusal ends the client's transaction, so it may not come from a coordinator that has been replaced.
    const isFinal = quick !== undefined && (quick.errorCode === ErrorCode.None || PASSING_ERRORS.has(quick.errorCode));
    const { errorCode, serial } = isFinal ? quick : await this.run(key, rule, 'decide', ADMIT_WAIT_MS);
    return { errorCode, serial };
  }

  private async serve(tenant: string, { transactionalId }: TransactionClaim, rule: Rule): Promise<TransactionReply> {
    return this.counted(tenant, await this.run({ tenant, transactionalId }, rule, 'decide', MARKER_WAIT_MS));
  }

  private async run(
    key: TransactionKey,
    rule: Rule,
    manner: 'write' | 'decide',
    waitMs: number,
  ): Promise<TransactionReply> {
    const partition = this.locate(key);
    if (typeof partition === 'number') return transactionRefusal(partition);
    for (;;) {
      // A request that waited through its tenant's deletion must not bring its id back.
      if (this.parts.view.tenants.isDeleting(key.tenant))
        return transactionRefusal(ErrorCode.TransactionalIdAuthorizationFailed);
      const reply = await this.runtime[manner](
        partition.index,
        (machine) => machine.apply(key, rule),
        transactionRefusal,
      );
      if (reply.waits === undefined) return reply;
      const errorCode = (await reply.marking?.wait(waitMs)) ?? ErrorCode.None;
      if (errorCode !== ErrorCode.None) return transactionRefusal(errorCode);
      if (reply.waits === 'reply') return reply;
    }
  }

  private leaderOf(partition: PartitionInfo | undefined): NodeRecord | undefined {
    return partition && this.parts.membership.leaderOf(partition);
  }
}

function addRequest(claim: ProducerIdentity, partitions: readonly PartitionInfo[], isCheck: boolean): AddRequest {
  return {
    ...identityOf(claim),
    isCheck,
    participants: partitions.map(({ topic, index }) => ({ topicId: topic.topicId, index })),
    topicRevision: partitions.reduce((latest, { topic }) => Math.max(latest, topic.revision), 0),
  };
}
