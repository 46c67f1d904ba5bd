// Asking a log which of its transactions were aborted. Ranges must lie below the last stable offset.
import {
  batchBaseOffset,
  batchIsControl,
  batchIsTransactional,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
} from '../../wire/batch.js';
import { readMarkerPage } from '../../wire/transaction-marker.js';
import { assert } from '../platform/assert.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { addToList } from '../platform/lists.js';
import type { Log } from '../storage/log.js';
import { type AbortedTransaction, abortsOfPage } from './aborted-index.js';
import type { ProducerState } from './producer-state.js';

export const NONE_ABORTED: readonly AbortedTransaction[] = [];

type ReadableLog = Pick<Log<ProducerState>, 'state' | 'read' | 'deleted'>;

/** A transaction that ended before this has no aborted records left, and its marker may be gone. */
export function firstLiveMarkerOffset({ state }: Pick<Log, 'state'>): number {
  return Math.max(state.startOffset, state.compaction.horizonOffset);
}

/** As `abortedBetween`, or undefined if the answer needs a read. */
export function abortedInMemory(log: ReadableLog, from: number, to: number): readonly AbortedTransaction[] | undefined {
  const found = log.state.derived.transactions?.aborted.lookUp(from, to);
  if (found === undefined) return NONE_ABORTED;
  return found.pageOffsets.length === 0 ? found.held : undefined;
}

/**
 * The aborted transactions that overlap the offsets from `from` up to `to`, in no order. The answer holds only for
 * records that the log still has when it comes. Rejects as `Log.read` does.
 */
export async function abortedBetween(
  log: ReadableLog,
  from: number,
  to: number,
): Promise<readonly AbortedTransaction[]> {
  const found = log.state.derived.transactions?.aborted.lookUp(from, to);
  if (found === undefined) return NONE_ABORTED;
  const aborts = found.held;
  for (const offset of found.pageOffsets) {
    if (log.deleted || offset < firstLiveMarkerOffset(log)) continue;
    const { chunks, pooled } = await log.read(offset, offset + 1, 1);
    const batch = chunks[0];
    const isMarker = batch !== undefined && batchBaseOffset(batch, 0) === offset && batchRecordCount(batch, 0) === 1;
    assert(isMarker, `the page of aborted transactions at offset ${offset} is gone`);
    for (const aborted of abortsOfPage(readMarkerPage(batch))) {
      if (aborted.markerOffset >= from && aborted.firstOffset < to) aborts.push(aborted);
    }
    if (pooled !== undefined) bufferPool.give(pooled);
  }
  return aborts;
}

/**
 * What to tell a consumer that is sent `chunks`: the aborted transactions with records in them, each from its first
 * batch there and in that order. kafkajs takes up one entry for each record, so with entries from before the reply it
 * would deliver aborted records. And a transaction whose marker has been compacted away would hide later ones.
 */
export function abortedAmong(
  chunks: readonly Buffer[],
  candidates: readonly AbortedTransaction[],
): readonly AbortedTransaction[] {
  if (candidates.length === 0) return NONE_ABORTED;
  const latestFirst = new Map<number, AbortedTransaction[]>();
  for (const aborted of candidates.toSorted((a, b) => b.markerOffset - a.markerOffset))
    addToList(latestFirst, aborted.producerId, aborted);
  const found: AbortedTransaction[] = [];
  for (const chunk of chunks) {
    for (let at = 0; at < chunk.length; at += batchSizeBytes(chunk, at)) {
      if (!batchIsTransactional(chunk, at) || batchIsControl(chunk, at) || batchRecordCount(chunk, at) === 0) continue;
      const list = latestFirst.get(batchProducerId(chunk, at));
      if (list === undefined) continue;
      const offset = batchBaseOffset(chunk, at);
      while (list.length > 0 && list.at(-1)!.markerOffset < offset) list.pop();
      if (list.length > 0 && list.at(-1)!.firstOffset <= offset) found.push({ ...list.pop()!, firstOffset: offset });
    }
  }
  return found;
}
