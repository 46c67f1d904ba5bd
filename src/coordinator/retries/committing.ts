// Commits by members that may hold redeliveries.
import { ErrorCode } from '../../../wire/errors.js';
import { UNFINISHED } from '../groups/deletion.js';
import type { GroupMachine } from '../groups/machine.js';
import type { CommitClaim } from '../groups/messages.js';
import type { OffsetsTopicRecord } from '../groups/offsets-machine.js';
import { type OffsetRecord, placeOf } from '../groups/pending-offsets.js';
import type { GroupKey } from '../groups/records.js';
import type { Decision } from '../state-machine.js';
import { type RetryContext, STEP_RECORDS } from './context.js';
import type { Lane } from './lane.js';
import { settleByCommit } from './lending.js';
import type { Entry } from './queue.js';

/** The highest offset of each partition, if it is beyond what the group has committed. */
export function advancing(groups: GroupMachine, offsets: readonly OffsetRecord[]): OffsetRecord[] {
  const highest = new Map<string, OffsetRecord>();
  for (const record of offsets) {
    const place = placeOf(record);
    const known = highest.get(place)?.value!.offset ?? groups.committedOffset(record.key, record) ?? -1;
    if (record.value!.offset > known) highest.set(place, record);
  }
  return [...highest.values()];
}

/**
 * Moves the group on, never back, and settles the redeliveries that the offsets name. A partition may be named several
 * times. It is to be run again, once any debts are paid, if it is UNFINISHED.
 */
export function commit(
  context: RetryContext,
  groups: GroupMachine,
  key: GroupKey,
  claim: CommitClaim,
  offsets: readonly OffsetRecord[],
): Decision<OffsetsTopicRecord, ErrorCode | typeof UNFINISHED> {
  // A commit is never parked.
  const reply = groups.commit(key, claim, offsets).reply as ErrorCode;
  if (reply !== ErrorCode.None) return { records: [], reply };
  const settled = new Map<Entry, Lane>();
  for (const record of offsets) {
    const lane = context.store.lane(key, record);
    if (lane === undefined) continue;
    if (lane.debt !== undefined) return { records: [], reply: UNFINISHED };
    settleByCommit(lane, claim.memberId, record.value!.offset, settled);
  }
  const records: OffsetsTopicRecord[] = [];
  for (const [entry, lane] of settled) {
    // Only the parts of large bodies come to this many.
    if (records.length > 3 * STEP_RECORDS) return { records, reply: UNFINISHED };
    records.push(...lane.deletionsOf(entry));
    context.events.count(key, 'settled', 1);
  }
  // So that no operation outgrows a batch, offsets share one with a few settlements only.
  if (settled.size >= STEP_RECORDS || (settled.size > 0 && offsets.length > STEP_RECORDS))
    return { records, reply: UNFINISHED };
  return { records: [...records, ...advancing(groups, offsets)], reply };
}
