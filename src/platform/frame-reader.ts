import { bufferPool } from './buffer-pool.js';
import {
  BadFrameError,
  BULK_FRAME_BYTES_MIN,
  BULK_START_BYTES,
  type BulkFrame,
  FRAME_PREFIX_BYTES,
} from './network.js';

/** Room is made for at most this many times what has arrived, so a size that is only claimed costs nothing. */
const GROWTH_MAX = 16;
/** Below this, a read of its own for the rest of a frame costs more than copying. */
const DIRECT_READ_BYTES_MIN = 32 * 1024;
const NOTHING = Buffer.alloc(0);

/** Cuts a byte stream into frames. Whole frames are delivered where they lie; only the remainder is kept. */
export class FrameReader {
  frameBytesMax = 0;
  bulkBytesMin = BULK_FRAME_BYTES_MIN;
  receivedBytes = 0;
  acceptedBytes = 0;
  /** True while a declined frame waits. */
  paused = false;
  private held: Buffer | undefined;
  private heldStart = 0;
  private heldEnd = 0;
  /** The frame that is being passed on in parts. */
  private bulk: { readonly frame: BulkFrame; readonly sizeBytes: number; leftBytes: number } | undefined;

  constructor(
    private readonly deliver: (buffer: Buffer, start: number, end: number) => boolean,
    private readonly divert?: (start: Buffer, sizeBytes: number) => BulkFrame | undefined,
  ) {}

  /** What has arrived, from the frame that was declined on. */
  get declined(): Buffer | undefined {
    return this.paused && this.bulk === undefined ? this.held?.subarray(this.heldStart, this.heldEnd) : undefined;
  }

  /** Takes bytes from memory that the caller will reuse. */
  push(buffer: Buffer, length: number): void {
    this.receivedBytes += length;
    if (this.held === undefined && !this.paused) {
      const used = this.deliverFrom(buffer, 0, length);
      if (used < length) this.hold(buffer, used, length);
    } else {
      this.hold(buffer, 0, length);
      if (!this.paused) this.deliverHeld();
    }
  }

  /** Where the rest of a large frame should be read to, which saves copying it. Call `filled` after that read. */
  spaceForRest(): Buffer | undefined {
    if (this.held === undefined || this.paused) return undefined;
    const heldBytes = this.heldEnd - this.heldStart;
    if (this.claimedBytes(this.held, this.heldStart, this.heldEnd) - heldBytes < DIRECT_READ_BYTES_MIN)
      return undefined;
    const held = this.makeRoom(this.held, this.heldStart, this.heldEnd, 1);
    return held.subarray(
      this.heldEnd,
      Math.min(held.length, this.heldStart + this.claimedBytes(held, this.heldStart, this.heldEnd)),
    );
  }

  filled(length: number): void {
    this.receivedBytes += length;
    this.heldEnd += length;
    this.deliverHeld();
  }

  resume(): void {
    if (!this.paused) return;
    this.paused = false;
    this.deliverHeld();
  }

  private deliverHeld(): void {
    const { held } = this;
    // Only the end of a frame in parts can wait while nothing is held.
    if (held === undefined) return void this.passOn(NOTHING, 0, 0);
    this.heldStart = this.deliverFrom(held, this.heldStart, this.heldEnd);
    if (this.heldStart < this.heldEnd) return;
    this.held = undefined;
    bufferPool.give(held);
  }

  /** Returns where the first frame that was not accepted starts. */
  private deliverFrom(buffer: Buffer, start: number, end: number): number {
    let at = this.bulk === undefined ? start : this.passOn(buffer, start, end);
    while (this.bulk === undefined && end - at >= FRAME_PREFIX_BYTES) {
      const sizeBytes = buffer.readInt32BE(at);
      if (sizeBytes > this.bulkBytesMin && this.beginBulk(buffer.subarray(at + FRAME_PREFIX_BYTES, end), sizeBytes)) {
        at = this.passOn(buffer, at + FRAME_PREFIX_BYTES, end);
        continue;
      }
      if (sizeBytes <= 0 || sizeBytes > this.frameBytesMax) {
        throw new BadFrameError(`a frame claims ${sizeBytes} bytes; the limit is ${this.frameBytesMax}`);
      }
      const frameEnd = at + FRAME_PREFIX_BYTES + sizeBytes;
      if (frameEnd > end) break;
      if (!this.deliver(buffer, at + FRAME_PREFIX_BYTES, frameEnd)) {
        this.paused = true;
        break;
      }
      this.acceptedBytes += frameEnd - at;
      at = frameEnd;
    }
    return at;
  }

  private beginBulk(arrived: Buffer, sizeBytes: number): boolean {
    const frame =
      arrived.length < BULK_START_BYTES ? undefined : this.divert?.(arrived.subarray(0, BULK_START_BYTES), sizeBytes);
    if (frame !== undefined) this.bulk = { frame, sizeBytes, leftBytes: sizeBytes };
    return frame !== undefined;
  }

  /** Returns where the bytes start that the frame in parts has not taken. */
  private passOn(buffer: Buffer, start: number, end: number): number {
    const bulk = this.bulk!;
    const offeredBytes = Math.min(end - start, bulk.leftBytes);
    const takenBytes = offeredBytes === 0 ? 0 : bulk.frame.take(buffer.subarray(start, start + offeredBytes));
    bulk.leftBytes -= takenBytes;
    if (bulk.leftBytes > 0) this.paused = takenBytes < offeredBytes;
    else if (!bulk.frame.finish()) this.paused = true;
    else {
      this.acceptedBytes += FRAME_PREFIX_BYTES + bulk.sizeBytes;
      this.bulk = undefined;
    }
    return start + takenBytes;
  }

  private hold(source: Buffer, start: number, end: number): void {
    if (this.held === undefined) {
      this.makeRoom(source, start, end, 0);
      return;
    }
    const held = this.makeRoom(this.held, this.heldStart, this.heldEnd, end - start);
    this.heldEnd += source.copy(held, this.heldEnd, start, end);
  }

  /** Ensures that the held buffer has the given bytes, and room for `extraBytes` after them. */
  private makeRoom(source: Buffer, start: number, end: number, extraBytes: number): Buffer {
    if (source === this.held && end + extraBytes <= source.length) return source;
    const neededBytes = end - start + extraBytes;
    const trustedBytes = Math.min(this.claimedBytes(source, start, end), neededBytes * GROWTH_MAX);
    const held = bufferPool.take(Math.max(neededBytes, trustedBytes));
    this.heldEnd = source.copy(held, 0, start, end);
    this.heldStart = 0;
    if (this.held !== undefined) bufferPool.give(this.held);
    this.held = held;
    return held;
  }

  private claimedBytes(buffer: Buffer, start: number, end: number): number {
    if (this.bulk !== undefined) return 0;
    return end - start < FRAME_PREFIX_BYTES ? 0 : FRAME_PREFIX_BYTES + buffer.readInt32BE(start);
  }
}
