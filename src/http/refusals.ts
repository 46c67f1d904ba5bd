// The one place where a service's refusal becomes an HTTP status.
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { problem, type Reply } from './reply.js';
import { EncodedJson } from './route.js';

const ERRORS_BY_STATUS: Readonly<Record<number, readonly (keyof typeof ErrorCode)[]>> = {
  403: [
    'ClusterAuthorizationFailed',
    'TopicAuthorizationFailed',
    'GroupAuthorizationFailed',
    'TransactionalIdAuthorizationFailed',
  ],
  404: ['ResourceNotFound', 'UnknownTopicOrPartition', 'UnknownTopicId', 'GroupIdNotFound'],
  409: [
    'DuplicateResource',
    'PolicyViolation',
    'TopicAlreadyExists',
    'TopicDeletionDisabled',
    'ReassignmentInProgress',
    'OffsetOutOfRange',
    'NonEmptyGroup',
    'GroupSubscribedToTopic',
    'GroupMaxSizeReached',
    'InconsistentGroupProtocol',
    'RebalanceInProgress',
    'UnknownMemberId',
    'IllegalGeneration',
    'FencedMemberEpoch',
    'StaleMemberEpoch',
    'OutOfOrderSequenceNumber',
    'DuplicateSequenceNumber',
    'InvalidProducerEpoch',
    'UnknownProducerId',
  ],
  413: ['MessageTooLarge', 'RecordListTooLarge'],
  429: ['ThrottlingQuotaExceeded'],
  500: ['UnknownServerError'],
  503: [
    'RequestTimedOut',
    'NetworkException',
    'LeaderNotAvailable',
    'NotLeaderOrFollower',
    'BrokerNotAvailable',
    'NotEnoughReplicas',
    'NotEnoughReplicasAfterAppend',
    'KafkaStorageError',
    'OffsetNotAvailable',
    'UnstableOffsetCommit',
    'CoordinatorLoadInProgress',
    'CoordinatorNotAvailable',
    'NotCoordinator',
  ],
};

const STATUS_BY_ERROR = new Map<ErrorCode, number>(
  Object.entries(ERRORS_BY_STATUS).flatMap(([status, names]) =>
    names.map((name) => [ErrorCode[name], Number(status)] as const),
  ),
);

/** A refusal with more to say than its message. */
export class DetailedRefusal extends Refusal {
  constructor(
    { errorCode, message }: Refusal,
    /** Further members of the problem. If they are encoded, it is without the braces. */
    readonly members: object,
  ) {
    super(errorCode, message);
  }
}

/** A code that is not listed is the request's fault: 400. */
export function statusOf(errorCode: ErrorCode): number {
  return STATUS_BY_ERROR.get(errorCode) ?? 400;
}

/** `namesCode` is for the routes that programs call, which act on the cause and not only on the status. */
export function problemOf(refusal: Refusal, namesCode: boolean): Reply {
  const code = namesCode ? { code: errorName(refusal.errorCode) } : {};
  const members = refusal instanceof DetailedRefusal ? refusal.members : {};
  const { errorCode, message } = refusal;
  if (!(members instanceof EncodedJson)) return problem(statusOf(errorCode), message, {}, { ...code, ...members });
  const reply = problem(statusOf(errorCode), message, {}, code);
  const opening = Buffer.from(String(reply.body).replace(/}\n$/, ','));
  return { ...reply, body: [opening, ...members.chunks, Buffer.from('}\n')] };
}
