import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import { UNFINISHED } from '../coordinator/groups/deletion.js';
import { planCommit } from '../coordinator/groups/offset-commit.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import type { ResetReply } from '../coordinator/groups/reset.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { type AskingParts, askLeaders } from './ask-leaders.js';
import type { Audit } from './audit.js';
import type { GroupRouter } from './group-router.js';
import type { LogBounds, LogBoundsFinder } from './log-bounds.js';
import { UNKNOWN_NAME } from './topic-requests.js';

const TIMEOUT_MS = 10_000;

const PASSING: ReadonlySet<ErrorCode> = new Set([
  ErrorCode.NotCoordinator,
  ErrorCode.CoordinatorLoadInProgress,
  ErrorCode.CoordinatorNotAvailable,
]);

const UNCONFIRMED = new Refusal(
  ErrorCode.CoordinatorNotAvailable,
  "The group's coordinator did not confirm the reset. It may have taken effect, and is safe to repeat.",
);

export interface GroupResetParts extends AskingParts {
  readonly view: ClusterView;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly access: Access;
  readonly audit: Audit;
  readonly router: GroupRouter;
  readonly calls: PeerCalls;
  readonly bounds: LogBoundsFinder;
}

export type ResetTarget = { readonly offset: number | 'earliest' | 'latest' } | { readonly timestampMs: number };

export interface ResetRequest {
  readonly topic: string;
  /** All of them if undefined. */
  readonly partitions: readonly number[] | undefined;
  readonly target: ResetTarget;
  readonly dryRun: boolean;
}

export interface ResetOutcome {
  readonly dryRun: boolean;
  readonly fencedMembers: number;
  readonly offsets: readonly {
    readonly topic: string;
    readonly partition: number;
    readonly offset: number;
    readonly previousOffset: number | null;
    readonly endOffset: number;
  }[];
}

interface Order {
  readonly key: GroupKey;
  readonly topicId: string;
  readonly offsets: readonly (readonly [partition: number, offset: number])[];
  readonly dryRun: boolean;
}

/** Moves a group's position in one topic, from any node. Every partition moves, or none. */
export class GroupResets {
  private readonly askCoordinator: Procedure<Order, ResetReply | ErrorCode>;

  constructor(private readonly parts: GroupResetParts) {
    this.askCoordinator = parts.calls.define('resetOffsets', (order: Order) => this.carryOut(order));
  }

  async reset(principal: Principal, groupId: string, request: ResetRequest): Promise<ResetOutcome | Refusal> {
    const outcome = await this.attempt(principal, groupId, request);
    if (outcome instanceof Refusal) return this.parts.router.counted(principal.tenant, outcome);
    const { topic, partitions, target, dryRun } = request;
    if (!dryRun) this.parts.audit.record(principal, 'offsets reset', { group: groupId, topic, partitions, ...target });
    return outcome;
  }

  private async attempt(principal: Principal, groupId: string, request: ResetRequest): Promise<ResetOutcome | Refusal> {
    const { view, syncView, access, router, bounds } = this.parts;
    const { topic: name, target, dryRun } = request;
    const key = { tenant: principal.tenant, groupId };
    const denial = access.check(principal, 'Read', 'Group', groupId) ?? access.check(principal, 'Read', 'Topic', name);
    if (denial !== undefined) return denial;
    const home = router.locate(key);
    if (typeof home === 'number') return refusalOf(home);
    await syncView();
    const topic = view.topic(key.tenant, name);
    if (topic === undefined) return UNKNOWN_NAME;
    const indexes = [...new Set(request.partitions ?? topic.partitions.keys())].sort((a, b) => a - b);
    const unknown = indexes.find((index) => topic.partitions[index] === undefined);
    if (unknown !== undefined) return new Refusal(UNKNOWN_NAME.errorCode, `The topic has no partition ${unknown}.`);

    const partitions = indexes.map((index): PartitionInfo => topic.partitions[index]!);
    const found = await bounds.find(
      topic,
      partitions,
      TIMEOUT_MS,
      'timestampMs' in target ? target.timestampMs : undefined,
    );
    const offsets: [number, number][] = [];
    for (const index of indexes) {
      const offset = offsetFor(target, index, found.get(index));
      if (offset instanceof Refusal) return offset;
      offsets.push([index, offset]);
    }

    const answers = await askLeaders(this.parts, [home], TIMEOUT_MS, async (nodeId) => {
      const answer = await this.askCoordinator(nodeId, { key, topicId: topic.topicId, offsets, dryRun }, TIMEOUT_MS);
      return [answer === undefined || (typeof answer === 'number' && PASSING.has(answer)) ? null : answer];
    });
    const reply = answers.get(home.index) ?? UNCONFIRMED.errorCode;
    if (typeof reply === 'number') return refusalOf(reply);
    return {
      dryRun,
      fencedMembers: reply.fencedMembers,
      offsets: offsets.map(([partition, offset], at) => ({
        topic: name,
        partition,
        offset,
        previousOffset: reply.previousOffsets[at] ?? null,
        endOffset: found.get(partition)!.endOffset,
      })),
    };
  }

  private async carryOut({ key, topicId, offsets, dryRun }: Order): Promise<ResetReply | ErrorCode> {
    const { view, syncView, settings, clock, router } = this.parts;
    await syncView();
    const partitions = offsets.map(([partitionIndex, committedOffset]) => ({
      partitionIndex,
      committedOffset,
      committedLeaderEpoch: -1,
      committedMetadata: null,
    }));
    const plan = planCommit(key, [{ topic: { topicId }, partitions }], () => undefined, view, settings, clock.wallMs());
    const refused = plan.topics[0]!.partitions.find(({ errorCode }) => errorCode !== ErrorCode.None);
    if (refused !== undefined) return refused.errorCode;
    const records = plan.records.filter((record) => record.kind === 'offset');
    const asIs = (errorCode: ErrorCode): ErrorCode => errorCode;
    if (dryRun) return router.read(key, (machine) => machine.rehearseReset(key, records), asIs);
    let first: ResetReply | undefined;
    for (;;) {
      const reply = await router.write<ResetReply | ErrorCode | typeof UNFINISHED>(
        key,
        (machine, whole) => {
          const rehearsed = machine.rehearseReset(key, records);
          if (typeof rehearsed === 'number') return { records: [], reply: rehearsed };
          return whole.resetOffsets(key, records, (first ??= rehearsed));
        },
        asIs,
      );
      if (reply !== UNFINISHED) return reply;
    }
  }
}

function offsetFor(target: ResetTarget, index: number, bounds: LogBounds | undefined): number | Refusal {
  if (bounds === undefined)
    return new Refusal(ErrorCode.LeaderNotAvailable, `Partition ${index} has no leader. Nothing was reset.`);
  const { startOffset, endOffset } = bounds;
  const outOfRange = (problem: string, instead: string): Refusal =>
    new Refusal(ErrorCode.OffsetOutOfRange, `${problem}. Nothing was reset. The nearest position is "${instead}".`);
  if ('timestampMs' in target) {
    const time = new Date(target.timestampMs).toISOString();
    const problem = `${time} is beyond retention: partition ${index} has deleted its records below offset ${startOffset}`;
    return bounds.offsetAtTime ?? outOfRange(problem, 'earliest');
  }
  const { offset } = target;
  if (offset === 'earliest') return startOffset;
  // The end itself would skip what open transactions go on to commit.
  if (offset === 'latest') return Math.max(startOffset, bounds.stableOffset);
  if (offset < startOffset)
    return outOfRange(`Offset ${offset} is beyond retention: partition ${index} starts at ${startOffset}`, 'earliest');
  return offset <= endOffset
    ? offset
    : outOfRange(`Offset ${offset} is past the end of partition ${index}, ${endOffset}`, 'latest');
}

function refusalOf(errorCode: ErrorCode): Refusal {
  const message = {
    [ErrorCode.NonEmptyGroup]: 'The group has Kafka consumers, which would commit over the reset. Stop them first.',
    [ErrorCode.InvalidGroupId]: 'The group id is too long.',
    [ErrorCode.PolicyViolation]: 'The group does not exist, and the tenant has as many groups as it may.',
    [ErrorCode.InvalidCommitOffsetSize]: 'That is too many partitions for one reset. Name fewer at a time.',
    [ErrorCode.UnknownTopicId]: 'The topic has been deleted.',
  }[errorCode as number];
  return message === undefined ? UNCONFIRMED : new Refusal(errorCode, message);
}
