// Repairing damage from other copies. One leader writes each epoch, so a record with the same offset and epoch is the
// same record on every copy. Borrowing therefore needs no leader, and works on entries that are not committed.
import { batchEndOffset, batchSizeBytes } from '../../wire/batch.js';
import { mayLend } from '../storage/compaction/progress.js';
import { epochOfRecord, markerAfter } from '../storage/epochs.js';
import { isIntactBatch } from '../storage/intact-batch.js';
import type { Log } from '../storage/log.js';
import type { Borrow, Lent } from './messages.js';

const LEND_BYTES = 256 * 1024;

export function borrowRequest({ state }: Log, offset: number, endOffset: number): Borrow {
  return {
    kind: 'borrow',
    logId: state.identity.logId,
    epoch: epochOfRecord(state.markers, offset),
    offset,
    endOffset,
    cleanOffset: state.compaction.cleanOffset,
    horizonOffset: state.compaction.horizonOffset,
  };
}

export async function lend(log: Log | undefined, request: Borrow): Promise<Lent> {
  const { epoch, offset, endOffset } = request;
  const nothing: Lent = { kind: 'lent', batchesBase64: null };
  if (log === undefined || !mayLend(log.state.compaction, request, offset)) return nothing;
  const { state } = log;
  if (offset < state.startOffset || offset >= state.endOffset || epochOfRecord(state.markers, offset) !== epoch)
    return nothing;
  const end = Math.min(endOffset, markerAfter(state.markers, epoch)?.offset ?? state.endOffset);
  // Damage on this side has been noted by the read, and the borrower will ask someone else.
  const slice = await log.read(offset, end, LEND_BYTES).catch(() => undefined);
  return slice === undefined
    ? nothing
    : { kind: 'lent', batchesBase64: Buffer.concat(slice.chunks).toString('base64') };
}

/** The batches, if they are exactly what was asked for. */
export function batchesLent({ epoch, offset, endOffset }: Borrow, { batchesBase64 }: Lent): Buffer | undefined {
  const batches = Buffer.from(batchesBase64 ?? '', 'base64');
  let next = offset;
  for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
    if (!isIntactBatch(batches, at, batches.length, next, epoch)) return undefined;
    next = batchEndOffset(batches, at);
  }
  return next > offset && next <= endOffset ? batches : undefined;
}
