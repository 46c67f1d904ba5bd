import { ErrorCode } from '../../../wire/errors.js';
import type { TransactionMarker } from '../../../wire/transaction-marker.js';
import type { Decision, StateMachine } from '../state-machine.js';
import type { GroupMachine } from './machine.js';
import type { MemberClaim } from './messages.js';
import { type OffsetRecord, PendingOffsets, type PendingRecord } from './pending-offsets.js';
import type { GroupKey, GroupRecord } from './records.js';

export type OffsetsTopicRecord = GroupRecord | PendingRecord;

const OUTSIDER: MemberClaim = { memberId: '', groupInstanceId: null, generationId: -1 };

/** All that a partition of the offsets topic holds: its groups, and the offsets that wait for a transaction to end. */
export class OffsetsMachine implements StateMachine<OffsetsTopicRecord> {
  readonly pending = new PendingOffsets();

  constructor(readonly groups: GroupMachine) {}

  replay(record: OffsetsTopicRecord): void {
    if (record.kind === 'pending') this.pending.replay(record);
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
      // Brings the group back if it has been deleted since.
      this.groups.commit(pending.key, OUTSIDER, []);
      for (const offset of commit.offsets.values())
        records.push({ ...offset, value: { ...offset.value!, committedAtMs: wallMs } });
    }
    return { records, reply: ErrorCode.None };
  }
}
