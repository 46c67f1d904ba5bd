import { ErrorCode } from '../../../wire/errors.js';
import type { DecodedRecord } from '../../../wire/records.js';
import { type FailureRules, resolveFailureRules } from '../../config/failure-rules.js';
import type { Settings } from '../../config/settings.js';
import { settingsInForce } from '../../control/dynamic-configs.js';
import type { ClusterView, TopicInfo } from '../../control/view.js';
import type { OffsetsMachine, OffsetsTopicRecord } from '../../coordinator/groups/offsets-machine.js';
import { type OwnerClaim, standingOf } from '../../coordinator/groups/ownership.js';
import { placeOf } from '../../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { type RetryContext, type Site, STEP_BYTES } from '../../coordinator/retries/context.js';
import type { Lane } from '../../coordinator/retries/lane.js';
import type { Entry } from '../../coordinator/retries/queue.js';
import { decodeBody, decodeHistory } from '../../coordinator/retries/record-codec.js';
import type { Attempt, Place } from '../../coordinator/retries/records.js';
import { isPaused, payDebt, type Stretch } from '../../coordinator/retries/sifting.js';
import type { Decision } from '../../coordinator/state-machine.js';
import type { Clock } from '../../platform/clock.js';
import type { Random } from '../../platform/random.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Metrics } from '../../telemetry/metrics.js';
import type { GroupRouter } from '../group-router.js';
import { LargeBodies } from './large-bodies.js';
import { RetryTelemetry, type Summary } from './telemetry.js';

/**
 * Committed records that were not aborted, from `offset` or from the start of the log if that is later, and at least
 * one batch if there is one. At the end of the log, `nextOffset` is `offset`. Never rejects.
 */
export type ReadSource = (
  tenant: string,
  place: Place,
  offset: number,
  maxBytes: number,
) => Promise<Stretch | ErrorCode>;

export interface DeskParts {
  readonly router: GroupRouter;
  readonly view: ClusterView;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly metrics: Metrics;
  readonly logger: Logger;
  readonly readSource: ReadSource;
  /** Where the records that a consumer can be given end. Never rejects. */
  readonly readEnd: (tenant: string, place: Place) => Promise<{ readonly offset: number } | ErrorCode>;
  readonly isOverStorageQuota: (tenant: string) => boolean;
}

/** Failures come in runs, and each would otherwise read the same batch from its leader again. */
const RECENT = { count: 32, sizeBytes: 64 * 1024, durationMs: 500 };

const NOTHING_WAITS = { deadLetters: 0, retrying: 0, waiting: 0, waitingBytes: 0, pausedKeys: 0, pausedPartitions: 0 };

/** A group's coordinator, as an operation on its retries sees it. */
export interface Bench extends RetryContext {
  readonly machine: OffsetsMachine;
}

/** What the operations on retries share: the way to a group's state, its stored bodies and its topics. */
export class RetryDesk {
  readonly telemetry: RetryTelemetry;
  readonly largeBodies: LargeBodies = new LargeBodies(this);
  private readonly benches = new WeakMap<OffsetsMachine, Bench>();
  private readonly rules = new WeakMap<TopicInfo, { readonly revision: number; readonly rules: FailureRules }>();
  /** By `placeOf`. */
  private readonly recent = new Map<string, Stretch>();
  private readonly payments = new WeakMap<Lane, Promise<ErrorCode>>();

  constructor(readonly parts: DeskParts) {
    this.telemetry = new RetryTelemetry(parts, () => this.summarize());
  }

  /** Undefined unless this node coordinates the group. */
  peek(key: GroupKey): Bench | undefined {
    const { router } = this.parts;
    const partition = router.locate(key);
    const machine = typeof partition === 'number' ? undefined : router.runtime.peek(partition.index);
    return machine && this.benchOf(machine);
  }

  /** The reply leaves once all that the operation wrote or saw is committed. */
  write<Reply>(
    key: GroupKey,
    operation: (bench: Bench) => Decision<OffsetsTopicRecord, Reply | ErrorCode>,
  ): Promise<Reply | ErrorCode> {
    return this.parts.router.write<Reply | ErrorCode>(
      key,
      (_, machine) => operation(this.benchOf(machine)),
      (errorCode) => errorCode,
    );
  }

  /** Resolves once all that has been written is committed, and so can be read back. */
  committed(key: GroupKey): Promise<ErrorCode> {
    return this.write<ErrorCode>(key, () => ({ records: [], reply: ErrorCode.None }));
  }

  /** Answers from state that is committed and that no other coordinator can have overtaken. */
  read<Reply>(key: GroupKey, query: (bench: Bench) => Reply | ErrorCode): Promise<Reply | ErrorCode> {
    const { router } = this.parts;
    const partition = router.locate(key);
    if (typeof partition === 'number') return Promise.resolve(partition);
    return router.runtime.read<Reply | ErrorCode>(
      partition.index,
      (machine) => query(this.benchOf(machine)),
      (errorCode) => errorCode,
    );
  }

  /** As `write`, for the owner of a partition. */
  writeAsOwner<Reply>(
    site: Site,
    claim: OwnerClaim,
    operation: (bench: Bench) => Decision<OffsetsTopicRecord, Reply | ErrorCode>,
  ): Promise<Reply | ErrorCode> {
    return this.write<Reply>(site.key, (bench) => {
      const errorCode = this.checkOwner(bench, site, claim);
      return errorCode === ErrorCode.None ? operation(bench) : { records: [], reply: errorCode };
    });
  }

  standing({ machine }: Bench, site: Site, claim: OwnerClaim): ReturnType<typeof standingOf> {
    const topic = this.parts.view.topicById(site.key.tenant, site.topicId);
    if (topic === undefined) return ErrorCode.UnknownTopicOrPartition;
    return standingOf(machine.groups.find(site.key), claim, topic, site.partitionIndex);
  }

  checkOwner(bench: Bench, site: Site, claim: OwnerClaim): ErrorCode {
    const standing = this.standing(bench, site, claim);
    return standing === 'owner' ? ErrorCode.None : standing === 'member' ? ErrorCode.FencedMemberEpoch : standing;
  }

  /** Undefined if there is no such partition. */
  siteOf(key: GroupKey, { topicId, partitionIndex }: Place): Site | undefined {
    const { view, settings } = this.parts;
    const topic = view.topicById(key.tenant, topicId);
    if (topic?.partitions[partitionIndex] === undefined) return undefined;
    let known = this.rules.get(topic);
    if (known?.revision !== view.revision) {
      const rules = resolveFailureRules(topic.record.config, settingsInForce(view, settings));
      this.rules.set(topic, (known = { revision: view.revision, rules }));
    }
    return { key, topicId, partitionIndex, rules: known.rules, topicRevision: topic.revision };
  }

  /** Of the groups that this node coordinates. */
  *lanes(): Generator<Lane> {
    for (const { retries } of this.parts.router.runtime.machines())
      for (const { lanes } of retries.groups.values()) yield* lanes.values();
  }

  summarize(onlyTenant?: string): Summary[] {
    const summaries = new Map<string, Summary>();
    for (const lane of this.lanes()) {
      const { tenant, groupId: group } = lane.key;
      const topic = this.parts.view.topicById(tenant, lane.topicId)?.name;
      if (topic === undefined || lane.waitingCount === 0 || (onlyTenant ?? tenant) !== tenant) continue;
      const summary = summaries.get(lane.topicId + group) ?? { tenant, group, topic, ...NOTHING_WAITS };
      summaries.set(lane.topicId + group, summary);
      summary.deadLetters += lane.dead.size;
      summary.retrying += lane.retrying.size;
      summary.waiting += lane.waitingCount;
      summary.waitingBytes += lane.sizeBytes;
      summary.pausedKeys += lane.pausedKeys.size;
      summary.pausedPartitions += Number(this.isPaused(lane));
    }
    return [...summaries.values()];
  }

  isPaused(lane: Lane, position = Infinity): boolean {
    const bench = this.peek(lane.key);
    const site = this.siteOf(lane.key, lane);
    return bench !== undefined && site !== undefined && isPaused(bench, site, position);
  }

  /** Undefined if its partition no longer has it. */
  async readRecord(key: GroupKey, place: Place, offset: number): Promise<DecodedRecord | undefined | ErrorCode> {
    const { recent, parts } = this;
    let stretch: Stretch | ErrorCode | undefined = recent.get(placeOf(place));
    if (stretch === undefined || !(offset >= (stretch.records[0]?.offset ?? Infinity) && offset < stretch.nextOffset)) {
      stretch = await parts.readSource(key.tenant, place, offset, RECENT.sizeBytes);
      if (typeof stretch === 'number') return stretch;
      if (stretch.nextOffset <= offset) return ErrorCode.OffsetOutOfRange;
      if (recent.size === 0) parts.clock.after(RECENT.durationMs, () => recent.clear());
      if (recent.size < RECENT.count || recent.has(placeOf(place))) recent.set(placeOf(place), stretch);
    }
    return stretch.records.find((record) => record.offset === offset);
  }

  /**
   * For entries that a reply has shown to be committed. Left out are those that have been settled meanwhile, and those
   * that their partition lost before all their parts were copied.
   */
  async readBodies(
    key: GroupKey,
    place: Place,
    entries: readonly Entry[],
  ): Promise<Map<Entry, DecodedRecord> | ErrorCode> {
    const values = await this.readBack(
      key,
      entries.map(({ bodyAt }) => bodyAt),
    );
    if (values === undefined) return ErrorCode.NotCoordinator;
    const bodies = new Map<Entry, DecodedRecord>();
    for (const entry of entries) {
      const value = values.get(entry.bodyAt);
      const body = value && (decodeBody(value, entry.offset) ?? (await this.largeBodies.read(key, place, entry)));
      if (typeof body === 'number') return body;
      if (body !== undefined) bodies.set(entry, body);
    }
    return bodies;
  }

  /** One for each log offset. That of -1 is empty. */
  async readHistories(key: GroupKey, logOffsets: readonly number[]): Promise<Attempt[][] | ErrorCode> {
    const values = await this.readBack(
      key,
      logOffsets.filter((logOffset) => logOffset >= 0),
    );
    if (values === undefined) return ErrorCode.NotCoordinator;
    return logOffsets.map((logOffset) => (values.has(logOffset) ? decodeHistory(values.get(logOffset)!) : []));
  }

  /** Sets aside what members were given before their keys were paused. Many failures share one pass over the records. */
  async payDebts(key: GroupKey, places: Iterable<Place>): Promise<ErrorCode> {
    const store = this.peek(key)?.store;
    for (const place of places) {
      const lane = store?.lane(key, place);
      if (lane?.debt === undefined) continue;
      const payment = this.payments.get(lane) ?? this.pay(lane).finally(() => this.payments.delete(lane));
      this.payments.set(lane, payment);
      const errorCode = await payment;
      if (errorCode !== ErrorCode.None) return errorCode;
    }
    return ErrorCode.None;
  }

  private async pay(lane: Lane): Promise<ErrorCode> {
    const { key } = lane;
    while (lane.debt !== undefined) {
      const site = this.siteOf(key, lane);
      if (site === undefined) return ErrorCode.UnknownTopicOrPartition;
      const { fromOffset } = lane.debt;
      const stretch = await this.parts.readSource(key.tenant, lane, fromOffset, STEP_BYTES);
      // The member was given these records, so a replica that lacks them is behind.
      if (typeof stretch === 'number' || stretch.nextOffset <= fromOffset) return this.writeOff(lane);
      const errorCode = await this.write<ErrorCode>(key, (bench) => {
        if (bench.store.lane(key, lane) !== lane) return { records: [], reply: ErrorCode.NotCoordinator };
        const { records, expelledId } = payDebt(bench, site, stretch, fromOffset);
        const expulsion = expelledId === undefined ? [] : this.expel(bench, key, expelledId);
        return { records: [...records, ...expulsion], reply: ErrorCode.None };
      });
      const outcome = errorCode || (await this.largeBodies.copy(key, lane));
      if (outcome !== ErrorCode.None) return outcome;
    }
    return ErrorCode.None;
  }

  /** A member that has gone cannot commit past its debt, and the next owner reads those records again. */
  private writeOff(lane: Lane): Promise<ErrorCode> {
    const { key } = lane;
    return this.write<ErrorCode>(key, ({ store, machine }) => {
      const isOwed = store.lane(key, lane) !== lane || machine.groups.find(key)?.members.get(lane.debt?.memberId ?? '');
      return isOwed
        ? { records: [], reply: ErrorCode.LeaderNotAvailable }
        : { records: [lane.debtRecord(null)], reply: ErrorCode.None };
    });
  }

  /** For a member that may hold records of a paused key which cannot be set aside. */
  expel({ machine }: Bench, key: GroupKey, memberId: string): readonly OffsetsTopicRecord[] {
    this.parts.router.telemetry.memberExpired(key, memberId, 'paused_key');
    return machine.groups.expel(key, memberId);
  }

  async readBack(key: GroupKey, logOffsets: readonly number[]): Promise<Map<number, Buffer> | undefined> {
    const { router } = this.parts;
    const partition = router.locate(key);
    return typeof partition === 'number' ? undefined : router.runtime.readBack(partition.index, logOffsets);
  }

  private benchOf(machine: OffsetsMachine): Bench {
    const { clock, random, settings, isOverStorageQuota } = this.parts;
    const bench = this.benches.get(machine) ?? {
      machine,
      store: machine.retries,
      events: this.telemetry,
      wallMs: () => clock.wallMs(),
      jitter: () => random.bytes(2).readUInt16BE() / 2 ** 16,
      tenantRoom: (tenant) =>
        settings['retry.tenant.max.waiting.records'] - this.parts.router.waitingUsage(tenant, 'recordCount'),
      isOverStorageQuota,
    };
    this.benches.set(machine, bench);
    return bench;
  }
}
