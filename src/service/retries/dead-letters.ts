import { ErrorCode } from '../../../wire/errors.js';
import type { Membership } from '../../control/membership.js';
import { Refusal } from '../../control/refusal.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Lane } from '../../coordinator/retries/lane.js';
import type { Entry } from '../../coordinator/retries/queue.js';
import type { Order, Scope } from '../../coordinator/retries/records.js';
import { keyIdOf } from '../../coordinator/retries/rules.js';
import { isInScope, select, type Selection, skipping } from '../../coordinator/retries/scopes.js';
import type { PeerCalls, Procedure } from '../../replication/calls.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Audit } from '../audit.js';
import { chunksOf, type DeadLetterTopics } from './dead-letter-topics.js';
import { type FailureParts, findSite, isRefused, type NamedPartition } from './failures.js';
import { type GroupCall, onCoordinator, type Outcome } from './forwarding.js';
import { type EncodedRecord, encodeRecord, isoTime } from './shapes.js';
import type { Summary } from './telemetry.js';

const NODE_TIMEOUT_MS = 10_000;
/** A list shows no more of a key. */
const LISTED_KEY_BYTES = 255;

export interface DeadLetterParts extends FailureParts {
  readonly calls: PeerCalls;
  readonly membership: Membership;
  readonly audit: Audit;
  readonly topics: DeadLetterTopics;
}

/** Every field narrows it. */
export interface Filter {
  readonly topic?: string | undefined;
  readonly partition?: number | undefined;
  readonly offsets?: readonly number[] | undefined;
  readonly key?: string | undefined;
  readonly errorClass?: string | undefined;
  /** Also records that are still being retried. Naming offsets implies it. */
  readonly retrying?: boolean | undefined;
}

export interface ListedRecord extends NamedPartition {
  readonly offset: number;
  /** These two are null if its body is lost. The key is in base64. */
  readonly id: string | null;
  readonly key: string | null;
  readonly status: 'waiting' | 'retrying' | 'dead' | 'skipped';
  readonly paused: Order;
  /** How many records share its queue. */
  readonly othersWaiting: number;
  readonly attempts: number;
  readonly errorClass: string | null;
  readonly firstSeenAt: string;
  readonly failedAt: string | null;
  readonly retryAt: string | null;
}

export interface ShownRecord
  extends ListedRecord, Partial<Pick<EncodedRecord, 'timestamp' | 'value' | 'payload' | 'headers'>> {
  readonly history: readonly { readonly at: string; readonly errorClass: string; readonly error: string }[];
}

export interface Page {
  readonly deadLetters: readonly ListedRecord[];
  readonly total: number;
  /** For `after`. Null on the last page. */
  readonly next: string | null;
}

/** What a skip or a redrive applies to. */
export interface Extent {
  readonly total: number;
  readonly partitions: readonly (NamedPartition & { count: number; firstOffset: number; lastOffset: number })[];
}

type ListRequest = Filter & { readonly limit: number; readonly after?: string | undefined };
type SkipRequest = Filter & { readonly dryRun: boolean };

/** Listing, showing and skipping failed records. */
export class DeadLetterService {
  readonly list: GroupCall<ListRequest, Page>;
  readonly show: GroupCall<NamedPartition & { offset: number }, ShownRecord>;
  readonly skip: GroupCall<SkipRequest, Extent & { dryRun: boolean; skipped: number }>;
  private readonly askNode: Procedure<string, { summaries: Summary[]; shardCount: number }>;

  constructor(private readonly parts: DeadLetterParts) {
    this.list = onCoordinator(parts, 'retries.list', 'Read', this.listHere.bind(this));
    this.show = onCoordinator(parts, 'retries.show', 'Read', this.showHere.bind(this));
    this.skip = onCoordinator(parts, 'retries.skip', 'Delete', this.skipHere.bind(this));
    this.askNode = parts.calls.define('retries.summary', (tenant: string) =>
      Promise.resolve(this.summarizeHere(tenant)),
    );
  }

  /** Of every group and topic that the caller may describe, and in which anything waits. */
  async summarize(principal: Principal): Promise<Summary[] | Refusal> {
    const { membership, router, access } = this.parts;
    const answers = await Promise.all(
      membership.liveNodes().map(({ nodeId }) => this.askNode(nodeId, principal.tenant, NODE_TIMEOUT_MS)),
    );
    if (answers.reduce((sum, answer) => sum + (answer?.shardCount ?? 0), 0) !== router.partitions().length)
      return new Refusal(ErrorCode.CoordinatorNotAvailable, 'Some groups are changing coordinator. Try again.');
    return answers
      .flatMap((answer) => answer?.summaries ?? [])
      .filter(({ group }) => access.allows(principal, 'Describe', 'Group', group))
      .filter(({ topic }) => access.allows(principal, 'Describe', 'Topic', topic))
      .sort((a, b) => compare(a.group, b.group) || compare(a.topic, b.topic));
  }

  /** Freezes a filter. Without a topic, the caller must be allowed to read every topic that it reaches. */
  async choose(
    principal: Principal,
    key: GroupKey,
    filter: Filter,
    hidden: 'refused' | 'left out',
  ): Promise<Outcome<{ scope: Scope; frozenAt: number; selection: Selection }>> {
    const { retries, access } = this.parts;
    const { desk } = retries;
    const { topic, partition: partitionIndex, offsets, errorClass } = filter;
    const site =
      topic === undefined
        ? undefined
        : await findSite(this.parts, principal, key, { topic, partition: partitionIndex ?? 0 });
    if (site !== undefined && isRefused(site)) return site;
    const scope: Scope = {
      topicId: site?.topicId,
      partitionIndex,
      offsets,
      keyId: filter.key === undefined ? undefined : keyIdOf(Buffer.from(filter.key))!,
      errorClass,
      includesRetrying: filter.retrying ?? offsets !== undefined,
    };
    await desk.payDebts(key, desk.peek(key)?.store.groups.get(key)?.lanes.values() ?? []);
    return desk.read<Refusal | { scope: Scope; frozenAt: number; selection: Selection }>(key, ({ store, machine }) => {
      if (machine.groups.find(key) === undefined) return ErrorCode.GroupIdNotFound;
      const selection = select(store, key, scope);
      for (const lane of selection.keys()) {
        const name = this.nameOf(lane);
        const denial = name === undefined ? undefined : access.check(principal, 'Read', 'Topic', name);
        if (denial !== undefined && hidden === 'refused') return denial;
        if (name === undefined || denial !== undefined) selection.delete(lane);
      }
      const sorted = [...selection].sort(
        ([a], [b]) => compare(this.nameOf(a)!, this.nameOf(b)!) || a.partitionIndex - b.partitionIndex,
      );
      return { scope, frozenAt: store.lastLogOffset, selection: new Map(sorted) };
    });
  }

  extentOf(selection: Selection): Extent {
    const partitions = Array.from(selection, ([lane, entries]) => ({
      topic: this.nameOf(lane) ?? '',
      partition: lane.partitionIndex,
      count: entries.length,
      firstOffset: entries[0]!.offset,
      lastOffset: entries.at(-1)!.offset,
    }));
    return { total: partitions.reduce((sum, { count }) => sum + count, 0), partitions };
  }

  private summarizeHere(tenant: string): { summaries: Summary[]; shardCount: number } {
    const { router, retries } = this.parts;
    const shardCount = router.partitions().filter(({ index }) => router.runtime.peek(index) !== undefined).length;
    return { summaries: retries.desk.summarize(tenant), shardCount };
  }

  private async listHere(principal: Principal, key: GroupKey, request: ListRequest): Promise<Outcome<Page>> {
    const chosen = await this.choose(principal, key, request, 'left out');
    if (isRefused(chosen)) return chosen;
    const [afterTopic = '', afterPartition, afterOffset] = request.after?.split(':') ?? [];
    const { total } = this.extentOf(chosen.selection);
    const deadLetters: ListedRecord[] = [];
    for (const [lane, entries] of chosen.selection) {
      const topic = this.nameOf(lane) ?? '';
      const order = compare(topic, afterTopic) || lane.partitionIndex - Number(afterPartition);
      const rest =
        order > 0 ? entries : order === 0 ? entries.filter(({ offset }) => offset > Number(afterOffset)) : [];
      const taken = rest.slice(0, request.limit - deadLetters.length);
      for (const chunk of chunksOf(taken)) {
        const bodies = await this.parts.retries.desk.readBodies(key, lane, chunk);
        if (typeof bodies === 'number') return bodies;
        for (const entry of chunk) {
          const body = bodies.get(entry);
          const brief = body && { ...body, key: body.key?.subarray(0, LISTED_KEY_BYTES) ?? null, value: null };
          deadLetters.push(listed(topic, lane, entry, brief && encodeRecord(topic, lane.partitionIndex, brief)));
        }
      }
      if (taken.length === rest.length) continue;
      const last = deadLetters.at(-1)!;
      return { deadLetters, total, next: `${last.topic}:${last.partition}:${last.offset}` };
    }
    return { deadLetters, total, next: null };
  }

  private async showHere(
    principal: Principal,
    key: GroupKey,
    request: NamedPartition & { offset: number },
  ): Promise<Outcome<ShownRecord>> {
    const { desk } = this.parts.retries;
    const { topic, partition, offset } = request;
    const site = await findSite(this.parts, principal, key, request);
    if (isRefused(site)) return site;
    await desk.payDebts(key, [site]);
    const found = await desk.read<Refusal | { lane: Lane; entry: Entry }>(key, ({ store }) => {
      const lane = store.lane(key, site);
      const entry = lane?.entries.get(offset);
      if (lane !== undefined && entry?.queue !== undefined) return { lane, entry };
      return new Refusal(ErrorCode.ResourceNotFound, 'No record at this offset waits for the group.');
    });
    if (isRefused(found)) return found;
    const { lane, entry } = found;
    const [bodies, histories] = await Promise.all([
      desk.readBodies(key, site, [entry]),
      desk.readHistories(key, [entry.historyAt]),
    ]);
    if (typeof bodies === 'number') return bodies;
    if (typeof histories === 'number') return histories;
    const body = bodies.get(entry);
    const describe = await this.parts.links.describer(principal, body?.reference !== undefined);
    const record = body && encodeRecord(topic, partition, body, describe);
    const history = histories[0]!.map(({ atMs, ...attempt }) => ({ at: isoTime(atMs), ...attempt }));
    return { ...listed(topic, lane, entry, record), ...record, history };
  }

  private async skipHere(
    principal: Principal,
    key: GroupKey,
    { dryRun, ...filter }: SkipRequest,
  ): Promise<Outcome<Extent & { dryRun: boolean; skipped: number }>> {
    const { retries, topics, audit } = this.parts;
    const chosen = await this.choose(principal, key, filter, 'refused');
    if (isRefused(chosen)) return chosen;
    const { scope, frozenAt, selection } = chosen;
    const extent = this.extentOf(selection);
    let skipped = 0;
    try {
      for (const [lane, entries] of dryRun ? [] : selection) {
        // So that the topic of dead letters keeps what is given up here, if it can be written.
        await topics.publish(lane);
        for (const chunk of chunksOf(entries)) {
          const unpaid = await retries.desk.payDebts(key, [lane]);
          if (unpaid !== ErrorCode.None) return unpaid;
          const step = await retries.desk.write<{ count: number }>(key, ({ store, machine, events }) => {
            const current = store.lane(key, lane);
            if (current === undefined) return { records: [], reply: { count: 0 } };
            if (current !== lane || lane.debt !== undefined)
              return { records: [], reply: ErrorCode.CoordinatorLoadInProgress };
            const committedOffset = machine.groups.committedOffset(key, lane) ?? 0;
            const inScope = chunk.filter((entry) => isInScope(lane, entry, scope, frozenAt));
            events.count(key, 'skipped', inScope.length);
            const records = inScope.flatMap((entry) => [...skipping(lane, entry, committedOffset)]);
            return { records, reply: { count: inScope.length } };
          });
          // The call is not made again by itself, since it would then reach records that have failed since.
          if (typeof step === 'number')
            return new Refusal(
              ErrorCode.RequestTimedOut,
              `The skip was cut short after ${skipped} records. List what is left.`,
            );
          skipped += step.count;
        }
      }
    } finally {
      if (skipped > 0)
        audit.record(principal, 'dead letters skipped', { group: key.groupId, ...filter, key: undefined, skipped });
    }
    return { dryRun, skipped, ...extent };
  }

  private nameOf({ key, topicId }: Lane): string | undefined {
    return this.parts.retries.desk.parts.view.topicById(key.tenant, topicId)?.name;
  }
}

function listed(topic: string, lane: Lane, entry: Entry, record: EncodedRecord | undefined): ListedRecord {
  const { offset, status, order, queue } = entry;
  return {
    topic,
    partition: lane.partitionIndex,
    offset,
    id: record?.id ?? null,
    key: record?.key ?? null,
    status: status?.state ?? 'waiting',
    paused: order,
    othersWaiting: (queue?.size ?? 1) - 1,
    attempts: status?.attempts ?? 0,
    errorClass: status?.errorClass ?? null,
    firstSeenAt: isoTime(entry.firstSeenAtMs),
    failedAt: status === undefined ? null : isoTime(status.failedAtMs),
    retryAt: status?.state === 'retrying' ? isoTime(status.dueAtMs) : null,
  };
}

function compare(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}
