// An HTTP member's standing in its group, on the group's coordinator.
import { ErrorCode } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import { ConsumerGroup } from '../../coordinator/groups/consumer/group.js';
import { HTTP_CLIENT_ID, isHttpMember } from '../../coordinator/groups/consumer/http-members.js';
import { JOIN_EPOCH, LEAVE_EPOCH } from '../../coordinator/groups/consumer/records.js';
import type { Consumer } from '../../coordinator/groups/consumer/roster.js';
import type { GroupMachine } from '../../coordinator/groups/machine.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Principal } from '../../tenancy/principal.js';
import type { GroupService } from '../groups.js';

export interface Claim {
  readonly memberId: string;
  /** JOIN_EPOCH joins. */
  readonly generation: number;
}

export interface Seat {
  readonly machine: GroupMachine;
  readonly group: ConsumerGroup;
  readonly member: Consumer;
}

export interface Wishes {
  readonly topics?: readonly string[] | undefined;
  readonly sessionTimeoutMs?: number | undefined;
}

const JOIN_AGAIN = 'Drop the messages in hand, and fetch without a generation to join again.';

export class Members {
  constructor(private readonly groups: GroupService) {}

  /** Resolves once `find` can answer, or to why it cannot. */
  loaded(key: GroupKey): ErrorCode | Promise<ErrorCode> {
    if (this.machineOf(key) !== undefined) return ErrorCode.None;
    return this.groups.router.write<ErrorCode>(
      key,
      () => ({ records: [], reply: ErrorCode.None }),
      (errorCode) => errorCode,
    );
  }

  /** Undefined if the group has no such member. */
  find(key: GroupKey, memberId: string): Seat | Refusal | ErrorCode | undefined {
    const machine = this.machineOf(key);
    if (machine === undefined) return ErrorCode.NotCoordinator;
    const group = machine.find(key);
    const member = group instanceof ConsumerGroup ? group.members.get(memberId) : undefined;
    if (member === undefined) return undefined;
    if (isHttpMember(member.profile)) return { machine, group: group as ConsumerGroup, member };
    return new Refusal(ErrorCode.UnknownMemberId, 'This member id is that of a Kafka consumer.');
  }

  /** Stricter than Kafka's own rules, which forgive the generation before the present one. */
  check(key: GroupKey, { memberId, generation }: Claim): Seat | Refusal | ErrorCode {
    const seat = this.find(key, memberId);
    if (seat === undefined)
      return new Refusal(ErrorCode.UnknownMemberId, `The group has no such member, or it has expired. ${JOIN_AGAIN}`);
    if (!isSeat(seat) || seat.member.holding.epoch === generation) return seat;
    return new Refusal(ErrorCode.StaleMemberEpoch, `Generation ${generation} is stale. ${JOIN_AGAIN}`);
  }

  /** A member that asks for more has finished with all that it had, so it can always say that it reads nothing. */
  async beat(principal: Principal, key: GroupKey, claim: Claim, wishes: Wishes): Promise<Seat | Refusal | ErrorCode> {
    const known = claim.generation === JOIN_EPOCH ? undefined : this.check(key, claim);
    if (known !== undefined && !isSeat(known)) return known;
    const { errorCode, errorMessage, memberEpoch } = await this.send(principal, key, claim, wishes);
    if (errorCode === ErrorCode.None) return this.check(key, { ...claim, generation: memberEpoch! });
    // Kafka has no better code for a quota, nor for a classic group that cannot take such a member.
    const reported =
      errorCode === ErrorCode.PolicyViolation
        ? ErrorCode.ThrottlingQuotaExceeded
        : errorCode === ErrorCode.GroupIdNotFound
          ? ErrorCode.InconsistentGroupProtocol
          : errorCode;
    return errorMessage === undefined ? errorCode : new Refusal(reported, errorMessage);
  }

  async leave(principal: Principal, key: GroupKey, memberId: string): Promise<ErrorCode> {
    return (await this.send(principal, key, { memberId, generation: LEAVE_EPOCH }, {})).errorCode;
  }

  private send(principal: Principal, key: GroupKey, { memberId, generation }: Claim, wishes: Wishes) {
    return this.groups.consumerHeartbeat(principal, key.groupId, {
      memberId,
      memberEpoch: generation,
      instanceId: null,
      rackId: null,
      rebalanceTimeoutMs: wishes.sessionTimeoutMs ?? -1,
      subscribedTopicNames: wishes.topics ?? null,
      subscribedTopicRegex: null,
      serverAssignor: null,
      topicPartitions: [],
      clientId: HTTP_CLIENT_ID,
      clientHost: principal.host ?? '',
      choosesMemberId: true,
    });
  }

  private machineOf(key: GroupKey): GroupMachine | undefined {
    const { router } = this.groups;
    const partition = router.locate(key);
    return typeof partition === 'number' ? undefined : router.runtime.peek(partition.index)?.groups;
  }
}

export function isSeat(outcome: Seat | Refusal | ErrorCode): outcome is Seat {
  return typeof outcome !== 'number' && !(outcome instanceof Refusal);
}
