import { ErrorCode } from '../../wire/errors.js';
import type { TransactionMarker } from '../../wire/transaction-marker.js';
import type { Membership } from '../control/membership.js';
import type { ClusterView, PartitionInfo, TopicInfo } from '../control/view.js';
import { listParticipants, type Participant, type Transaction } from '../coordinator/transactions/records.js';
import { type Clock, sleep } from '../platform/clock.js';
import { addToList } from '../platform/lists.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';

const CALL_TIMEOUT_MS = 2000;
const RETRY_MS = { first: 5, max: 200 };

export interface MarkerCourierParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly calls: PeerCalls;
  readonly clock: Clock;
  /** Resolves to no error once the marker has committed in a partition that this node leads. */
  readonly writeMarker: (partition: PartitionInfo, marker: TransactionMarker) => Promise<ErrorCode>;
}

interface MarkerCall {
  readonly tenant: string;
  readonly marker: TransactionMarker;
  readonly participants: readonly Participant[];
}

export function participantTopic(view: ClusterView, tenant: string, topicId: string): TopicInfo | undefined {
  return view.topicById(tenant, topicId) ?? view.topicById(SYSTEM_TENANT, topicId);
}

/** Carries a coordinator's markers to the leaders of a transaction's partitions, and writes those that come here. */
export class MarkerCourier {
  private readonly mark: Procedure<MarkerCall, boolean[]>;

  constructor(private readonly parts: MarkerCourierParts) {
    this.mark = parts.calls.define('mark', ({ tenant, marker, participants }: MarkerCall) =>
      Promise.all(
        participants.map(async (participant) => {
          const partition = this.find(tenant, participant);
          return partition !== undefined && (await parts.writeMarker(partition, marker)) === ErrorCode.None;
        }),
      ),
    );
  }

  /** Keeps trying, through any change of leader, until every partition that still exists has the marker. */
  async deliver(
    tenant: string,
    transaction: Transaction,
    marker: TransactionMarker,
    isWanted: () => boolean,
  ): Promise<boolean> {
    const { view, membership, clock } = this.parts;
    const unmarked = new Set(listParticipants(transaction.participants));
    for (let delayMs = RETRY_MS.first; isWanted(); delayMs = Math.min(2 * delayMs, RETRY_MS.max)) {
      const byLeader = new Map<number, Participant[]>();
      for (const participant of unmarked) {
        const partition = this.find(tenant, participant);
        // An absence proves a deletion only in a view that has reached the topic's time.
        if (partition === undefined && view.revision >= transaction.topicRevision) unmarked.delete(participant);
        const nodeId = partition && membership.leaderOf(partition)?.nodeId;
        if (nodeId === undefined) continue;
        addToList(byLeader, nodeId, participant);
      }
      await Promise.all(
        Array.from(byLeader, async ([nodeId, participants]) => {
          const results = await this.mark(nodeId, { tenant, marker, participants }, CALL_TIMEOUT_MS);
          for (const [at, participant] of participants.entries()) if (results?.[at]) unmarked.delete(participant);
        }),
      );
      if (unmarked.size === 0) return true;
      await sleep(clock, delayMs);
    }
    return false;
  }

  private find(tenant: string, { topicId, index }: Participant): PartitionInfo | undefined {
    return participantTopic(this.parts.view, tenant, topicId)?.partitions[index];
  }
}
