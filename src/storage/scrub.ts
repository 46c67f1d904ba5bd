import { bufferPool } from '../platform/buffer-pool.js';
import { SegmentDamageError } from './errors.js';
import type { Log } from './log.js';

const STEP_BYTES = 1024 * 1024;
/** A read costs about this much however little it returns. */
const STEP_BYTES_MIN = 16 * 1024;

/** Reads every segment back in turn, so that damage is found while other copies can still repair it. */
export class Scrub {
  private steps: AsyncGenerator<number> | undefined;
  private restedMs = 0;
  private creditBytes = 0;

  constructor(
    private readonly logs: ReadonlyMap<number, Log>,
    private readonly intervalMs: number,
    private readonly bytesPerSecond: number,
  ) {}

  /** Does as much as `elapsedMs` has earned. Reading notes any damage that it meets. */
  async advance(elapsedMs: number): Promise<void> {
    if (this.steps === undefined && (this.restedMs += elapsedMs) < this.intervalMs) return;
    const steps = (this.steps ??= this.pass());
    this.creditBytes += (this.bytesPerSecond * elapsedMs) / 1000;
    while (this.creditBytes > 0) {
      const step = await steps.next();
      if (step.done === true) {
        this.steps = undefined;
        this.restedMs = this.creditBytes = 0;
      } else this.creditBytes -= Math.max(step.value, STEP_BYTES_MIN);
    }
  }

  /** Yields the size of each read. */
  private async *pass(): AsyncGenerator<number> {
    for (const log of this.logs.values()) {
      const { state } = log;
      const endOffset = state.flushedOffset;
      let offset = 0;
      while (
        !log.deleted &&
        (offset = Math.max(offset, state.startOffset)) < Math.min(endOffset, state.flushedOffset)
      ) {
        try {
          const slice = await log.readSegment(state.segmentHolding(offset), offset, endOffset, STEP_BYTES);
          offset = slice.endOffset;
          bufferPool.give(slice.pooled!);
          yield slice.sizeBytes;
        } catch (error) {
          if (!(error instanceof SegmentDamageError)) throw error;
          offset = Math.max(offset, error.toOffset) + 1;
          yield STEP_BYTES;
        }
      }
    }
  }
}
