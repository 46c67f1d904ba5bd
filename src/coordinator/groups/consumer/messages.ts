// ConsumerGroupHeartbeat, free of wire versions, and what can be said against it without looking at its group.
import { ErrorCode } from '../../../../wire/errors.js';
import type { Subject } from '../../../tenancy/acl-table.js';
import { fitsIdLimit, fitsSubscriptionLimit, ID_BYTES_MAX, MEMBER_METADATA_BYTES_MAX } from '../limits.js';
import { ASSIGNORS, isAssignorName } from './assignors/index.js';
import type { TopicPartitions } from './partitions.js';
import { AWAY_EPOCH, JOIN_EPOCH } from './records.js';

/** Null, or -1 for the timeout, stands for "as before". */
export interface ConsumerHeartbeat {
  readonly memberId: string;
  readonly memberEpoch: number;
  readonly instanceId: string | null;
  readonly rackId: string | null;
  readonly rebalanceTimeoutMs: number;
  readonly subscribedTopicNames: readonly string[] | null;
  readonly subscribedTopicRegex: string | null;
  readonly serverAssignor: string | null;
  readonly topicPartitions: readonly TopicPartitions[] | null;
  readonly clientId: string;
  readonly clientHost: string;
  /** The sender, or null if no topic is hidden from it. */
  readonly viewer: Subject | null;
  /** Older clients leave it to the coordinator. */
  readonly choosesMemberId: boolean;
}

export interface ConsumerHeartbeatReply {
  readonly errorCode: ErrorCode;
  readonly errorMessage?: string;
  readonly memberId?: string;
  readonly memberEpoch?: number;
  readonly heartbeatIntervalMs?: number;
  /** Left out while the member knows it. */
  readonly assignment?: { readonly topicPartitions: TopicPartitions[] };
}

export function refusal(errorCode: ErrorCode, errorMessage: string): ConsumerHeartbeatReply {
  return { errorCode, errorMessage };
}

export function checkHeartbeat(groupId: string, request: ConsumerHeartbeat): ConsumerHeartbeatReply | undefined {
  const fault = faultOf(groupId, request);
  if (fault !== undefined) return refusal(ErrorCode.InvalidRequest, fault);
  const { serverAssignor } = request;
  if (serverAssignor === null || isAssignorName(serverAssignor)) return undefined;
  const names = Object.keys(ASSIGNORS).join(', ');
  const asked = serverAssignor.slice(0, ID_BYTES_MAX);
  return refusal(ErrorCode.UnsupportedAssignor, `There is no assignor ${asked}. The assignors are: ${names}.`);
}

function faultOf(groupId: string, request: ConsumerHeartbeat): string | undefined {
  const { memberId, memberEpoch, instanceId, rackId, subscribedTopicNames } = request;
  const needsMemberId = request.choosesMemberId || memberEpoch !== JOIN_EPOCH;
  const ids = {
    group: groupId,
    member: needsMemberId || memberId ? memberId : null,
    instance: instanceId,
    rack: rackId,
  };
  for (const [kind, id] of Object.entries(ids)) {
    if (id?.trim() === '') return `The ${kind} id is empty.`;
    if (!fitsIdLimit(id ?? '')) return `The ${kind} id is longer than ${ID_BYTES_MAX} bytes.`;
  }
  if (!fitsSubscriptionLimit(subscribedTopicNames ?? [])) {
    return `The subscribed topics' names take more than ${MEMBER_METADATA_BYTES_MAX} bytes.`;
  }
  if (memberEpoch < AWAY_EPOCH) return `The member epoch is ${memberEpoch}, and the least is ${AWAY_EPOCH}.`;
  if (memberEpoch === AWAY_EPOCH && instanceId === null)
    return 'Only a member with an instance id can leave for a while.';
  if (memberEpoch !== JOIN_EPOCH) return undefined;
  if (request.rebalanceTimeoutMs < 0) return 'A joining member must give its rebalance timeout.';
  if (request.topicPartitions?.length !== 0) return 'A joining member must give an empty list of owned partitions.';
  const hasSubscription = subscribedTopicNames !== null || request.subscribedTopicRegex !== null;
  return hasSubscription ? undefined : 'A joining member must give topic names or a pattern.';
}
