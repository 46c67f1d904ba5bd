// What a reported failure does.
import type { DecodedRecord } from '../../../wire/records.js';
import { type RetryContext, roomIn, type Site, SLACK_BYTES, SLACK_RECORDS } from './context.js';
import type { Lane } from './lane.js';
import type { Entry } from './queue.js';
import type { Attempt, Order, RetryRecord, Status } from './records.js';
import { afterFailure, type Failure, keyIdOf, orderUnder, waitingOf, withAttempt } from './rules.js';
import { passes } from './sifting.js';

export interface FailureReport extends Failure {
  readonly memberId: string;
  readonly offset: number;
  /** From its topic. Not needed for a record that already waits. */
  readonly record: DecodedRecord | undefined;
  /** As stored at the log offset `historyAt`. */
  readonly history: readonly Attempt[];
  readonly historyAt: number;
  /** The offsets that the broker has handed to this member and that the group has yet to commit. */
  readonly handedOut: { readonly fromOffset: number; readonly toOffset: number };
}

/** Where a record stands. Without a status, it waits behind an earlier one. */
export interface Standing {
  readonly order: Order;
  readonly status: Status | undefined;
}

/** 'stale' means that the report was prepared for another state, and must be prepared again. */
export type FailReply = Standing | 'stale' | 'full';

export interface Failing {
  readonly records: RetryRecord[];
  readonly reply: FailReply;
}

export function fail(context: RetryContext, site: Site, report: FailureReport): Failing {
  const { key, topicId, partitionIndex, topicRevision } = site;
  const { offset, record, memberId, handedOut } = report;
  const lane = context.store.lane(key, site);
  const entry = lane?.entries.get(offset);
  if (entry !== undefined) return failAgain(context, site, entry, report);
  if (record === undefined) return { records: [], reply: 'stale' };
  const room = roomIn(context, site, lane);
  if (room.recordCount + SLACK_RECORDS <= 0 || room.sizeBytes + SLACK_BYTES <= 0) return { records: [], reply: 'full' };

  const keyId = keyIdOf(record.key);
  const order = lane?.queueFor(keyId)?.order ?? orderUnder(site.rules, keyId);
  const value = waitingOf(key, record, { order, keyId, firstSeenAtMs: context.wallMs(), topicRevision });
  const records: RetryRecord[] = [{ kind: 'waiting', key, topicId, partitionIndex, offset, value }];
  // It had no business being tried before the earlier one, so the attempt is not held against it.
  if (lane !== undefined && !passes(lane, offset, keyId)) {
    context.events.count(key, 'held', 1);
    return { records, reply: { order, status: undefined } };
  }
  withdraw(lane, keyId, offset);
  const status = attempt(context, site, undefined, { ...report, history: [] }, records);
  const fromOffset = Math.max(offset + 1, handedOut.fromOffset);
  if (order !== 'none' && fromOffset < handedOut.toOffset) {
    const debt = {
      memberId,
      fromOffset: Math.min(fromOffset, lane?.debt?.fromOffset ?? Infinity),
      toOffset: Math.max(handedOut.toOffset, lane?.debt?.toOffset ?? 0),
    };
    records.push({ kind: 'debt', key, topicId, partitionIndex, value: debt });
  }
  return { records, reply: { order, status } };
}

/** A report about a record that is not the member's to try is a repeat of an earlier one, and changes nothing. */
function failAgain(context: RetryContext, site: Site, entry: Entry, report: FailureReport): Failing {
  const { order, status, queue, offset } = entry;
  const lease = queue?.lease;
  const isLent = lease?.memberId === report.memberId && offset <= lease.throughOffset;
  // A new coordinator does not know what its predecessor had handed out.
  const isDue = queue?.head === entry && (status?.dueAtMs ?? 0) <= context.wallMs();
  if (status?.state === 'dead' || !(isLent || isDue)) return { records: [], reply: { order, status } };
  if (entry.historyAt !== report.historyAt) return { records: [], reply: 'stale' };
  if (lease !== undefined) lease.throughOffset = Math.min(lease.throughOffset, offset - 1);
  const records: RetryRecord[] = [];
  return { records, reply: { order, status: attempt(context, site, status, report, records) } };
}

/** The member drops the later records of the queue that it holds, so no commit may settle them. */
function withdraw(lane: Lane | undefined, keyId: string | null, offset: number): void {
  const lease = lane?.queueFor(keyId)?.lease;
  if (lease !== undefined) lease.throughOffset = Math.min(lease.throughOffset, offset - 1);
}

function attempt(
  context: RetryContext,
  site: Site,
  before: Status | undefined,
  report: FailureReport,
  records: RetryRecord[],
): Status {
  const { key, topicId, partitionIndex } = site;
  const { offset, error, errorClass } = report;
  const nowMs = context.wallMs();
  const moment = { nowMs, jitter: context.jitter(), serial: context.store.lastLogOffset + 1 };
  const { status, cause } = afterFailure(before, report, site.rules, moment);
  const history = withAttempt(report.history, { atMs: nowMs, errorClass, error });
  records.push(
    { kind: 'status', key, topicId, partitionIndex, offset, value: status },
    { kind: 'history', key, topicId, partitionIndex, offset, value: history },
  );
  context.events.count(key, 'failed', 1);
  if (cause !== undefined) context.events.died(key, site, offset, cause);
  return status;
}

/** Makes dead letters of records that their partition lost before all their parts were copied, so that someone is told. */
export function bury(context: RetryContext, site: Site, lost: readonly Entry[]): RetryRecord[] {
  const lane = context.store.lane(site.key, site);
  const failure = { error: '', errorClass: 'BodyLost', isRetriable: false };
  const moment = { nowMs: context.wallMs(), jitter: 0, serial: context.store.lastLogOffset + 1 };
  return lost.flatMap((entry) => {
    if (lane?.entries.get(entry.offset) !== entry || entry.queue === undefined) return [];
    context.events.died(site.key, site, entry.offset, 'not_retriable');
    return lane.statusRecord(entry, afterFailure(entry.status, failure, site.rules, moment).status);
  });
}
