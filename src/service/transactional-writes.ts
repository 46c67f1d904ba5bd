// Whether a batch may be appended, as far as transactions go. The first batch of a transaction in a partition needs
// the coordinator's word that a marker will follow it. The rest are covered by the same marker.
import { BATCH_HEADER_BYTES, batchIsTransactional, batchProducerEpoch, batchProducerId } from '../../wire/batch.js';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { PartitionInfo } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import type { Locator } from './locator.js';
import type { TransactionService } from './transactions.js';
import type { Write } from './write.js';

/** Producers with an open transaction are never forgotten, so they may be only some of those that a partition keeps. */
const OPEN_TRANSACTIONS_PER_PARTITION_MAX = 20_000;
export const ASK_COORDINATOR = Symbol('ask the coordinator');

export interface TransactionOptions {
  readonly transactionalId: string | null;
  /** In version 2 of the protocol, a write itself adds its partition to the transaction. */
  readonly addsPartitions: boolean;
}

const REASONS = new Map<ErrorCode, Refusal>([
  [
    ErrorCode.CoordinatorNotAvailable,
    new Refusal(ErrorCode.NotEnoughReplicas, "The transaction's coordinator cannot be reached"),
  ],
  [
    ErrorCode.ProducerFenced,
    new Refusal(ErrorCode.InvalidProducerEpoch, 'The transactional id has moved on to another epoch'),
  ],
  [
    ErrorCode.TransactionAbortable,
    new Refusal(ErrorCode.TransactionAbortable, 'A partition of the request was not added to the transaction'),
  ],
  [ErrorCode.PolicyViolation, new Refusal(ErrorCode.PolicyViolation, 'The transaction has too many partitions')],
]);

/** For a checked batch. `NotEnoughReplicas` is the one refusal that passes. */
export function judgeTransactional(
  write: Write,
  { producers, info }: Partition,
  { transactionalId }: TransactionOptions,
): Refusal | typeof ASK_COORDINATOR | undefined {
  const { batch, admission } = write;
  const { transactions } = producers;
  const isTransactional = batchIsTransactional(batch, 0);
  if (!isTransactional && transactions === undefined) return undefined;
  const producerId = batchProducerId(batch, 0);
  const isOpen = transactions !== undefined && transactions.firstOffsetOf(producerId) >= 0;
  if (!isTransactional) {
    return isOpen
      ? new Refusal(
          ErrorCode.InvalidTxnState,
          `Producer ${producerId} has a transaction open, but the batch is not part of one`,
        )
      : undefined;
  }
  if (transactionalId === null) {
    return new Refusal(ErrorCode.TransactionalIdAuthorizationFailed, 'A transactional batch needs a transactional id');
  }
  if (isOpen && producers.epochOf(producerId) === batchProducerEpoch(batch, 0)) return undefined;
  // A retry and a batch out of order append nothing, and have their own answers.
  if (producers.judge(batch).kind !== 'next') return undefined;
  // The topic may have been deleted and made again since, and no marker would come to the new one.
  if (admission?.logId !== info.logId) return ASK_COORDINATOR;
  if (admission.errorCode !== ErrorCode.None) {
    return (
      REASONS.get(admission.errorCode) ??
      new Refusal(admission.errorCode, `Producer ${producerId} does not hold the transactional id`)
    );
  }
  if (transactions === undefined) return undefined;
  if (transactions.lastMarkerOf(producerId).serial >= admission.serial) {
    // A replaced coordinator may have named the transaction before the one that this batch belongs to.
    if (!admission.isCurrent) return ASK_COORDINATOR;
    return new Refusal(ErrorCode.InvalidTxnState, 'The transaction ended before the batch could be appended');
  }
  if (isOpen)
    return new Refusal(
      ErrorCode.InvalidTxnState,
      `Producer ${producerId} has a transaction open from an earlier epoch`,
    );
  if (transactions.openCount < OPEN_TRANSACTIONS_PER_PARTITION_MAX) return undefined;
  return new Refusal(
    ErrorCode.PolicyViolation,
    `The partition has ${OPEN_TRANSACTIONS_PER_PARTITION_MAX} open transactions`,
  );
}

/** Asks once for the first of the writes, and for all the others that are from its producer. */
export async function askCoordinator(
  { locator, transactions }: { readonly locator: Locator; readonly transactions: Pick<TransactionService, 'admit'> },
  tenant: string,
  writes: readonly Write[],
  { transactionalId, addsPartitions }: TransactionOptions,
): Promise<void> {
  const producerId = batchProducerId(writes[0]!.batch, 0);
  const producerEpoch = batchProducerEpoch(writes[0]!.batch, 0);
  const asked = new Map<Write, PartitionInfo>();
  for (const write of writes) {
    const { batch } = write;
    const isSame =
      batch.length >= BATCH_HEADER_BYTES &&
      batchProducerId(batch, 0) === producerId &&
      batchProducerEpoch(batch, 0) === producerEpoch;
    const partition = isSame ? locator.find(tenant, write) : undefined;
    if (typeof partition === 'object') asked.set(write, partition.info);
  }
  const claim = { transactionalId: transactionalId!, producerId, producerEpoch };
  // Only a second question pays for the round that shows who coordinates.
  const isCurrent = writes[0]!.admission !== undefined;
  const admission = await transactions.admit(tenant, claim, [...asked.values()], {
    adds: addsPartitions,
    mustBeCurrent: isCurrent,
  });
  for (const [write, { logId }] of asked) write.admission = { ...admission, logId, isCurrent };
}
