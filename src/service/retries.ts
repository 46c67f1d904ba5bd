// What a fetch and a commit over HTTP ask of retries, on the group's coordinator. A fetch does this for its partitions:
//   1. `due` gives the redeliveries, which go first in the reply.
//   2. Unless `due` lists the partition as draining, or it `isPaused`, fresh records are read and passed through `sift`.
//   3. With nothing to send, it also waits for `watch` and `dueInMs`.
// A commit goes through `commit`. A reset needs nothing from here: waiting records stay, and `sift` withholds them
// when they are read again.
import { ErrorCode } from '../../wire/errors.js';
import type { DecodedRecord } from '../../wire/records.js';
import { UNFINISHED } from '../coordinator/groups/deletion.js';
import { GroupMap } from '../coordinator/groups/group-map.js';
import type { CommitClaim } from '../coordinator/groups/messages.js';
import type { OwnerClaim } from '../coordinator/groups/ownership.js';
import { type OffsetRecord, placeOf } from '../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import { commit } from '../coordinator/retries/committing.js';
import { type Site, STEP_BYTES, STEP_RECORDS } from '../coordinator/retries/context.js';
import { bury } from '../coordinator/retries/failing.js';
import type { Lane } from '../coordinator/retries/lane.js';
import { lend } from '../coordinator/retries/lending.js';
import type { Entry } from '../coordinator/retries/queue.js';
import type { Place, RetryRecord } from '../coordinator/retries/records.js';
import { firstVersionOf } from '../coordinator/retries/rules.js';
import { allPass, isPaused, sift, type Stretch, suspectsIn } from '../coordinator/retries/sifting.js';
import { type Bench, type DeskParts, RetryDesk } from './retries/desk.js';
import { Reaches } from './retries/reaches.js';

/** A partition that a member owns, and the next offset that it will be given. */
export interface Reading extends Place {
  readonly position: number;
}

export interface Redelivery extends Place {
  readonly record: DecodedRecord;
  /** 1 for a record that has only waited its turn. */
  readonly attempt: number;
  readonly firstSeenAtMs: number;
}

export interface Due {
  /** Those of one partition are together, by ascending offset. */
  readonly redeliveries: readonly Redelivery[];
  /** By `placeOf`. Fresh records would keep their released keys waiting for ever, so this reply should have none. */
  readonly draining: ReadonlySet<string>;
}

export interface Sifted {
  /** The offsets that must not be delivered. Ascending. */
  readonly withheld: readonly number[];
  /** The member's new position. Records from here on must not be delivered either. */
  readonly nextOffset: number;
  /** It stopped short, and reading on is of no use until `watch` reports a change. */
  readonly isPaused: boolean;
}

const NOTHING_DUE: Due = { redeliveries: [], draining: new Set() };
const NONE: readonly number[] = [];

export class RetryService {
  readonly desk: RetryDesk;
  readonly reaches = new Reaches();
  /** Told of every change, in the middle of its operation. */
  onChange: () => void = () => {};
  private readonly watchers = new GroupMap<Set<() => void>>();
  /** Where each group's next lending starts among its partitions, so that a busy one cannot starve the others. */
  private turn = 0;

  constructor(private readonly parts: DeskParts) {
    this.desk = new RetryDesk(parts);
    const { retryObserver } = parts.router;
    retryObserver.dropped = (key, loss, recordCount) => this.desk.telemetry.dropped(key, loss, recordCount);
    retryObserver.changed = (key) => {
      this.onChange();
      const watchers = this.watchers.get(key);
      if (watchers === undefined) return;
      this.watchers.delete(key);
      parts.clock.defer(() => watchers.forEach((wake) => wake()));
    };
  }

  /** Calls `wake` once, after the next change to the group's retries. Returns the function that cancels it. */
  watch(key: GroupKey, wake: () => void): () => void {
    const watchers = (this.watchers.get(key) ?? this.watchers.set(key, new Set<() => void>())).add(wake);
    return () => {
      watchers.delete(wake);
      if (watchers.size === 0 && this.watchers.get(key) === watchers) this.watchers.delete(key);
    };
  }

  /** Until `due` has something to do, if nothing changes. Infinity if it never will. */
  dueInMs(key: GroupKey, readings: readonly Reading[]): number {
    let dueAtMs = Infinity;
    for (const [lane, { position }] of this.lanesOf(key, readings))
      dueAtMs = Math.min(dueAtMs, lane.debt === undefined ? lane.dueAtMs(position) : 0);
    return Math.max(0, dueAtMs - this.parts.clock.wallMs());
  }

  isPaused(key: GroupKey, reading: Reading): boolean {
    const lane = this.desk.peek(key)?.store.lane(key, reading);
    return lane !== undefined && this.desk.isPaused(lane, reading.position);
  }

  /** Under the policy `versioned`, a record's version is this plus its offset. */
  firstVersionOf(key: GroupKey, place: Place): number | undefined {
    if (this.desk.siteOf(key, place)?.rules.policy !== 'versioned') return undefined;
    return firstVersionOf(this.parts.view.topicById(key.tenant, place.topicId)!, place.partitionIndex);
  }

  /** Makes the redeliveries that a member holds due again, for when it may never have got them. */
  reclaim(key: GroupKey, memberId: string, places: readonly Place[]): void {
    for (const [lane] of this.lanesOf(key, places)) lane.reclaim(memberId);
  }

  /**
   * Lends the member what is due in the partitions that it owns. `isPatient` leaves a former owner what it was lent for
   * as long as it is a member, for clients that give up a partition without waiting for a redelivery to end.
   */
  async due(
    key: GroupKey,
    memberId: string,
    readings: readonly Reading[],
    maxBytes: number,
    isPatient = false,
  ): Promise<Due | ErrorCode> {
    const lanes = this.lanesOf(key, readings);
    if (lanes.length === 0) return NOTHING_DUE;
    const group = this.desk.peek(key)!.machine.groups.find(key);
    for (const [lane] of lanes)
      for (const holderId of lane.leased.keys())
        if (holderId !== memberId && !(isPatient && group?.members.get(holderId))) lane.reclaim(holderId);
    if (this.dueInMs(key, readings) > 0) return NOTHING_DUE;
    // A partition whose debt cannot be paid just now lends nothing, and does not hold up the others.
    const unpaid = await this.desk.payDebts(key, readings);

    const draining = new Set<string>();
    const lent = await this.desk.write<Map<Site, Entry[]>>(key, (bench) => {
      const budget = { recordCount: STEP_RECORDS, sizeBytes: Math.max(1, Math.min(maxBytes, 4 * STEP_BYTES)) };
      const reply = new Map<Site, Entry[]>();
      const records: RetryRecord[] = [];
      const first = this.turn++ % lanes.length;
      for (const [, reading] of [...lanes.slice(first), ...lanes.slice(0, first)]) {
        const site = this.desk.siteOf(key, reading);
        if (site === undefined || this.desk.standing(bench, site, { memberId }) !== 'owner') continue;
        const lending = lend(bench, site, memberId, reading.position, budget);
        records.push(...lending.records);
        if (lending.entries.length > 0) reply.set(site, lending.entries);
        if (lending.isDraining) draining.add(placeOf(site));
      }
      return { records, reply };
    });
    if (typeof lent === 'number') return lent;
    const redeliveries: Redelivery[] = [];
    for (const [site, entries] of lent) redeliveries.push(...(await this.redeliveriesOf(site, entries)));
    return redeliveries.length === 0 && unpaid !== ErrorCode.None ? unpaid : { redeliveries, draining };
  }

  /**
   * Sets aside, durably, the fresh records that must wait. Every stretch that a member is given must pass through here.
   * Only those that must wait are decoded.
   */
  sift(
    key: GroupKey,
    memberId: string,
    place: Place,
    stretch: Stretch,
  ): Sifted | ErrorCode | Promise<Sifted | ErrorCode> {
    const bench = this.desk.peek(key);
    if (bench === undefined) return ErrorCode.NotCoordinator;
    const lane = bench.store.lane(key, place);
    if (lane !== undefined) {
      const site = this.desk.siteOf(key, place);
      if (site === undefined) return ErrorCode.UnknownTopicOrPartition;
      if (isPaused(bench, site, Infinity) || !allPass(lane, stretch))
        return this.setAside(site, { memberId }, stretch, (now, nextOffset) =>
          this.reaches.note(now, key, memberId, place, nextOffset),
        );
    }
    this.reaches.note(bench, key, memberId, place, stretch.nextOffset);
    return { withheld: NONE, nextOffset: stretch.nextOffset, isPaused: false };
  }

  /** Takes the records of a `CommitPlan`, which may name a partition several times. It never moves the group back. */
  async commit(key: GroupKey, claim: CommitClaim, offsets: readonly OffsetRecord[]): Promise<ErrorCode> {
    for (;;) {
      const reply = await this.desk.write<typeof UNFINISHED>(key, (bench) =>
        commit(bench, bench.machine.groups, key, claim, offsets),
      );
      if (reply !== UNFINISHED) return reply;
      const errorCode = await this.desk.payDebts(key, offsets);
      if (errorCode !== ErrorCode.None) return errorCode;
    }
  }

  /** `judged` runs within each step, so that no failure can come between a record's passing and its being noted. */
  async setAside(
    site: Site,
    claim: OwnerClaim,
    stretch: Stretch,
    judged: (bench: Bench, nextOffset: number) => void = () => {},
  ): Promise<Sifted | ErrorCode> {
    const withheld: number[] = [];
    for (let rest: readonly DecodedRecord[] | undefined; ;) {
      let isDone = false;
      const step = await this.desk.writeAsOwner<Sifted>(site, claim, (bench) => {
        const shown = rest ?? suspectsIn(bench, site, stretch);
        const { records, judgedCount, ...sifting } = sift(bench, site, shown);
        const nextOffset = shown[judgedCount]?.offset ?? stretch.nextOffset;
        isDone = sifting.isPaused || judgedCount === shown.length;
        // By the next step other keys may be paused, so it sees every record.
        if (!isDone) rest = rest?.slice(judgedCount) ?? stretch.records.filter(({ offset }) => offset >= nextOffset);
        judged(bench, nextOffset);
        bench.events.count(site.key, 'held', records.length);
        return { records, reply: { ...sifting, nextOffset } };
      });
      if (typeof step === 'number') return step;
      for (const offset of step.withheld) withheld.push(offset);
      if (isDone) return (await this.desk.largeBodies.copy(site.key, site)) || { ...step, withheld };
    }
  }

  /** A record whose body cannot be read does not go out, and nor do those behind it. */
  private async redeliveriesOf(site: Site, entries: readonly Entry[]): Promise<Redelivery[]> {
    const { key, topicId, partitionIndex } = site;
    const bodies = await this.desk.readBodies(key, site, entries);
    const lane = this.desk.peek(key)?.store.lane(key, site);
    const redeliveries: Redelivery[] = [];
    const lost: Entry[] = [];
    for (const entry of entries) {
      const lease = entry.queue?.lease;
      if (lane === undefined || lease === undefined || entry.offset > lease.throughOffset) continue;
      const record = typeof bodies === 'number' ? undefined : bodies.get(entry);
      if (record === undefined) {
        lease.throughOffset = entry.offset - 1;
        if (typeof bodies !== 'number') lost.push(entry);
        continue;
      }
      const attempt = (entry.status?.attempts ?? 0) + 1;
      redeliveries.push({ topicId, partitionIndex, record, attempt, firstSeenAtMs: entry.firstSeenAtMs });
    }
    if (lost.length > 0)
      await this.desk.write(key, (bench) => ({ records: bury(bench, site, lost), reply: undefined }));
    return redeliveries;
  }

  private lanesOf<Where extends Place>(key: GroupKey, places: readonly Where[]): [Lane, Where][] {
    const lanes = this.desk.peek(key)?.store.groups.get(key)?.lanes;
    const found: [Lane, Where][] = [];
    for (const place of lanes === undefined ? [] : places) {
      const lane = lanes!.get(placeOf(place));
      if (lane !== undefined) found.push([lane, place]);
    }
    return found;
  }
}
