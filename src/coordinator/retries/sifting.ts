// Sets aside the records that must not overtake an earlier one.
import type { RecordScan } from '../../../wire/record-scan.js';
import type { DecodedRecord } from '../../../wire/records.js';
import {
  isFull,
  type RetryContext,
  roomIn,
  type Site,
  SLACK_BYTES,
  SLACK_RECORDS,
  STEP_BYTES,
  STEP_RECORDS,
} from './context.js';
import type { Lane } from './lane.js';
import type { RetryRecord } from './records.js';
import { keyIdOf, PLAIN_KEY_BYTES_MAX, waitingOf } from './rules.js';

export interface Sifting {
  /** How many of the records have been judged. The rest are as if they had not been read. */
  readonly judgedCount: number;
  /** The offsets among them that are not for the consumer now. Ascending. */
  readonly withheld: number[];
  /** It stopped for want of room or because the partition waits, and not just to keep the step short. */
  readonly isPaused: boolean;
  readonly records: RetryRecord[];
}

/** Whether a member that has read up to `position` gets nothing new. What lies below a waiting record it still gets. */
export function isPaused(context: RetryContext, site: Site, position: number): boolean {
  const lane = context.store.lane(site.key, site);
  return lane !== undefined && position > lane.lastOffset && (lane.whole !== undefined || isFull(context, site, lane));
}

/** Whether `sift` would let the record through. It decides nothing, and costs the same however many records wait. */
export function passes(lane: Lane, offset: number, keyId: string | null): boolean {
  if (offset <= lane.lastOffset && lane.entries.has(offset)) return false;
  const queue = lane.queueFor(keyId);
  return queue === undefined || offset < queue.head!.offset;
}

/** As `passes`, for each of the records. It decodes none if it can see them in place. */
export function allPass(lane: Lane, stretch: Stretch): boolean {
  if (stretch.every === undefined)
    return stretch.records.every(({ offset, key }) => passes(lane, offset, keyIdOf(key)));
  return stretch.every((scan) => passesInPlace(lane, scan));
}

/** The records that `sift` has to see now. Unless the partition is paused, it decodes only those that do not pass. */
export function suspectsIn(context: RetryContext, site: Site, stretch: Stretch): readonly DecodedRecord[] {
  const lane = context.store.lane(site.key, site);
  if (lane === undefined || stretch.except === undefined || isPaused(context, site, Infinity)) return stretch.records;
  return stretch.except((scan) => passesInPlace(lane, scan));
}

function passesInPlace(lane: Lane, { offset, records, keyAt, keyBytes }: RecordScan): boolean {
  const isSuspect =
    lane.pausedKeys.size > 0 &&
    keyBytes >= 0 &&
    (keyBytes > PLAIN_KEY_BYTES_MAX || lane.keyFilter.mayHave(records, keyAt, keyBytes));
  return passes(lane, offset, isSuspect ? keyIdOf(records.subarray(keyAt, keyAt + keyBytes)) : null);
}

/** `isOwed` is for records that a member already has, which no pause can keep from it any more. */
export function sift(context: RetryContext, site: Site, read: readonly DecodedRecord[], isOwed = false): Sifting {
  const { key, topicId, partitionIndex, topicRevision } = site;
  const lane = context.store.lane(key, site);
  const withheld: number[] = [];
  const records: RetryRecord[] = [];
  const stop = (judgedCount: number, paused: boolean): Sifting => ({
    judgedCount,
    withheld,
    isPaused: paused,
    records,
  });
  if (lane === undefined) return stop(read.length, false);

  const room = roomIn(context, site, lane);
  const recordsLeft = room.recordCount + (isOwed ? SLACK_RECORDS : 0);
  const bytesLeft = room.sizeBytes + (isOwed ? SLACK_BYTES : 0);
  const isClosed = !isOwed && lane.whole !== undefined;
  const mayHold = isOwed || !(isClosed || context.isOverStorageQuota(key.tenant));
  const firstSeenAtMs = context.wallMs();
  let sizeBytes = 0;
  for (let index = 0; index < read.length; index++) {
    const record = read[index]!;
    const { offset } = record;
    const hasRoom = records.length < recordsLeft && sizeBytes < bytesLeft;
    if (!isOwed && offset > lane.lastOffset && (isClosed || !hasRoom)) return stop(index, true);
    const keyId = keyIdOf(record.key);
    if (passes(lane, offset, keyId)) continue;
    if (!lane.entries.has(offset)) {
      if (!mayHold || !hasRoom) return stop(index, true);
      if (records.length === STEP_RECORDS || sizeBytes >= STEP_BYTES) return stop(index, false);
      const value = waitingOf(key, record, { order: lane.queueFor(keyId)!.order, keyId, firstSeenAtMs, topicRevision });
      records.push({ kind: 'waiting', key, topicId, partitionIndex, offset, value });
      sizeBytes += value.sizeBytes;
    }
    withheld.push(offset);
  }
  return stop(read.length, false);
}

/** Consecutive records of a partition, and the offset after them. */
export interface Stretch {
  readonly records: readonly DecodedRecord[];
  readonly nextOffset: number;
  every?(test: (scan: RecordScan) => boolean): boolean;
  except?(test: (scan: RecordScan) => boolean): DecodedRecord[];
}

/**
 * One step of paying a lane's debt, with a stretch that was read from `readOffset`. If there is no room even in the
 * slack, the debt is written off and its member must be expelled: the group has not committed past it, so the next
 * owner reads those records again.
 */
export function payDebt(
  context: RetryContext,
  site: Site,
  stretch: Stretch,
  readOffset: number,
): { records: RetryRecord[]; expelledId?: string } {
  const lane = context.store.lane(site.key, site);
  const debt = lane?.debt;
  if (lane === undefined || debt === undefined || debt.fromOffset < readOffset) return { records: [] };
  const owed = stretch.records.filter(({ offset }) => offset >= debt.fromOffset && offset < debt.toOffset);
  const { judgedCount, isPaused: isStuck, records } = sift(context, site, owed, true);
  context.events.count(site.key, 'held', records.length);
  const nextOffset = owed[judgedCount]?.offset ?? Math.max(debt.fromOffset, stretch.nextOffset);
  records.push(lane.debtRecord(isStuck || nextOffset >= debt.toOffset ? null : { ...debt, fromOffset: nextOffset }));
  return isStuck ? { records, expelledId: debt.memberId } : { records };
}
