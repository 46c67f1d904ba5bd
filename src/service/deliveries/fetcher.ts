// A member's fetch, on its group's coordinator.
import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import { Refusal } from '../../control/refusal.js';
import { JOIN_EPOCH } from '../../coordinator/groups/consumer/records.js';
import type { Consumer } from '../../coordinator/groups/consumer/roster.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { sleep } from '../../platform/clock.js';
import { type Random, randomUuid } from '../../platform/random.js';
import type { CounterFamily, Metrics } from '../../telemetry/metrics.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Access } from '../access.js';
import type { Links } from '../payloads/links.js';
import type { Slicer } from '../slices.js';
import type { Gap, PartitionError, WithMessages } from '../topic-reads.js';
import { Gathering, type GatheringParts } from './gathering.js';
import { type Claim, isSeat, type Members, type Seat, type Wishes } from './members.js';
import { hasReferences, type Presentation, writeMessages } from './message-writer.js';
import { Handover, Session } from './session.js';
import { Stock } from './stock.js';

/** Between the heartbeats of a fetch that waits, which is how long a rebalance can wait for it. */
const BEAT_MS = { settled: 250, rebalancing: 25 } as const;
/** A fetch goes on this long after its time while it is getting somewhere, as through aborted records or a first assignment. */
const OVERTIME_MS = 1000;

export interface GroupFetch extends Claim, Wishes, Presentation {
  readonly receipt?: string | undefined;
  readonly maxBytes: number;
  readonly waitMs: number;
}

export interface GroupFetchReply extends Claim {
  readonly receipt: string;
  readonly assignment: readonly { readonly topic: string; readonly partition: number }[];
  readonly skipped: readonly Gap[];
  readonly errors: readonly PartitionError[];
}

export interface FetcherParts extends GatheringParts {
  readonly access: Access;
  readonly slicer: Slicer;
  readonly links: Links;
  readonly settings: Settings;
  readonly random: Random;
  readonly metrics: Metrics;
}

type Outcome = WithMessages<GroupFetchReply> | Refusal | ErrorCode;

const REPLACED = new Refusal(ErrorCode.RebalanceInProgress, 'A newer fetch by the same member has replaced this one.');

export class Fetcher {
  /** A session goes with its member, and so with the coordinator. */
  private readonly sessions = new WeakMap<Consumer, Session>();
  private readonly stock: Stock;
  private readonly rewinds: CounterFamily;

  constructor(
    private readonly parts: FetcherParts,
    private readonly members: Members,
  ) {
    this.stock = new Stock(parts.clock);
    const help = 'Replies to HTTP fetches that may not have arrived, and whose messages were given again.';
    this.rewinds = parts.metrics.counter('quorate_http_lost_replies_total', help, ['tenant']);
  }

  close(): void {
    this.stock.close();
  }

  async fetch(principal: Principal, key: GroupKey, request: GroupFetch, signal: AbortSignal): Promise<Outcome> {
    const { members, sessions } = this;
    const isJoin = request.generation === JOIN_EPOCH;
    const errorCode = await members.loaded(key);
    if (errorCode !== ErrorCode.None) return errorCode;
    const { sessionTimeoutMs = this.parts.settings['group.http.session.timeout.ms'] } = request;
    const known = isJoin ? members.find(key, request.memberId) : members.check(key, request);
    const seat = known ?? (await members.beat(principal, key, request, { ...request, sessionTimeoutMs }));
    if (!isSeat(seat)) return seat;
    const session = sessions.get(seat.member) ?? new Session();
    sessions.set(seat.member, session);
    return session.exclusively(signal, async (ending) => {
      const handover = new Handover(randomUuid(this.parts.random), known === undefined);
      await this.resume(key, session, request);
      for (const cursor of session.cursors.values()) this.stock.withdraw(cursor);
      const asked = isJoin ? { ...request, sessionTimeoutMs } : request;
      let outcome: Outcome = ErrorCode.UnknownServerError;
      try {
        outcome = await this.poll(principal, key, session, handover, asked, ending);
      } finally {
        if (typeof outcome === 'number' || outcome instanceof Refusal) this.takeBack(key, request.memberId, handover);
        else session.last = handover;
        for (const cursor of session.cursors.values()) this.stock.deposit(cursor);
      }
      // Nobody will ever know this member's id, and its partitions would wait for its session to end.
      if (signal.aborted && handover.isJoin) await members.leave(principal, key, request.memberId);
      return outcome;
    });
  }

  /** The node that took the request says whether the reply went out. */
  async settle(
    principal: Principal,
    key: GroupKey,
    memberId: string,
    receipt: string,
    wasSent: boolean,
  ): Promise<void> {
    const seat = this.members.find(key, memberId);
    const session = seat !== undefined && isSeat(seat) ? this.sessions.get(seat.member) : undefined;
    // A reply that did leave may have told a new member its id, whatever became of the connection afterwards.
    const hadLeft = session?.last?.wasSent === true;
    if (session?.settle(receipt, wasSent)?.isJoin === true && !wasSent && !hadLeft)
      await this.members.leave(principal, key, memberId);
  }

  /** Goes back to what the member is known to have got. One that joins again has dropped all that it had. */
  private async resume(key: GroupKey, session: Session, { memberId, generation, receipt }: GroupFetch): Promise<void> {
    const { retries, clock } = this.parts;
    if (generation === JOIN_EPOCH) {
      retries.reclaim(key, memberId, [...session.cursors.values()]);
      session.cursors.clear();
      session.last = undefined;
    }
    const lost = await session.takeLost(receipt, clock);
    if (lost === undefined) return;
    this.takeBack(key, memberId, lost);
    this.rewinds.cell(key.tenant).value++;
  }

  private takeBack(key: GroupKey, memberId: string, handover: Handover): void {
    handover.rewind();
    this.parts.retries.reclaim(key, memberId, [...handover.lent]);
  }

  private async poll(
    principal: Principal,
    key: GroupKey,
    session: Session,
    handover: Handover,
    request: GroupFetch,
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { clock, slicer } = this.parts;
    const { memberId } = request;
    const gathering = new Gathering(this.parts, principal, key, session, handover, request.maxBytes);
    let deadlineMs = clock.monotonicMs() + request.waitMs;
    let { generation } = request;
    for (let wishes: Wishes = request; ; wishes = {}) {
      if (signal.aborted) return REPLACED;
      const seat = await this.members.beat(principal, key, { memberId, generation }, wishes);
      if (!isSeat(seat)) return seat;
      const denial = this.checkTopics(principal, seat);
      if (denial !== undefined) return denial;
      generation = seat.member.holding.epoch;
      // It cannot commit until it knows its new generation.
      if (request.generation !== JOIN_EPOCH && generation !== request.generation)
        deadlineMs = Math.min(deadlineMs, clock.monotonicMs());
      const isAssigning = seat.group.state === 'Assigning' || seat.group.planner.isBusy;
      const beatMs = isAssigning || seat.group.unsettled.has(seat.member) ? BEAT_MS.rebalancing : BEAT_MS.settled;
      const errorCode = await gathering.round(
        seat,
        Math.min(beatMs, Math.max(0, deadlineMs - clock.monotonicMs())),
        signal,
      );
      if (errorCode !== ErrorCode.None) return errorCode;
      const isGettingOn = gathering.isUnfinished || (isAssigning && request.generation === JOIN_EPOCH);
      const leftMs = deadlineMs + (isGettingOn ? OVERTIME_MS : 0) - clock.monotonicMs();
      if (gathering.passages.length > 0 || leftMs < 1) break;
      if (!gathering.isUnfinished && (gathering.isStuck || isGettingOn)) await sleep(clock, Math.min(beatMs, leftMs));
    }
    const { passages, sizeBytes, skipped, errors } = gathering;
    const describe = await this.parts.links.describer(principal, hasReferences(passages));
    const messages = await slicer.run(key.tenant, 'plain', writeMessages(passages, request, sizeBytes, describe));
    for (const supply of gathering.spent) supply.release();
    if (signal.aborted) return REPLACED;
    const assignment = Array.from(session.cursors.values(), ({ topic, partitionIndex }) => ({
      topic: topic.name,
      partition: partitionIndex,
    }));
    assignment.sort((a, b) => (a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1));
    return { messages, rest: { memberId, generation, receipt: handover.receipt, assignment, skipped, errors } };
  }

  /** At every round, as records that were read earlier or set aside pass no other check. */
  private checkTopics(principal: Principal, { member }: Seat): Refusal | undefined {
    const { access } = this.parts;
    if (access.isUnrestricted(principal)) return undefined;
    const denied = member.profile.subscription.topicNames.find(
      (name) => !access.allows(principal, 'Read', 'Topic', name),
    );
    return denied === undefined ? undefined : access.check(principal, 'Read', 'Topic', denied);
  }
}
