import { MalformedMessageError, Reader } from '../../wire/reader.js';

const BUFFER_BYTES = 512 * 1024;
/** Above the longest header of a request with its transactional id. */
const LOOKAHEAD_BYTES = 80 * 1024;

/** One frame's bytes on their way from a socket to a reader that takes its time. It holds a fixed amount of them. */
export class Inflow {
  /** Wraps each wait for the client. */
  pace = (wait: Promise<void>): Promise<void> => wait;
  private readonly memory = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  private start = 0;
  private end = 0;
  private waiter: { readonly neededBytes: number; readonly wake: () => void } | undefined;

  constructor(
    /** Of the frame, that have not been consumed. */
    public leftBytes: number,
    private readonly wantMore: () => void,
    private readonly signal: AbortSignal,
  ) {
    signal.addEventListener('abort', () => this.waiter?.wake());
  }

  /** Returns how many of the bytes there was room for. */
  offer(bytes: Buffer): number {
    const count = bytes.copy(this.memory, this.end);
    this.end += count;
    if (this.waiter !== undefined && this.end - this.start >= this.waiter.neededBytes) this.waiter.wake();
    return count;
  }

  /** Consumes what `read` reads. `keep` is shown those bytes. */
  async parse<Result>(read: (reader: Reader) => Result, keep?: (bytes: Buffer) => void): Promise<Result> {
    await this.need(Math.min(LOOKAHEAD_BYTES, this.leftBytes));
    const reader = new Reader(this.memory, this.start, this.end);
    const result = read(reader);
    const bytes = this.consume(reader.position - this.start);
    keep?.(bytes);
    return result;
  }

  /** Each stretch is good until `use` has finished. */
  async pipe(sizeBytes: number, use: (bytes: Buffer) => void | Promise<void>): Promise<void> {
    if (sizeBytes > this.leftBytes) throw new MalformedMessageError('a batch is longer than its request');
    for (let left = sizeBytes; left > 0;) {
      await this.need(Math.min(left, BUFFER_BYTES / 2));
      const bytes = this.consume(Math.min(left, this.end - this.start));
      left -= bytes.length;
      await use(bytes);
    }
  }

  private consume(sizeBytes: number): Buffer {
    this.leftBytes -= sizeBytes;
    return this.memory.subarray(this.start, (this.start += sizeBytes));
  }

  private async need(neededBytes: number): Promise<void> {
    this.signal.throwIfAborted();
    if (this.end - this.start >= neededBytes) return;
    this.memory.copyWithin(0, this.start, this.end);
    this.end -= this.start;
    this.start = 0;
    const arrival = new Promise<void>((wake) => (this.waiter = { neededBytes, wake }));
    this.wantMore();
    await this.pace(arrival);
    this.waiter = undefined;
    this.signal.throwIfAborted();
  }
}
