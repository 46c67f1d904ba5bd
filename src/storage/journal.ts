import { writeInt32 } from '../../wire/integers.js';
import { allocateAligned } from '../platform/aligned-memory.js';
import { assert } from '../platform/assert.js';
import { alignUp } from '../platform/disk.js';
import type { JournalFiles } from './journal-files.js';
import {
  fileNumberOf,
  FRAME_HEADER_BYTES,
  type JournalCursor,
  type JournalEvent,
  type JournalLayout,
  RECORD_HEADER_BYTES,
  RecordKind,
  writeFrameHeader,
} from './journal-format.js';

interface Frame {
  readonly memory: Buffer;
  readonly position: number;
  readonly capacityBytes: number;
  sizeBytes: number;
}

/** Collects the records of every log, and makes all that it has collected durable with one write. */
export class Journal {
  private open: Frame | undefined;
  private closed: Frame[] = [];
  private readonly spareMemory: Buffer[] = [];
  /** Where the last closed frame ends. */
  private cursor: JournalCursor;
  /** Where the last write that carried records ended. Empty frames after it may be lost without harm. */
  recordsEnd = 0;
  private durablePosition: number;

  constructor(
    private readonly files: JournalFiles,
    private readonly layout: JournalLayout,
    private readonly frameBytes: number,
    private readonly runId: number,
    start: JournalCursor,
  ) {
    this.cursor = start;
    this.durablePosition = start.position;
  }

  /** Above that of every record so far, and no higher than that of the next. */
  get position(): number {
    return this.open === undefined ? this.cursor.position : this.open.position + this.open.sizeBytes;
  }

  get unwrittenBytes(): number {
    return this.position - this.durablePosition;
  }

  add(kind: number, logId: number, source: Buffer, at: number, payloadBytes: number): void {
    const recordBytes = RECORD_HEADER_BYTES + payloadBytes;
    let frame = this.open;
    if (frame === undefined || frame.sizeBytes + recordBytes > frame.capacityBytes) frame = this.openFrame(recordBytes);
    const { memory, sizeBytes } = frame;
    memory[sizeBytes] = kind;
    writeInt32(memory, sizeBytes + 1, logId);
    writeInt32(memory, sizeBytes + 5, payloadBytes);
    source.copy(memory, sizeBytes + RECORD_HEADER_BYTES, at, at + payloadBytes);
    frame.sizeBytes += recordBytes;
  }

  addEvent(logId: number, event: JournalEvent): void {
    const payload = Buffer.from(JSON.stringify(event));
    this.add(RecordKind.Event, logId, payload, 0, payload.length);
  }

  /** Ends the open frame, so that a replay can start with the next record. */
  cut(): JournalCursor {
    const frame = this.open;
    if (frame === undefined) return this.cursor;
    const { memory, position, sizeBytes } = frame;
    const crc = writeFrameHeader(memory, this.layout, {
      position,
      sizeBytes,
      previousCrc: this.cursor.previousCrc,
      runId: this.runId,
      durablePosition: this.durablePosition,
    });
    memory.fill(0, sizeBytes, alignUp(sizeBytes));
    this.closed.push(frame);
    this.open = undefined;
    this.cursor = { position: position + alignUp(sizeBytes), previousCrc: crc };
    return this.cursor;
  }

  /**
   * Makes every record so far durable. With none to write it writes an empty frame, which records that the frames
   * before it were complete. Only one call may be under way.
   */
  async write(): Promise<void> {
    if (this.open === undefined && this.closed.length === 0) this.openFrame(0);
    const end = this.cut();
    const frames = this.closed;
    this.closed = [];
    for (let first = 0, next = 0; first < frames.length; first = next) {
      const { position } = frames[first]!;
      const fileNumber = fileNumberOf(this.layout, position);
      const buffers: Buffer[] = [];
      for (; next < frames.length && fileNumberOf(this.layout, frames[next]!.position) === fileNumber; next++) {
        buffers.push(frames[next]!.memory.subarray(0, alignUp(frames[next]!.sizeBytes)));
      }
      const file = await this.files.open(fileNumber);
      await file.write(buffers, position % this.layout.fileBytes);
    }
    this.durablePosition = end.position;
    if (frames.some(({ sizeBytes }) => sizeBytes > FRAME_HEADER_BYTES)) this.recordsEnd = end.position;
    for (const { memory } of frames) if (memory.length === this.frameBytes) this.spareMemory.push(memory);
    // Half way through a file the next is made ready. If that fails, the write that needs it reports the failure.
    this.files.open(fileNumberOf(this.layout, end.position + this.layout.fileBytes / 2)).catch(() => {});
  }

  private openFrame(recordBytes: number): Frame {
    const { fileBytes } = this.layout;
    const neededBytes = FRAME_HEADER_BYTES + recordBytes;
    assert(neededBytes <= fileBytes, 'a journal record is larger than a journal file');
    let { position } = this.cut();
    // A frame never spans two files.
    if ((position % fileBytes) + neededBytes > fileBytes) position += fileBytes - (position % fileBytes);
    const memory =
      neededBytes > this.frameBytes
        ? allocateAligned(alignUp(neededBytes))
        : (this.spareMemory.pop() ?? allocateAligned(this.frameBytes));
    const capacityBytes = Math.min(memory.length, fileBytes - (position % fileBytes));
    this.open = { memory, position, capacityBytes, sizeBytes: FRAME_HEADER_BYTES };
    return this.open;
  }
}
