import { ErrorCode } from '../../wire/errors.js';
import type { TransactionMarker } from '../../wire/transaction-marker.js';
import type { Settings } from '../config/settings.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import type { MemberClaim } from '../coordinator/groups/messages.js';
import {
  planCommit,
  refuseAccepted,
  type TopicCommit,
  type TopicCommitReply,
} from '../coordinator/groups/offset-commit.js';
import type { OffsetRecord } from '../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import { findTopic } from '../coordinator/groups/topics.js';
import type { Clock } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { GroupService } from './groups.js';
import type { TransactionClaim, TransactionService } from './transactions.js';

export interface TransactionOffsetParts {
  readonly nodeId: number;
  readonly access: Access;
  readonly view: ClusterView;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly groups: GroupService;
  readonly transactions: TransactionService;
}

export interface TransactionalCommit {
  readonly groupId: string;
  readonly producer: TransactionClaim;
  readonly member: MemberClaim;
  readonly topics: readonly TopicCommit[];
  /** In version 2 of the protocol, the commit itself adds the group to the transaction. */
  readonly addsGroup: boolean;
}

/** A commit that is asking the transaction's coordinator, and the latest marker that has passed it meanwhile. */
interface Asking {
  markedSerial: number;
}

const asIs = (errorCode: ErrorCode): ErrorCode => errorCode;

/** Offsets inside transactions. Refusals are error codes in the replies; nothing here rejects. */
export class TransactionOffsetService {
  /** By producer id. */
  private readonly asking = new Map<number, Set<Asking>>();

  constructor(private readonly parts: TransactionOffsetParts) {}

  /** The group itself is not asked, so this works whatever state it is in. */
  async addGroup(principal: Principal, claim: TransactionClaim, groupId: string): Promise<ErrorCode> {
    const { access, groups, transactions } = this.parts;
    const { tenant } = principal;
    const partition =
      transactions.denial(principal, claim) ??
      access.denial(principal, 'Read', 'Group', groupId) ??
      groups.router.locate({ tenant, groupId });
    if (typeof partition === 'number') return transactions.counted(tenant, { errorCode: partition }).errorCode;
    return (await transactions.add(tenant, claim, [partition])).errorCode;
  }

  async commit(principal: Principal, commit: TransactionalCommit): Promise<TopicCommitReply[]> {
    const { view, syncView, settings, clock, groups, transactions } = this.parts;
    const { tenant } = principal;
    const key = { tenant, groupId: commit.groupId };
    if (commit.topics.some(({ topic }) => findTopic(view, tenant, topic) === undefined)) await syncView();
    const denial = transactions.denial(principal, commit.producer);
    const guard = denial === undefined ? groups.router.commitGuard(principal, commit.groupId) : () => denial;
    const { records, topics } = planCommit(key, commit.topics, guard, view, settings, clock.wallMs());
    const offsets = records.filter((record) => record.kind === 'offset');
    if (offsets.length > 0) refuseAccepted(topics, await this.store(key, commit, offsets));
    for (const { partitions } of topics) for (const partition of partitions) transactions.counted(tenant, partition);
    return topics;
  }

  /** For a partition of the offsets topic. */
  writeMarker({ index }: PartitionInfo, marker: TransactionMarker): Promise<ErrorCode> {
    const { groups, clock } = this.parts;
    for (const asking of this.asking.get(marker.producerId) ?? []) {
      asking.markedSerial = Math.max(asking.markedSerial, marker.serial);
    }
    return groups.router.runtime.decide(index, (machine) => machine.endTransaction(marker, clock.wallMs()), asIs);
  }

  /**
   * Offsets stored after their marker would stay pending for ever. The transaction was open at some time after this
   * began, so its marker comes later still, and it comes through this node for as long as the epoch lasts.
   */
  private async store(
    key: GroupKey,
    commit: TransactionalCommit,
    offsets: readonly OffsetRecord[],
  ): Promise<ErrorCode> {
    const { nodeId, groups, transactions } = this.parts;
    const { producer, member, addsGroup: adds } = commit;
    const { producerId } = producer;
    const partition = groups.router.locate(key);
    if (typeof partition === 'number') return partition;
    const { epoch, leader } = partition.assignment;
    if (leader?.nodeId !== nodeId) return ErrorCode.NotCoordinator;
    const asking: Asking = { markedSerial: -1 };
    const others = this.asking.get(producerId) ?? new Set();
    this.asking.set(producerId, others.add(asking));
    try {
      const { errorCode, serial } = await transactions.admit(key.tenant, producer, [partition], {
        adds,
        mustBeCurrent: true,
      });
      // The client is to try again here, not to look for another group coordinator.
      if (errorCode === ErrorCode.CoordinatorNotAvailable) return ErrorCode.CoordinatorLoadInProgress;
      if (errorCode !== ErrorCode.None) return errorCode;
      return await groups.router.runtime.decide<ErrorCode>(
        partition.index,
        (machine) => {
          if (partition.assignment.epoch !== epoch) return { records: [], reply: ErrorCode.NotCoordinator };
          if (asking.markedSerial >= serial) return { records: [], reply: ErrorCode.InvalidTxnState };
          return machine.commitInTransaction(key, member, { producerId, serial }, offsets);
        },
        asIs,
      );
    } finally {
      others.delete(asking);
      if (others.size === 0) this.asking.delete(producerId);
    }
  }
}
