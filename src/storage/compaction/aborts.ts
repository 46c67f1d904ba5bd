import { batchBaseOffset, batchIsTransactional, batchProducerId } from '../../../wire/batch.js';
import { lastIndexAtMost } from '../search.js';

export interface AbortedTransaction {
  readonly producerId: number;
  readonly firstOffset: number;
  readonly markerOffset: number;
}

/** Tells which batches belong to aborted transactions. */
export class Aborts {
  private readonly byProducer = new Map<number, { firstOffsets: number[]; markerOffsets: number[] }>();

  constructor(aborts: readonly AbortedTransaction[]) {
    for (const { producerId, firstOffset, markerOffset } of aborts.toSorted((a, b) => a.firstOffset - b.firstOffset)) {
      const own = this.byProducer.get(producerId) ?? { firstOffsets: [], markerOffsets: [] };
      this.byProducer.set(producerId, own);
      own.firstOffsets.push(firstOffset);
      own.markerOffsets.push(markerOffset);
    }
  }

  include(buffer: Buffer, at: number): boolean {
    const own = batchIsTransactional(buffer, at) ? this.byProducer.get(batchProducerId(buffer, at)) : undefined;
    if (own === undefined) return false;
    const offset = batchBaseOffset(buffer, at);
    return offset < (own.markerOffsets[lastIndexAtMost(own.firstOffsets, offset)] ?? -1);
  }
}
