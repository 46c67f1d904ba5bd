import { ErrorCode, errorName } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { type Clock, sleep } from '../../platform/clock.js';
import type { BulkCalls } from '../../replication/bulk-calls.js';
import type { Operation } from '../../tenancy/acl.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Access } from '../access.js';
import type { GroupRouter } from '../group-router.js';

/** Covers an election and a load. */
const PATIENCE_MS = 5000;
const TRY_AGAIN_MS = 100;
const ANSWER_TIMEOUT_MS = 45_000;

const MESSAGES: Partial<Record<ErrorCode, string>> = {
  [ErrorCode.UnknownMemberId]: 'The group has no such member. Join it again.',
  [ErrorCode.IllegalGeneration]: 'The generation is stale.',
  [ErrorCode.StaleMemberEpoch]: 'The generation is stale.',
  [ErrorCode.FencedMemberEpoch]: 'The member does not own the partition.',
  [ErrorCode.UnknownTopicOrPartition]: 'There is no such topic or partition.',
  [ErrorCode.OffsetOutOfRange]: 'The partition has no committed record at this offset yet.',
  [ErrorCode.InvalidGroupId]: 'The group id is too long.',
  [ErrorCode.GroupIdNotFound]: 'There is no such group.',
};

const ELSEWHERE: ReadonlySet<ErrorCode> = new Set([
  ErrorCode.NotCoordinator,
  ErrorCode.CoordinatorNotAvailable,
  ErrorCode.CoordinatorLoadInProgress,
]);

export interface ForwardingParts {
  readonly router: GroupRouter;
  readonly access: Access;
  readonly bulk: BulkCalls;
  readonly clock: Clock;
  readonly isStopped: () => boolean;
}

export type Outcome<Reply> = Reply | Refusal | ErrorCode;

export type GroupCall<Request, Reply> = (
  principal: Principal,
  groupId: string,
  request: Request,
) => Promise<Reply | Refusal>;

export type Answer<Reply> = { readonly reply: Reply } | { readonly errorCode: ErrorCode; readonly message: string };

/** Defines an operation that runs on its group's coordinator, whichever node is asked, and that needs `right` on the group. */
export function onCoordinator<Request, Reply extends object>(
  parts: ForwardingParts,
  name: string,
  right: Operation,
  handle: (principal: Principal, key: GroupKey, request: Request) => Promise<Outcome<Reply>>,
): GroupCall<Request, Reply> {
  const ask = parts.bulk.define<[Principal, GroupKey, Request], Answer<Reply>>(name, async ({ value }) => ({
    value: answerOf<Reply>(await handle(...value)),
  }));
  return (principal, groupId, request) =>
    atCoordinator(
      parts,
      principal,
      groupId,
      right,
      async (nodeId, key) => (await ask(nodeId, { value: [principal, key, request] }, ANSWER_TIMEOUT_MS))?.value,
    );
}

/** Asks the group's coordinator, and for a while its successors. `ask` gives undefined if no answer came. */
export async function atCoordinator<Reply extends object>(
  { router, access, clock, isStopped }: ForwardingParts,
  principal: Principal,
  groupId: string,
  right: Operation,
  ask: (nodeId: number, key: GroupKey) => Promise<Answer<Reply> | undefined>,
): Promise<Reply | Refusal> {
  const key = { tenant: principal.tenant, groupId };
  const denial = access.check(principal, right, 'Group', groupId);
  if (denial !== undefined) return router.counted(key.tenant, denial);
  // It runs from the first failure, which a long poll may meet late.
  for (let deadlineMs: number | undefined; ; await sleep(clock, TRY_AGAIN_MS)) {
    const partition = router.locate(key);
    const nodeId = typeof partition === 'number' ? undefined : router.leaderOf(partition)?.nodeId;
    const answer =
      (nodeId === undefined ? undefined : await ask(nodeId, key)) ??
      answerOf<Reply>(typeof partition === 'number' ? partition : ErrorCode.CoordinatorNotAvailable);
    if ('reply' in answer) return answer.reply;
    deadlineMs ??= clock.monotonicMs() + PATIENCE_MS;
    if (!ELSEWHERE.has(answer.errorCode) || clock.monotonicMs() > deadlineMs || isStopped())
      return router.counted(key.tenant, new Refusal(answer.errorCode, answer.message));
  }
}

export function answerOf<Reply extends object>(outcome: Outcome<Reply>): Answer<Reply> {
  if (outcome instanceof Refusal) return { errorCode: outcome.errorCode, message: outcome.message };
  if (typeof outcome !== 'number') return { reply: outcome };
  const message =
    MESSAGES[outcome] ?? `The group's coordinator or the partition is away (${errorName(outcome)}). Try again.`;
  return { errorCode: outcome, message };
}
