import { ErrorCode } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import type { OwnerClaim } from '../../coordinator/groups/ownership.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Site } from '../../coordinator/retries/context.js';
import { fail, type FailReply, type Standing } from '../../coordinator/retries/failing.js';
import type { Order } from '../../coordinator/retries/records.js';
import { failureOf } from '../../coordinator/retries/rules.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Links } from '../payloads/links.js';
import type { RetryService } from '../retries.js';
import { type ForwardingParts, type GroupCall, onCoordinator, type Outcome } from './forwarding.js';
import { keepAlive } from './reaches.js';
import { isoTime } from './shapes.js';

export interface NamedPartition {
  readonly topic: string;
  readonly partition: number;
}

export interface FailRequest extends OwnerClaim, NamedPartition {
  readonly offset: number;
  readonly error: string;
  readonly errorClass?: string | undefined;
  readonly retriable: boolean;
}

export interface FailOutcome {
  /** `waiting` is behind an earlier record, and `gone` is no longer in its partition. */
  readonly status: 'retrying' | 'dead' | 'waiting' | 'skipped' | 'gone';
  readonly policy: Site['rules']['policy'];
  /** Which later records the consumer must leave alone. */
  readonly paused: Order;
  readonly attempts: number;
  readonly retryAt: string | null;
  readonly retryInMs: number | null;
}

export interface FailureParts extends ForwardingParts {
  readonly retries: RetryService;
  readonly links: Pick<Links, 'describer'>;
  readonly syncView: () => Promise<void>;
}

const FULL = new Refusal(
  ErrorCode.ThrottlingQuotaExceeded,
  'Too many records wait in this partition or tenant. Do not commit past this one; report it again later.',
);

/** Finds a partition that the caller may read, on the node that coordinates the group. */
export async function findSite(
  { retries: { desk }, access, syncView }: FailureParts,
  principal: Principal,
  key: GroupKey,
  { topic, partition: partitionIndex }: NamedPartition,
): Promise<Outcome<Site>> {
  const denial = access.check(principal, 'Read', 'Topic', topic);
  if (denial !== undefined) return denial;
  const find = (): Site | undefined => {
    const topicId = desk.parts.view.topic(key.tenant, topic)?.topicId;
    return topicId === undefined ? undefined : desk.siteOf(key, { topicId, partitionIndex });
  };
  const site = find() ?? (await syncView().then(find));
  if (site === undefined) return ErrorCode.UnknownTopicOrPartition;
  // This waits for a load.
  const errorCode = desk.peek(key) ? ErrorCode.None : await desk.read<ErrorCode>(key, () => ErrorCode.None);
  return errorCode === ErrorCode.None ? site : errorCode;
}

export function isRefused<Reply>(outcome: Outcome<Reply>): outcome is Refusal | ErrorCode {
  return typeof outcome === 'number' || outcome instanceof Refusal;
}

/** `messages:fail`, for HTTP members and Kafka members alike. */
export function serveFailures(parts: FailureParts): GroupCall<FailRequest, FailOutcome> {
  const { retries, clock } = parts;
  const { desk } = retries;
  return onCoordinator<FailRequest, FailOutcome>(parts, 'retries.fail', 'Read', async (principal, key, request) => {
    const { memberId, offset } = request;
    const site = await findSite(parts, principal, key, request);
    if (isRefused(site)) return site;
    const failure = failureOf(request.error, request.errorClass, request.retriable);
    for (;;) {
      const bench = desk.peek(key);
      if (bench === undefined) return ErrorCode.NotCoordinator;
      const errorCode = desk.checkOwner(bench, site, request);
      if (errorCode !== ErrorCode.None) return errorCode;
      keepAlive(bench, key, memberId);
      const entry = bench.store.lane(key, site)?.entries.get(offset);
      const record = entry === undefined ? await desk.readRecord(key, site, offset) : undefined;
      if (typeof record === 'number') return record;
      if (entry === undefined && record === undefined) {
        desk.telemetry.dropped(key, 'gone', 1);
        return { ...outcomeOf(site, { order: 'none', status: undefined }, 0), status: 'gone' };
      }
      const historyAt = entry?.historyAt ?? -1;
      const histories = await desk.readHistories(key, [historyAt]);
      if (typeof histories === 'number') return histories;
      if (record !== undefined && retries.reaches.isUnknown(bench, site, memberId)) {
        const end = await desk.parts.readEnd(key.tenant, site);
        if (typeof end === 'number') return end;
        retries.reaches.bound(bench, site, memberId, end.offset);
      }
      const report = { ...failure, memberId, offset, record, history: histories[0]!, historyAt };
      const reply = await desk.writeAsOwner<FailReply>(site, request, (now) => {
        if (now !== bench) return { records: [], reply: 'stale' };
        const { isTooFar, ...handedOut } = retries.reaches.handedOut(now, site, memberId, offset);
        const decision = fail(now, site, { ...report, handedOut });
        if (!isTooFar || !decision.records.some((each) => each.kind === 'waiting' && each.value?.order !== 'none'))
          return decision;
        return { ...decision, records: [...decision.records, ...desk.expel(now, key, memberId)] };
      });
      if (typeof reply === 'number') return reply;
      if (reply === 'full') return FULL;
      if (reply !== 'stale') return (await desk.largeBodies.copy(key, site)) || outcomeOf(site, reply, clock.wallMs());
    }
  });
}

function outcomeOf({ rules }: Site, { order, status }: Standing, nowMs: number): FailOutcome {
  const dueAtMs = status?.state === 'retrying' ? status.dueAtMs : undefined;
  return {
    status: status?.state ?? 'waiting',
    policy: rules.policy,
    paused: status?.state === 'skipped' ? 'none' : order,
    attempts: status?.attempts ?? 0,
    retryAt: dueAtMs === undefined ? null : isoTime(dueAtMs),
    retryInMs: dueAtMs === undefined ? null : Math.max(0, dueAtMs - nowMs),
  };
}
