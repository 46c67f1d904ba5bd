import { batchBaseOffset } from '../../../wire/batch.js';
import { deflateRecords, inflateRecords } from '../../../wire/records.js';
import { type Clock, nextTurn, sleep } from '../../platform/clock.js';
import type { Workshop } from './survey.js';

/** About a millisecond of reading records. */
const TURN_BYTES = 1024 * 1024;
/** Against reading the same bytes. */
const INFLATE_COST = 4;
const DEFLATE_COST = 32;
const CODEC_SETUP_BYTES = 1024;
/** Shorter waits are saved up. */
const SLEEP_MS_MIN = 10;
/** Longer waits are taken in parts, because a timer keeps a stopped node's process alive. */
const SLEEP_MS_MAX = 250;

/** The log holds something that cannot be compacted. Nothing is lost. */
export class UncompactableError extends Error {}

/** Keeps compaction to short turns of the event loop, and to its share of the disk. */
export class PacedWorkshop implements Workshop {
  private turnBytes = 0;
  private paidUntilMs = 0;

  constructor(
    private readonly clock: Clock,
    private readonly bytesPerSecond: number,
    /** What any replica has the memory to take. */
    private readonly batchBytesMax: number,
    private readonly isStopped: () => boolean,
  ) {}

  async inflate(batch: Buffer): Promise<Buffer> {
    const records = await inflateRecords(batch).catch(giveUp);
    await this.worked(INFLATE_COST * (records.length + CODEC_SETUP_BYTES));
    return records;
  }

  async deflate(header: Buffer, records: Buffer): Promise<Buffer> {
    const batch = await deflateRecords(header, records).catch(giveUp);
    if (batch.length > this.batchBytesMax) {
      throw new UncompactableError(
        `the batch at offset ${batchBaseOffset(header, 0)} takes ${batch.length} bytes when it is compressed again, ` +
          `and the limit is ${this.batchBytesMax}. A larger memory.budget.bytes raises the limit`,
      );
    }
    await this.worked(DEFLATE_COST * (records.length + CODEC_SETUP_BYTES));
    return batch;
  }

  pause(): Promise<void> {
    this.turnBytes = 0;
    return nextTurn(this.clock);
  }

  /** Call for every read and write. */
  async transferred(bytes: number): Promise<void> {
    const nowMs = this.clock.monotonicMs();
    this.paidUntilMs = Math.max(this.paidUntilMs, nowMs - SLEEP_MS_MIN) + (1000 * bytes) / this.bytesPerSecond;
    for (let owedMs = this.paidUntilMs - nowMs; owedMs >= SLEEP_MS_MIN && !this.isStopped(); owedMs -= SLEEP_MS_MAX)
      await sleep(this.clock, Math.min(owedMs, SLEEP_MS_MAX));
    await this.worked(bytes);
  }

  private async worked(bytes: number): Promise<void> {
    if ((this.turnBytes += bytes) >= TURN_BYTES) await this.pause();
  }
}

/** The same batch may end the codec's thread at every attempt, so stopping the node would keep it down. */
function giveUp(cause: unknown): never {
  throw new UncompactableError(`a batch cannot be decompressed or compressed: ${String(cause)}`, { cause });
}
