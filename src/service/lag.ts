import { ErrorCode } from '../../wire/errors.js';
import type { Membership } from '../control/membership.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import type { GroupStanding } from '../coordinator/groups/describe.js';
import type { GroupKey } from '../coordinator/groups/records.js';
import { findTopic } from '../coordinator/groups/topics.js';
import { type Backlog, type BacklogParts, type BacklogQuery, Backlogs } from '../partition/backlogs.js';
import { addToList } from '../platform/lists.js';
import { Slices } from '../platform/slices.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import { type CatchUp, slower, Trend } from './catch-up.js';
import type { GroupRouter } from './group-router.js';

/** Keeps each message between nodes, and each turn of the event loop, short. */
const PLACES_PER_CALL = 2000;
const COMMAND_READ_MS_MAX = 3000;
const LEADER_TIMEOUT_MS = 5000;
const COORDINATOR_TIMEOUT_MS = 30_000;

export interface Lag {
  /** From the oldest unprocessed record to the commit watermark. */
  readonly records: number;
  /** As stored, in whole batches. */
  readonly bytes: number;
  /** Of the oldest unprocessed record, by its timestamp. 0 without one, and null if it has no timestamp. */
  readonly ageSeconds: number | null;
  readonly catchUpSeconds: CatchUp;
  /** Offsets that retention or a deletion removed before the group had committed past them. */
  readonly missedRecords: number;
  /**
   * There was no time to read the log, so the records may be fewer, the age greater, and the bytes either. Or nothing is
   * committed, and the member may have begun anywhere.
   */
  readonly isEstimate: boolean;
}

export interface PartitionLag {
  readonly topic: string;
  readonly partition: number;
  /** Null if a member holds the partition, and has yet to commit. Its lag is then all that the partition has. */
  readonly committedOffset: number | null;
  /** These two are null while the partition's leader does not answer. */
  readonly endOffset: number | null;
  readonly lag: Lag | null;
}

export interface GroupLag {
  readonly groupId: string;
  readonly state: GroupStanding['state'];
  readonly memberCount: number;
  /** Those in which the group has committed an offset, or that a member holds. */
  readonly partitions: readonly PartitionLag[];
  /** Over the partitions that have a `lag`: sums of the amounts, and the greatest of the times. */
  readonly total: Lag;
}

export interface LagParts extends BacklogParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly access: Access;
  readonly router: GroupRouter;
  readonly calls: PeerCalls;
}

interface Place {
  readonly info: PartitionInfo;
  readonly committedOffset: number | null;
  backlog: Backlog | null;
}

/** Tells how far groups are behind. A group's coordinator knows its offsets, and asks the leaders what lies after them. */
export class LagService {
  private readonly askLeader: Procedure<BacklogQuery, (Backlog | null)[]>;
  private readonly askCoordinator: Procedure<GroupKey, GroupLag | ErrorCode>;
  /** By the group's own key object, so that they go with it, and then by log id. */
  private readonly trends = new WeakMap<GroupKey, Map<number, Trend>>();

  constructor(private readonly parts: LagParts) {
    const backlogs = new Backlogs(parts);
    this.askLeader = parts.calls.define('backlogs', (query: BacklogQuery) => backlogs.measure(query));
    this.askCoordinator = parts.calls.define('lag', (key: GroupKey) => this.ofOwnGroup(key));
  }

  /** Any node answers. Partitions come sorted, without the topics that the caller may not describe. */
  async ofGroup(principal: Principal, groupId: string): Promise<GroupLag | Refusal> {
    const { access, router } = this.parts;
    const key = { tenant: principal.tenant, groupId };
    const denial = access.check(principal, 'Describe', 'Group', groupId);
    if (denial !== undefined) return router.counted(key.tenant, denial);
    const partition = router.locate(key);
    const nodeId = typeof partition === 'number' ? undefined : router.leaderOf(partition)?.nodeId;
    const answer = nodeId === undefined ? undefined : await this.askCoordinator(nodeId, key, COORDINATOR_TIMEOUT_MS);
    if (typeof answer !== 'object')
      return router.counted(key.tenant, refusalOf(groupId, typeof partition === 'number' ? partition : answer));
    const partitions = answer.partitions
      .filter(({ topic }) => access.allows(principal, 'Describe', 'Topic', topic))
      .sort((a, b) => (a.topic === b.topic ? a.partition - b.partition : a.topic < b.topic ? -1 : 1));
    return { ...answer, partitions, total: totalOf(partitions) };
  }

  /** For groups that this node coordinates, in their order. Each leader reads its logs for at most `readMsMax`. */
  async measure(groups: readonly GroupStanding[], readMsMax: number): Promise<GroupLag[]> {
    const { membership, clock } = this.parts;
    const slices = new Slices(clock);
    const byLeader = new Map<number, Place[]>();
    const placesByGroup = await slices.map(groups, (group) => {
      const places = this.placesOf(group);
      for (const place of places) {
        const nodeId = membership.leaderOf(place.info)?.nodeId;
        if (nodeId !== undefined) addToList(byLeader, nodeId, place);
      }
      return places;
    });
    await Promise.all(Array.from(byLeader, ([nodeId, places]) => this.fill(nodeId, places, readMsMax)));
    return slices.map(groups, (group, at) => this.judge(group, placesByGroup[at]!));
  }

  private async ofOwnGroup(key: GroupKey): Promise<GroupLag | ErrorCode> {
    const group = await this.parts.router.read<GroupStanding | ErrorCode>(
      key,
      (machine) => machine.standing(key) ?? ErrorCode.GroupIdNotFound,
      (errorCode) => errorCode,
    );
    return typeof group === 'number' ? group : (await this.measure([group], COMMAND_READ_MS_MAX))[0]!;
  }

  private placesOf({ key, offsets, holdings }: GroupStanding): Place[] {
    const places = new Map<PartitionInfo, Place>();
    for (const [topicId, stored] of offsets) {
      const topic = this.parts.view.topicById(key.tenant, topicId);
      for (const [index, { offset }] of stored) {
        const info = topic?.partitions[index];
        // Committing -1 is how some clients say that they have no position.
        if (info !== undefined && offset >= 0) places.set(info, { info, committedOffset: offset, backlog: null });
      }
    }
    for (const [ref, indexes] of holdings()) {
      const topic = findTopic(this.parts.view, key.tenant, ref);
      for (const index of indexes.keys()) {
        const info = topic?.partitions[index];
        if (info !== undefined && !places.has(info)) places.set(info, { info, committedOffset: null, backlog: null });
      }
    }
    return [...places.values()];
  }

  private async fill(nodeId: number, all: readonly Place[], allReadMsMax: number): Promise<void> {
    for (let from = 0; from < all.length; from += PLACES_PER_CALL) {
      const page = all.slice(from, from + PLACES_PER_CALL);
      const places = page.map(({ info, committedOffset }) => [info.logId, committedOffset ?? 0] as const);
      const readMsMax = (allReadMsMax * page.length) / all.length;
      const backlogs = await this.askLeader(nodeId, { places, readMsMax }, readMsMax + LEADER_TIMEOUT_MS);
      if (backlogs === undefined) return;
      for (const [at, place] of page.entries()) place.backlog = backlogs[at] ?? null;
    }
  }

  private judge({ key, state, memberCount }: GroupStanding, places: readonly Place[]): GroupLag {
    const { clock } = this.parts;
    const [atMs, wallMs] = [clock.monotonicMs(), clock.wallMs()];
    const known = this.trends.get(key);
    const trends = new Map<number, Trend>();
    this.trends.set(key, trends);
    const partitions = places.map(({ info, committedOffset, backlog }): PartitionLag => {
      const { name: topic } = info.topic;
      const trend = known?.get(info.logId) ?? new Trend();
      trends.set(info.logId, trend);
      if (backlog === null) return { topic, partition: info.index, committedOffset, endOffset: null, lag: null };
      const [startOffset, endOffset, records, bytes, timestampMs, isUnread] = backlog;
      const isEstimate = isUnread || (committedOffset === null && records > 0);
      const ageSeconds = records === 0 ? 0 : timestampMs < 0 ? null : Math.max(0, wallMs - timestampMs) / 1000;
      const catchUpSeconds =
        committedOffset === null
          ? trend.seeUncommitted(endOffset, records)
          : trend.see({ atMs, committedOffset, endOffset }, records);
      const missedRecords = Math.max(0, startOffset - (committedOffset ?? startOffset));
      const lag = { records, bytes, ageSeconds, catchUpSeconds, missedRecords, isEstimate };
      return { topic, partition: info.index, committedOffset, endOffset, lag };
    });
    return { groupId: key.groupId, state, memberCount, partitions, total: totalOf(partitions) };
  }
}

function totalOf(partitions: readonly PartitionLag[]): Lag {
  let [records, bytes, missedRecords, isEstimate] = [0, 0, 0, false];
  let oldestSeconds = -1;
  let catchUpSeconds: CatchUp = 0;
  for (const { committedOffset, lag } of partitions) {
    if (lag === null) continue;
    records += lag.records;
    bytes += lag.bytes;
    missedRecords += lag.missedRecords;
    isEstimate ||= lag.isEstimate;
    if (lag.records > 0) oldestSeconds = Math.max(oldestSeconds, lag.ageSeconds ?? -1);
    // A partition that may have nothing to read must not hide a slow one.
    if (committedOffset !== null || lag.catchUpSeconds !== null)
      catchUpSeconds = slower(catchUpSeconds, lag.catchUpSeconds);
  }
  if (catchUpSeconds === 0 && records > 0) catchUpSeconds = null;
  const ageSeconds = records === 0 ? 0 : oldestSeconds < 0 ? null : oldestSeconds;
  return { records, bytes, ageSeconds, catchUpSeconds, missedRecords, isEstimate };
}

function refusalOf(groupId: string, errorCode: ErrorCode | undefined): Refusal {
  if (errorCode === ErrorCode.GroupIdNotFound) return new Refusal(errorCode, `There is no group ${groupId}.`);
  if (errorCode === ErrorCode.InvalidGroupId) return new Refusal(errorCode, 'The group id is too long.');
  return new Refusal(ErrorCode.CoordinatorNotAvailable, "The group's coordinator cannot be reached. Try again.");
}
