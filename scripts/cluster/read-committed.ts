import { batchBaseOffset, batchIsControl, batchProducerId } from '../../wire/batch.js';

export interface AbortedTransaction {
  readonly producerId: number;
  readonly firstOffset: number;
}

/** The batches of one partition's reply that a `read_committed` consumer delivers. */
export function committedBatches(batches: readonly Buffer[], aborted: readonly AbortedTransaction[]): Buffer[] {
  // Kafka lists them by their ends.
  const upcoming = aborted.toSorted((one, other) => other.firstOffset - one.firstOffset);
  const aborting = new Set<number>();
  return batches.filter((batch) => {
    while (upcoming.length > 0 && upcoming.at(-1)!.firstOffset <= batchBaseOffset(batch, 0))
      aborting.add(upcoming.pop()!.producerId);
    if (batchIsControl(batch, 0)) aborting.delete(batchProducerId(batch, 0));
    return !batchIsControl(batch, 0) && !aborting.has(batchProducerId(batch, 0));
  });
}
