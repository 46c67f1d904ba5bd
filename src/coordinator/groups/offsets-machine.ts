import { ErrorCode } from '../../../wire/errors.js';
import type { TransactionMarker } from '../../../wire/transaction-marker.js';
import type { ClusterView } from '../../control/view.js';
import { erasureStep } from '../erasure.js';
import { isRetryRecord, type RetryRecord } from '../retries/records.js';
import type { Loss, RetryStore } from '../retries/store.js';
import type { Decision, StateMachine } from '../state-machine.js';
import { type OffsetDeleteReply, type TopicDeletion, UNFINISHED } from './deletion.js';
import { GROUP_RECORDS_BYTES_MAX, recordBytes } from './limits.js';
import type { GroupMachine } from './machine.js';
import type { MemberClaim } from './messages.js';
import { type OffsetRecord, PendingOffsets, type PendingRecord, placeOf } from './pending-offsets.js';
import type { GroupKey, GroupRecord } from './records.js';

export type OffsetsTopicRecord = GroupRecord | PendingRecord | RetryRecord;

/** All that a partition of the offsets topic holds: its groups, their retries, and the offsets that wait for a transaction to end. */
export class OffsetsMachine implements StateMachine<OffsetsTopicRecord> {
  readonly pending = new PendingOffsets();

  constructor(
    readonly groups: GroupMachine,
    readonly retries: RetryStore,
    private readonly view: ClusterView,
  ) {}

  replay(record: OffsetsTopicRecord, logOffset: number): void {
    if (record.kind === 'pending') this.pending.replay(record);
    else if (isRetryRecord(record)) this.retries.replay(record, logOffset);
    else this.groups.replay(record);
  }

  loaded(): void {
    this.groups.loaded();
  }

  commitInTransaction(
    key: GroupKey,
    claim: MemberClaim,
    { producerId, serial }: { producerId: number; serial: number },
    offsets: readonly OffsetRecord[],
  ): Decision<OffsetsTopicRecord, ErrorCode> {
    const record = this.pending.adding(key, producerId, serial, offsets);
    if (record === undefined) return { records: [], reply: ErrorCode.InvalidCommitOffsetSize };
    const { reply } = this.groups.commit(key, claim, offsets);
    // Older clients cannot say which member they are. And a member of the present generation is good during a rebalance.
    const isUnnamed = claim.generationId < 0 && claim.memberId === '' && claim.groupInstanceId === null;
    const isAdmitted =
      reply === ErrorCode.None ||
      reply === ErrorCode.RebalanceInProgress ||
      (isUnnamed && reply !== ErrorCode.PolicyViolation);
    return isAdmitted ? { records: [record], reply: ErrorCode.None } : { records: [], reply };
  }

  /** Nothing about a group can refuse this, so no offset stays pending. */
  endTransaction(
    { producerId, serial, isCommit }: TransactionMarker,
    wallMs: number,
  ): Decision<OffsetsTopicRecord, ErrorCode> {
    const records: OffsetsTopicRecord[] = [];
    for (const pending of this.pending.of(producerId)) {
      const commit = pending.value!;
      if (commit.serial > serial) continue;
      records.push({ ...pending, value: null });
      if (!isCommit || commit.serial < serial) continue;
      this.revive(pending.key);
      for (const offset of commit.offsets.values())
        records.push({ ...offset, value: { ...offset.value!, committedAtMs: wallMs } });
    }
    return { records, reply: ErrorCode.None };
  }

  deleteGroup(key: GroupKey): Decision<OffsetsTopicRecord, ErrorCode | typeof UNFINISHED> {
    this.revive(key);
    // Retries go last, so that a member who joins between two steps finds none of them missing.
    const hasRetries = this.retries.groups.get(key) !== undefined;
    if (hasRetries && this.groups.find(key) === undefined)
      return this.erasing<ErrorCode>(key, 'group_deleted', this.retries.deletionsOfGroup(key), ErrorCode.None);
    const decision = this.groups.deleteGroup(key);
    if (decision.reply !== ErrorCode.None) return decision;
    const { records, reply } = this.alsoDropping(key, decision, () => true);
    return { records, reply: hasRetries ? UNFINISHED : reply };
  }

  deleteOffsets(
    key: GroupKey,
    deletions: readonly TopicDeletion[],
  ): Decision<OffsetsTopicRecord, OffsetDeleteReply | typeof UNFINISHED> {
    this.revive(key);
    const decision = this.groups.deleteOffsets(key, deletions);
    const { reply } = decision;
    if (reply === UNFINISHED || !('topics' in reply)) return decision;
    if (!this.pending.has(key) && !this.retries.isWaiting(key)) return decision;
    const places = new Set<string>();
    for (const { name, partitions } of reply.topics) {
      const topicId = this.view.topic(key.tenant, name)?.topicId ?? '';
      for (const { partitionIndex, errorCode } of partitions)
        if (errorCode === ErrorCode.None) places.add(placeOf({ topicId, partitionIndex }));
    }
    const dropped = this.alsoDropping(key, decision, (place) => places.has(place));
    if (dropped.reply === UNFINISHED) return dropped;
    const erased = this.erasing(key, 'offset_deleted', this.retries.deletionsOfPlaces(key, places), reply);
    return { records: [...dropped.records, ...erased.records], reply: erased.reply };
  }

  /**
   * One step of a reset, which gives `reply` if it is the last. All that could undo the reset goes first, in as many
   * steps as that takes, and then the offsets move together.
   */
  resetOffsets<Reply>(
    key: GroupKey,
    offsets: readonly OffsetRecord[],
    reply: Reply,
  ): Decision<OffsetsTopicRecord, Reply | ErrorCode | typeof UNFINISHED> {
    this.revive(key);
    const records = this.groups.prepareReset(key);
    if (typeof records === 'number') return { records: [], reply: records };
    const places = new Set(offsets.map(placeOf));
    const dropping = (first: readonly GroupRecord[]) =>
      this.alsoDropping<Reply | ErrorCode>(key, { records: first, reply }, (place) => places.has(place));
    const whole = dropping([...records, ...offsets]);
    return whole.reply === UNFINISHED ? { ...dropping(records), reply: UNFINISHED } : whole;
  }

  /** One step of erasing a tenant's groups and offsets. The reply says whether nothing is left. */
  eraseTenant(tenant: string): Decision<OffsetsTopicRecord, boolean> {
    const { groups, pending, retries } = this;
    function* deletions(): Generator<OffsetsTopicRecord> {
      yield* pending.deletionsOf(tenant);
      yield* groups.deletionsOf(tenant);
      yield* retries.deletionsOfTenant(tenant);
    }
    return groups.disbandGroupsOf(tenant) ? erasureStep(deletions()) : { records: [], reply: false };
  }

  /** One step of deleting retries. It gives `reply` if it was the last. */
  private erasing<Reply>(
    key: GroupKey,
    loss: Loss,
    deletions: Iterable<RetryRecord>,
    reply: Reply,
  ): Decision<OffsetsTopicRecord, Reply | typeof UNFINISHED> {
    const { records, reply: isLast } = erasureStep(deletions);
    this.retries.observer.dropped(key, loss, records.filter(({ kind }) => kind === 'waiting').length);
    return { records, reply: isLast === true ? reply : UNFINISHED };
  }

  /** Extends a deletion to open transactions, whose commits would otherwise bring the offsets back. */
  private alsoDropping<Reply>(
    key: GroupKey,
    { records, reply }: Decision<GroupRecord, Reply | typeof UNFINISHED>,
    isDropped: (place: string) => boolean,
  ): Decision<OffsetsTopicRecord, Reply | typeof UNFINISHED> {
    const roomBytes = GROUP_RECORDS_BYTES_MAX - records.length * recordBytes(key.tenant, key.groupId);
    const dropped = this.pending.dropping(key, isDropped, roomBytes);
    return { records: [...records, ...dropped.records], reply: dropped.isComplete ? reply : UNFINISHED };
  }

  /** A group that has nothing but pending offsets has no record of its own, so a sweep or a new coordinator forgets it. */
  private revive(key: GroupKey): void {
    if (this.pending.has(key)) this.groups.revive(key);
  }
}
