// Consumer groups for callers that are no Kafka clients. Any node takes a call, and the group's coordinator carries it out.
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import { includes } from '../coordinator/groups/consumer/partitions.js';
import { JOIN_EPOCH } from '../coordinator/groups/consumer/records.js';
import { planCommit } from '../coordinator/groups/offset-commit.js';
import type { OffsetRecord } from '../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import { randomUuid } from '../platform/random.js';
import type { BulkProcedure } from '../replication/bulk-calls.js';
import type { Principal } from '../tenancy/principal.js';
import { invalidRequest } from './config-requests.js';
import { Fetcher, type FetcherParts, type GroupFetch, type GroupFetchReply } from './deliveries/fetcher.js';
import { type Claim, isSeat, Members } from './deliveries/members.js';
import type { GroupService } from './groups.js';
import { findPermitted, type PermittedTopicParts } from './permitted-topic.js';
import {
  type Answer,
  answerOf,
  atCoordinator,
  type ForwardingParts,
  type GroupCall,
  onCoordinator,
  type Outcome,
} from './retries/forwarding.js';
import type { WithMessages } from './topic-reads.js';

/** Beyond the wait that was asked for. */
const ANSWER_TIMEOUT_MS = 15_000;

export interface GroupCommit extends Claim {
  readonly offsets: readonly { readonly topic: string; readonly partition: number; readonly offset: number }[];
}

export interface Fetched extends WithMessages<GroupFetchReply> {
  /** Must be told whether the reply went out, unless the member says so itself with receipts. */
  readonly onSent?: (wasSent: boolean) => void;
}

export interface DeliveryParts extends FetcherParts, ForwardingParts, PermittedTopicParts {
  readonly groups: GroupService;
  readonly fail: (error: unknown) => void;
}

type Addressed<Request> = readonly [principal: Principal, key: GroupKey, request: Request];

export class DeliveryService {
  readonly commit: GroupCall<GroupCommit, object>;
  /** Leaving twice is no error. */
  readonly leave: GroupCall<{ readonly memberId: string }, object>;
  private readonly members: Members;
  private readonly fetcher: Fetcher;
  private readonly fetchThere: BulkProcedure<Addressed<GroupFetch>, Answer<GroupFetchReply>>;
  private readonly settleThere: BulkProcedure<Addressed<{ memberId: string; receipt: string; wasSent: boolean }>, void>;

  constructor(private readonly parts: DeliveryParts) {
    const members = (this.members = new Members(parts.groups));
    const fetcher = (this.fetcher = new Fetcher(parts, members));
    this.fetchThere = parts.bulk.define('deliveries.fetch', async ({ value }, signal) => {
      const outcome = await fetcher.fetch(...value, signal);
      if (typeof outcome === 'number' || outcome instanceof Refusal)
        return { value: answerOf<GroupFetchReply>(outcome) };
      return { value: { reply: outcome.rest }, chunks: outcome.messages };
    });
    this.settleThere = parts.bulk.define(
      'deliveries.settle',
      async ({ value: [principal, key, { memberId, receipt, wasSent }] }) => ({
        value: await fetcher.settle(principal, key, memberId, receipt, wasSent),
      }),
    );
    this.commit = onCoordinator(parts, 'deliveries.commit', 'Read', (...call) => this.commitHere(...call));
    this.leave = onCoordinator(parts, 'deliveries.leave', 'Read', async (principal, key, { memberId }) => {
      const seat = (await members.loaded(key)) || members.find(key, memberId);
      if (seat !== undefined && !isSeat(seat)) return seat;
      return (seat && (await members.leave(principal, key, memberId))) || {};
    });
  }

  close(): void {
    this.fetcher.close();
  }

  /** Without a generation it joins, under the given id or a new one. */
  async fetch(
    principal: Principal,
    groupId: string,
    given: Omit<GroupFetch, keyof Claim> & Partial<Claim>,
    signal: AbortSignal,
  ): Promise<Fetched | Refusal> {
    const { access, random, clock } = this.parts;
    const refusal = access.check(principal, 'Read', 'Group', groupId) ?? (await this.checkFetch(principal, given));
    if (refusal !== undefined) return this.parts.router.counted(principal.tenant, refusal);
    const { memberId = `http-${randomUuid(random)}`, generation = JOIN_EPOCH } = given;
    const deadlineMs = clock.monotonicMs() + given.waitMs;
    return atCoordinator<Fetched>(this.parts, principal, groupId, 'Read', async (nodeId, key) => {
      const waitMs = Math.max(0, deadlineMs - clock.monotonicMs());
      const value = [principal, key, { ...given, memberId, generation, waitMs }] as const;
      const answer = await this.fetchThere(nodeId, { value }, waitMs + ANSWER_TIMEOUT_MS, signal);
      if (answer === undefined) return undefined;
      if (!('reply' in answer.value)) return answer.value;
      const { reply: rest } = answer.value;
      const onSent = (wasSent: boolean): void =>
        void this.settleThere(
          nodeId,
          { value: [principal, key, { memberId, receipt: rest.receipt, wasSent }] },
          ANSWER_TIMEOUT_MS,
        ).catch(this.parts.fail);
      return {
        reply: {
          rest,
          messages: answer.chunks!,
          onSent: given.receipt && generation !== JOIN_EPOCH ? undefined : onSent,
        },
      };
    });
  }

  private async checkFetch(
    principal: Principal,
    { memberId, generation, topics, sessionTimeoutMs = 0 }: Partial<GroupFetch>,
  ): Promise<Refusal | undefined> {
    const longestMs = this.parts.settings['group.max.session.timeout.ms'];
    if (generation && memberId === undefined) return invalidRequest('A generation needs its memberId.');
    if (!generation && topics === undefined)
      return invalidRequest('A fetch without a generation joins the group, and must name its topics.');
    if (sessionTimeoutMs > longestMs)
      return invalidRequest(`sessionTimeoutMs can be at most group.max.session.timeout.ms, which is ${longestMs}.`);
    for (const name of topics ?? []) {
      const topic = await findPermitted(this.parts, principal, 'Read', name);
      if (topic instanceof Refusal) return topic;
    }
    return undefined;
  }

  /** All of the offsets or none. It counts as a sign of life, even with none. */
  private async commitHere(principal: Principal, key: GroupKey, request: GroupCommit): Promise<Outcome<object>> {
    const { view, settings, clock, router, retries } = this.parts;
    const seat = (await this.members.loaded(key)) || this.members.check(key, request);
    if (!isSeat(seat)) return seat;
    seat.group.renewSession(seat.member);
    const commits = request.offsets.map(({ topic: name, partition: partitionIndex, offset: committedOffset }) => ({
      topic: { name },
      partitions: [{ partitionIndex, committedOffset, committedLeaderEpoch: -1, committedMetadata: null }],
    }));
    const plan = planCommit(key, commits, router.commitGuard(principal, key.groupId), view, settings, clock.wallMs());
    const refusedAt = plan.topics.findIndex(({ partitions }) => partitions[0]!.errorCode !== ErrorCode.None);
    if (refusedAt >= 0) {
      const { errorCode } = plan.topics[refusedAt]!.partitions[0]!;
      return this.parts.access.check(principal, 'Read', 'Topic', request.offsets[refusedAt]!.topic) ?? errorCode;
    }
    const offsets = plan.records as OffsetRecord[];
    if (offsets.some(({ topicId, partitionIndex }) => !includes(seat.member.holding.assigned, topicId, partitionIndex)))
      return ErrorCode.FencedMemberEpoch;
    const claim = {
      memberId: request.memberId,
      generationId: request.generation,
      groupInstanceId: null,
      predatesMemberEpochs: false,
    };
    return (await retries.commit(key, claim, offsets)) || {};
  }
}
