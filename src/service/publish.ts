// Publishing for callers that know nothing of partitions or leaders. This node does what a Kafka client would.
import { ErrorCode } from '../../wire/errors.js';
import { hashOfText } from '../../wire/key-routing.js';
import type { Settings } from '../config/settings.js';
import { resolveTopicConfig } from '../config/topic-config.js';
import { settingsInForce } from '../control/dynamic-configs.js';
import type { Membership } from '../control/membership.js';
import { checkWritable } from '../control/mirror-records.js';
import { Refusal } from '../control/refusal.js';
import type { TopicInfo } from '../control/view.js';
import { type Clock, sleep } from '../platform/clock.js';
import { giveBack } from '../platform/leases.js';
import { addToList } from '../platform/lists.js';
import type { BulkCalls, BulkProcedure } from '../replication/bulk-calls.js';
import type { Principal } from '../tenancy/principal.js';
import { findPermitted, type PermittedTopicParts } from './permitted-topic.js';
import { type Lot, numbersOf, pack, sort } from './publish/batching.js';
import { checkMessages, checkSizes, type Job, routingOf } from './publish/job.js';
import {
  appendAll,
  type Consignment,
  inquire,
  type Inquiry,
  type LeaderSideParts,
  type LotOutcome,
} from './publish/leader-side.js';
import type { Publication } from './publish/publication.js';
import { isUnknown, Receipts } from './publish/receipts.js';
import type { Slicer, Work } from './slices.js';
import type { TrafficCounters } from './traffic-counters.js';

/** Covers an election after a silent failure. */
export const PUBLISH_TIMEOUT_MS = 10_000;
/** The leader copies each upload and reads it through. */
export const UPLOADS_TIMEOUT_MS = 60_000;
const BACKOFF_MS = { first: 10, last: 200 } as const;
/** For how long, and across how many growths, a request that was first sent before a growth is recognised. */
const GROWTH_MEMORY = { durationMs: 15 * 60_000, count: 4 } as const;

/** After these nothing was appended, and another attempt may well succeed. */
const PASSING: readonly ErrorCode[] = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.NotEnoughReplicas,
  ErrorCode.UnknownTopicId,
  ErrorCode.UnknownTopicOrPartition,
];

const NO_LEADER: LotOutcome = { errorCode: ErrorCode.NotLeaderOrFollower, message: 'It has no leader', baseOffset: -1 };
const NO_ANSWER: LotOutcome = {
  errorCode: ErrorCode.RequestTimedOut,
  message: 'Its leader did not answer. The messages may still be stored',
  baseOffset: -1,
};

export interface PublishParts extends LeaderSideParts, PermittedTopicParts {
  readonly bulk: BulkCalls;
  readonly membership: Membership;
  readonly slicer: Slicer;
  readonly counters: TrafficCounters;
  readonly settings: Settings;
  readonly clock: Clock;
}

type Setback = readonly [lot: Lot, outcome: LotOutcome];

export class PublishService {
  private readonly append: BulkProcedure<Consignment, LotOutcome[]>;
  private readonly inquire: BulkProcedure<Inquiry, LotOutcome[]>;
  /** `sinceMs` is when this node first published to the topic at its present size, so no earlier than the growth. */
  private readonly topics = new WeakMap<TopicInfo, { partitionCount: number; sinceMs: number; turn: number }>();

  constructor(private readonly parts: PublishParts) {
    this.append = parts.bulk.define('publish', async ({ value, chunks }) => ({
      value: await appendAll(parts, value, chunks!),
    }));
    this.inquire = parts.bulk.define('findPublished', async ({ value }) => ({ value: await inquire(parts, value) }));
  }

  /** `read` is called once the caller is known to be allowed. After a refusal, nothing is stored. */
  async publish(
    principal: Principal,
    topicName: string,
    read: Work<Publication | Refusal>,
    signal: AbortSignal,
  ): Promise<Receipts | Refusal> {
    const { slicer, counters } = this.parts;
    const topic = await findPermitted(this.parts, principal, 'Write', topicName);
    const publication = topic instanceof Refusal ? topic : await slicer.run(principal.tenant, 'bulk', read);
    const outcome =
      publication instanceof Refusal
        ? publication
        : await this.carryOut(principal, topic as TopicInfo, publication, signal);
    if (outcome instanceof Refusal) counters.refused(principal.tenant, 'produce', outcome.errorCode);
    return outcome;
  }

  private async carryOut(
    principal: Principal,
    topic: TopicInfo,
    publication: Publication,
    signal: AbortSignal,
  ): Promise<Receipts | Refusal> {
    const { view, settings, clock } = this.parts;
    const { sequencing, count } = publication;
    const job: Job = {
      principal,
      topic,
      publication,
      config: resolveTopicConfig(topic.record.config, settingsInForce(view, settings)),
      receipts: new Receipts(count),
      // A repeat must take the same way.
      turn: sequencing ? (hashOfText(sequencing.producerId) >>> 0) + sequencing.sequence : this.memoryOf(topic).turn++,
      deadlineMs: clock.monotonicMs() + (publication.uploadIds.size > 0 ? UPLOADS_TIMEOUT_MS : PUBLISH_TIMEOUT_MS),
    };
    const fault = await this.parts.slicer.run(principal.tenant, 'plain', checkMessages(job));
    if (fault !== undefined) return fault;

    let pending = Array.from({ length: count }, (_, member) => member);
    for (let attempt = 0; ; attempt++) {
      const setbacks = await this.attempt(job, pending, attempt === 0);
      if (setbacks instanceof Refusal && pending.length === count && attempt === 0) return setbacks;
      if (setbacks instanceof Refusal) job.receipts.refusal ??= setbacks;
      const backoffMs = Math.min(BACKOFF_MS.first * 2 ** attempt, BACKOFF_MS.last);
      const mayRetry = clock.monotonicMs() + backoffMs < job.deadlineMs && !signal.aborted && view.holds(topic);
      pending = setbacks instanceof Refusal ? [] : retried(job, setbacks, mayRetry);
      if (pending.length === 0) return job.receipts;
      await sleep(clock, backoffMs);
    }
  }

  private async attempt(job: Job, pending: readonly number[], isFirst: boolean): Promise<Setback[] | Refusal> {
    const { slicer, quotas, clock } = this.parts;
    const { principal, topic, config, publication, receipts } = job;
    const { sequencing } = publication;
    const partitionCount = topic.partitions.length;
    const setbacks: Setback[] = [];
    const members = sequencing === undefined ? pending : await this.notStoredBefore(job, pending, setbacks);
    const lots = await slicer.run(
      principal.tenant,
      'plain',
      sort(publication, members, routingOf(job, partitionCount)),
    );
    const numbers = sequencing && numbersOf(sequencing, partitionCount);
    const options = { batchBytesMax: config.maxMessageBytes, nowMs: clock.wallMs(), numbers };
    const packed = await slicer.run(principal.tenant, 'plain', pack(publication, lots, options));
    const oversized = checkSizes(job, packed, lots.length, this.parts.payloads !== undefined);
    if (oversized !== undefined) return oversized;
    if (isFirst) {
      const meter = quotas.meterOf(principal);
      meter.take(
        'produce.bytes',
        packed.reduce((sum, { batch }) => sum + batch.length, 0),
      );
      meter.take('produce.records', members.length);
    }
    const answers = await this.atLeaders(job, partitionCount, packed, (nodeId, value, ofNode) =>
      this.append(
        nodeId,
        { value: { ...value, origins: originsOf(publication, ofNode) }, chunks: ofNode.map(({ batch }) => batch) },
        value.timeoutMs + BACKOFF_MS.last,
      ),
    );
    for (const { batch } of packed) giveBack(batch);
    for (const [lot, outcome] of answers) {
      if (outcome.errorCode === ErrorCode.None) receipts.stored(lot, outcome);
      else setbacks.push([lot, outcome]);
    }
    return setbacks;
  }

  /** Routes the request as it would have gone before each recent growth, and returns what is not found there. */
  private async notStoredBefore(job: Job, pending: readonly number[], setbacks: Setback[]): Promise<readonly number[]> {
    const { slicer, clock } = this.parts;
    const { principal, topic, publication, receipts } = job;
    const { partitionCount, sinceMs } = this.memoryOf(topic);
    if (clock.monotonicMs() - sinceMs > GROWTH_MEMORY.durationMs) return pending;
    let members = pending;
    for (const { firstIndex: countBefore } of topic.record.growths?.slice(-GROWTH_MEMORY.count) ?? []) {
      const lots = await slicer.run(principal.tenant, 'plain', sort(publication, members, routingOf(job, countBefore)));
      const numbers = numbersOf(publication.sequencing!, countBefore);
      const existing = lots.filter(({ index }) => index < countBefore);
      const answers = await this.atLeaders(job, partitionCount, existing, (nodeId, asked, ofNode) => {
        const value = { ...asked, numbers, counts: ofNode.map((lot) => lot.members.length) };
        return this.inquire(nodeId, { value }, value.timeoutMs);
      });
      const absent = lots.filter(({ index }) => index >= countBefore);
      for (const [lot, outcome] of answers) {
        if (outcome.errorCode !== ErrorCode.None) setbacks.push([lot, outcome]);
        else if (outcome.baseOffset >= 0) receipts.stored(lot, outcome);
        else absent.push(lot);
      }
      members = membersOf(absent);
    }
    return members;
  }

  /** One call to each leader. The lots of a partition keep their order. */
  private async atLeaders<Each extends Lot>(
    { principal, topic, deadlineMs }: Job,
    partitionCount: number,
    lots: readonly Each[],
    ask: (nodeId: number, consignment: Consignment, lots: Each[]) => Promise<{ value: LotOutcome[] } | undefined>,
  ): Promise<Setback[]> {
    const { membership, clock } = this.parts;
    const byNode = new Map<number | undefined, Each[]>();
    for (const lot of lots) addToList(byNode, membership.leaderOf(topic.partitions[lot.index]!)?.nodeId, lot);
    const timeoutMs = Math.max(Math.ceil(deadlineMs - clock.monotonicMs()), BACKOFF_MS.last);
    const asking = Array.from(byNode, async ([nodeId, ofNode]): Promise<Setback[]> => {
      if (nodeId === undefined) return ofNode.map((lot) => [lot, NO_LEADER]);
      const indexes = ofNode.map(({ index }) => index);
      const answer = await ask(
        nodeId,
        { principal, topicId: topic.topicId, partitionCount, indexes, timeoutMs },
        ofNode,
      );
      return ofNode.map((lot, at) => [lot, answer?.value[at] ?? NO_ANSWER]);
    });
    return (await Promise.all(asking)).flat();
  }

  private memoryOf(topic: TopicInfo) {
    const partitionCount = topic.partitions.length;
    if (this.topics.get(topic)?.partitionCount !== partitionCount)
      this.topics.set(topic, { partitionCount, sinceMs: this.parts.clock.monotonicMs(), turn: 0 });
    return this.topics.get(topic)!;
  }
}

function originsOf({ uploadIds }: Publication, lots: readonly Lot[]): Consignment['origins'] {
  if (uploadIds.size === 0) return undefined;
  return lots.map(({ members }) =>
    members.flatMap((member, at) =>
      uploadIds.has(member) ? [[at, { uploadId: uploadIds.get(member)! }] as const] : [],
    ),
  );
}

/** Notes the failures, and returns the messages to send again. None may overtake one that is given up. */
function retried({ topic, publication, receipts }: Job, setbacks: readonly Setback[], mayRetry: boolean): number[] {
  const again: Lot[] = [];
  const closed = new Set<number>();
  for (const [lot, outcome] of setbacks) {
    const { errorCode } = outcome;
    receipts.failed(lot, errorCode);
    const isSafe = PASSING.includes(errorCode) || (publication.sequencing !== undefined && isUnknown(errorCode));
    if (mayRetry && isSafe && !closed.has(lot.index)) again.push(lot);
    else {
      closed.add(lot.index);
      receipts.givenUp(lot, outcome, checkWritable(topic.record) === undefined);
    }
  }
  return membersOf(again);
}

/** In the order of the request. */
function membersOf(lots: readonly Lot[]): number[] {
  return Array.from(Uint32Array.from(lots.flatMap(({ members }) => members)).sort());
}
