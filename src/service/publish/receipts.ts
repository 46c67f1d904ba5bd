import { ErrorCode, errorName } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import type { Lot } from './batching.js';
import type { LotOutcome } from './leader-side.js';

export const STATUSES = ['refused', 'unknown', 'committed', 'duplicate'] as const;
const [REFUSED, UNKNOWN, COMMITTED, DUPLICATE] = [0, 1, 2, 3];

/** After these, the batch may still commit. */
export function isUnknown(errorCode: ErrorCode): boolean {
  return errorCode === ErrorCode.RequestTimedOut || errorCode === ErrorCode.NotEnoughReplicasAfterAppend;
}

/** What became of each message of a publication, by its place in the request. */
export class Receipts {
  readonly partitions: Int32Array;
  /** -1 unless it is stored. */
  readonly offsets: Float64Array;
  /** Indexes into STATUSES. */
  readonly statuses: Uint8Array;
  /** Why some message is not known to be stored, if one is not. */
  refusal: Refusal | undefined;

  constructor(count: number) {
    this.partitions = new Int32Array(count).fill(-1);
    this.offsets = new Float64Array(count).fill(-1);
    this.statuses = new Uint8Array(count).fill(REFUSED);
  }

  stored({ index, members }: Lot, { baseOffset, isDuplicate }: LotOutcome): void {
    const { partitions, offsets, statuses } = this;
    for (let delta = 0; delta < members.length; delta++) {
      const member = members[delta]!;
      partitions[member] = index;
      offsets[member] = baseOffset + delta;
      // A repeat that this node made is none of the client's.
      statuses[member] = isDuplicate === true && statuses[member] !== UNKNOWN ? DUPLICATE : COMMITTED;
    }
  }

  /** For every attempt that fails. A message that may be stored stays so, whatever later attempts are told. */
  failed({ index, members }: Lot, errorCode: ErrorCode): void {
    for (const member of members) {
      this.partitions[member] = index;
      if (isUnknown(errorCode)) this.statuses[member] = UNKNOWN;
    }
  }

  givenUp({ index }: Lot, { errorCode, message }: LotOutcome, isWritable: boolean): void {
    // Unless the topic is read-only, which no waiting mends, only quotas refuse a batch by policy.
    const isOverQuota = errorCode === ErrorCode.PolicyViolation && isWritable;
    const reported = isOverQuota ? ErrorCode.ThrottlingQuotaExceeded : errorCode;
    this.refusal ??= new Refusal(reported, `Partition ${index}: ${message ?? errorName(errorCode)}`);
  }
}
