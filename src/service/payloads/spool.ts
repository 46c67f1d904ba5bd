import { crc32c } from '../../../wire/crc.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { ByteSource } from '../../../wire/split-batch.js';
import type { Clock } from '../../platform/clock.js';
import type { Scratch, ScratchFile } from '../../platform/scratch.js';
import { type DiskSpace, Watermark } from '../../storage/disk-space.js';
import type { Budget, Lease } from './budget.js';
import { WAIT_MS_MAX } from './large-write.js';
import type { Pace } from './pace.js';
import { TransferError, within } from './patience.js';

const BLOCK_BYTES = 16 * 1024;

export interface SpoolParts {
  readonly scratch: Scratch;
  readonly disk: Budget;
  readonly pace: Pace;
  readonly space: Pick<DiskSpace, 'watermark' | 'roomToCompactBytes'>;
  readonly clock: Clock;
}

/**
 * Keeps the large batches of one request on the local disk, so that the pace of a client never decides how long memory
 * or a connection to the store is held.
 */
export class Spool {
  sizeBytes = 0;
  private userCount = 1;
  /** Of each block. The file is never synced, so a write that the disk loses shows only in what is read back. */
  private readonly crcs: number[] = [];

  private constructor(
    private readonly file: ScratchFile,
    readonly lease: Lease,
    private readonly pace: Pace,
  ) {}

  static async open(parts: SpoolParts, tenant: string, sizeBytes: number, outer: AbortSignal): Promise<Spool> {
    const { scratch, disk, space, clock } = parts;
    if (space.watermark === Watermark.NoWrites || space.roomToCompactBytes < sizeBytes)
      throw new TransferError(ErrorCode.KafkaStorageError, 'Too little disk space is left');
    const late = (): Error => new TransferError(ErrorCode.RequestTimedOut, 'All of payload.spool.bytes stayed in use');
    const lease = await within(clock, WAIT_MS_MAX, outer, late, (signal) => disk.take(tenant, sizeBytes, signal));
    try {
      return new Spool(await scratch.open(), lease, parts.pace);
    } catch (error) {
      lease.release();
      throw error;
    }
  }

  async append(bytes: Buffer): Promise<void> {
    // These bytes take a step of their own on their way to the store, and copying is the smaller part of the work.
    await this.pace.step(bytes.length / 4);
    await this.file.append(bytes);
    for (let at = 0; at < bytes.length;) {
      const index = Math.floor(this.sizeBytes / BLOCK_BYTES);
      const piece = bytes.subarray(at, at + BLOCK_BYTES - (this.sizeBytes % BLOCK_BYTES));
      this.crcs[index] = crc32c(piece, this.crcs[index]);
      this.sizeBytes += piece.length;
      at += piece.length;
    }
  }

  /** What has been appended since `start`. The file stays until this has been released too. */
  share(start: number): { source: ByteSource; release: () => void } {
    let isReleased = false;
    this.userCount++;
    return {
      source: {
        sizeBytes: this.sizeBytes - start,
        read: (position, length) => this.read(start + position, length),
      },
      release: () => {
        if (!isReleased) this.release();
        isReleased = true;
      },
    };
  }

  release(): void {
    if (--this.userCount === 0) void this.file.close().then(() => this.lease.release());
  }

  private async read(position: number, sizeBytes: number): Promise<Buffer> {
    const [first, end] = [Math.floor(position / BLOCK_BYTES), Math.ceil((position + sizeBytes) / BLOCK_BYTES)];
    const crcs = this.crcs.slice(first, end);
    const start = first * BLOCK_BYTES;
    const bytes = await this.file.read(start, Math.min(end * BLOCK_BYTES, this.sizeBytes) - start);
    if (crcs.some((crc, at) => crc32c(bytes.subarray(at * BLOCK_BYTES, (at + 1) * BLOCK_BYTES)) !== crc))
      throw new Error('the disk has changed what was written to the spool');
    return bytes.subarray(position - start, position - start + sizeBytes);
  }
}
