import { committedBatches } from '../../scripts/cluster/read-committed.js';
import { batchBaseOffset, batchCrcMatches, batchEndOffset, BatchField, batchRecordCount } from '../../wire/batch.js';
import { splitBatches } from '../../wire/records.js';
import type { Checker } from '../driver/fetcher.js';
import { expectEqual } from '../timings/replies.js';

/** What the transactions on a topic were told, which is what a `read_committed` consumer must find. */
export class Ledger {
  /** By partition, the end of its last batch, committed or not. */
  readonly endOffsets: number[];
  /** By partition and offset. */
  readonly #committedCrcs: Map<number, number>[];

  constructor(partitionCount: number) {
    this.endOffsets = Array.from({ length: partitionCount }, () => 0);
    this.#committedCrcs = this.endOffsets.map(() => new Map());
  }

  add(partition: number, offset: number, batch: Buffer, isCommitted: boolean): void {
    this.endOffsets[partition] = Math.max(this.endOffsets[partition]!, offset + batchRecordCount(batch, 0));
    if (isCommitted) this.#committedCrcs[partition]!.set(offset, batch.readInt32BE(BatchField.Crc));
  }

  /** For one reading from the start. `finish` throws if a committed batch was not delivered. */
  newChecker(): Checker & { finish(): void } {
    const nextOffsets = this.endOffsets.map(() => 0);
    const due = this.#committedCrcs.map((crcs) => crcs.size);
    return {
      isolationLevel: 1,
      nextOffset: (partition) => nextOffsets[partition]!,
      accept: (partition, records, aborted) => {
        const batches = splitBatches(records);
        for (const batch of batches) {
          expectEqual('the offset of a batch', batchBaseOffset(batch, 0), nextOffsets[partition]!);
          nextOffsets[partition] = batchEndOffset(batch, 0);
        }
        for (const batch of committedBatches(batches, aborted ?? [])) {
          const offset = batchBaseOffset(batch, 0);
          const crc = this.#committedCrcs[partition]!.get(offset);
          if (crc !== batch.readInt32BE(BatchField.Crc) || !batchCrcMatches(batch, 0)) {
            throw new Error(`partition ${partition}, offset ${offset}: no such batch was committed`);
          }
          due[partition]!--;
        }
      },
      finish: () => due.forEach((count) => expectEqual('committed batches left unread', count, 0)),
    };
  }
}
