import { batchMaxTimestamp, batchSizeBytes } from '../../wire/batch.js';
import { alignUp } from '../platform/disk.js';
import type { AppenderParts } from './appender.js';
import type { Log } from './log.js';
import type { Piece } from './log-state.js';
import { PADDING_BYTE, SEGMENT_HEADER_BYTES, writeSegmentHeader } from './segment-format.js';

/** The small flushes of many logs, gathered for one write to one new file. */
export class Pack {
  sizeBytes = 0;
  private readonly entries: { readonly log: Log; readonly revision: number; readonly piece: Piece }[] = [];
  private readonly serial: number;
  private readonly nowMs: number;

  constructor(
    private readonly parts: AppenderParts,
    private readonly staging: Buffer,
  ) {
    this.serial = parts.files.newSerial();
    this.nowMs = parts.clock.wallMs();
  }

  get logs(): Log[] {
    return this.entries.map(({ log }) => log);
  }

  get hasRoom(): boolean {
    return this.sizeBytes + SEGMENT_HEADER_BYTES + this.parts.limits.pieceBytesMax <= this.staging.length;
  }

  /** Copies in all that the log has to flush, unless that is too much for a piece. */
  add(log: Log): boolean {
    const { ring, files, limits } = this.parts;
    const { staging, sizeBytes: packPosition } = this;
    const { tail, state, revision } = log;
    const start = packPosition + SEGMENT_HEADER_BYTES;
    let dataBytes = 0;
    let maxTimestamp = -1;
    for (let entry = tail.entryOf(state.flushedOffset); entry < tail.entryCount; entry++) {
      const at = tail.indexOf(entry);
      const batchBytes = batchSizeBytes(ring.memory, at);
      if (dataBytes + batchBytes > limits.pieceBytesMax) return false;
      dataBytes += ring.memory.copy(staging, start + dataBytes, at, at + batchBytes);
      maxTimestamp = Math.max(maxTimestamp, batchMaxTimestamp(ring.memory, at));
    }
    writeSegmentHeader(staging.subarray(packPosition));
    this.sizeBytes = alignUp(start + dataBytes);
    staging.fill(PADDING_BYTE, start + dataBytes, this.sizeBytes);
    const piece = {
      serial: files.newSerial(),
      baseOffset: state.flushedOffset,
      endOffset: state.endOffset,
      fileBytes: this.sizeBytes - packPosition,
      dataBytes,
      maxTimestamp,
      writtenMs: this.nowMs,
      packSerial: this.serial,
      packPosition,
    };
    files.keep(piece);
    this.entries.push({ log, revision, piece });
    log.unflushedBytes = 0;
    return true;
  }

  /** Resolves to the logs whose pieces do not count, because they were truncated or deleted meanwhile. */
  async write(): Promise<Log[]> {
    const { files } = this.parts;
    const first = this.entries[0]!;
    // A file that is known to hold nothing is created.
    await files.use(first.log.state.identity, { ...first.piece, fileBytes: 0 }, async (open) => {
      const file = await open();
      await Promise.all([file.write([this.staging.subarray(0, this.sizeBytes)], 0), files.syncNames()]);
    });
    const voided = this.entries.filter(({ log, revision }) => log.deleted || log.revision !== revision);
    for (const entry of this.entries) if (!voided.includes(entry)) entry.log.flushed(entry.piece);
    for (const { log, piece } of voided) await files.remove(log.state.identity, piece);
    return voided.map(({ log }) => log);
  }
}
