import { batchBaseOffset, batchEndOffset, batchMaxTimestamp, batchSizeBytes } from '../../wire/batch.js';
import { allocateAligned } from '../platform/aligned-memory.js';
import { alignUp, type Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import { DamageError } from './errors.js';
import type { LogIdentity, Segment } from './log-state.js';
import type { SegmentFiles } from './segment-files.js';
import { PADDING_BYTE, SEGMENT_HEADER_BYTES, segmentPath, writeSegmentHeader } from './segment-format.js';
import { SegmentIndex } from './segment-index.js';

export interface WriterParts {
  readonly disk: Disk;
  readonly files: SegmentFiles;
  readonly indexIntervalBytes: number;
}

/** Writes a whole segment that is to take the place of others, one after another through the same memory. */
export class SegmentWriter {
  /** What has been added since the last write. */
  stagedBytes = 0;
  dataBytes = 0;
  endOffset = 0;
  private memory: Buffer = Buffer.alloc(0);
  private identity!: LogIdentity;
  private written!: Segment;
  private index!: SegmentIndex;

  constructor(private readonly parts: WriterParts) {}

  begin(identity: LogIdentity, baseOffset: number): void {
    const serial = this.parts.files.newSerial();
    this.identity = identity;
    this.written = { serial, baseOffset, endOffset: 0, fileBytes: 0, dataBytes: 0, maxTimestamp: -1, writtenMs: 0 };
    this.index = new SegmentIndex(this.parts.indexIntervalBytes);
    this.endOffset = baseOffset;
    this.dataBytes = this.stagedBytes = 0;
    this.reserve(SEGMENT_HEADER_BYTES);
    writeSegmentHeader(this.memory);
    this.stagedBytes = SEGMENT_HEADER_BYTES;
  }

  /** Copies in one batch. */
  add(buffer: Buffer, at: number): void {
    const sizeBytes = batchSizeBytes(buffer, at);
    this.reserve(sizeBytes);
    const filePosition = this.written.fileBytes + this.stagedBytes;
    this.index.see(batchBaseOffset(buffer, at), filePosition, batchMaxTimestamp(buffer, at));
    this.stagedBytes += buffer.copy(this.memory, this.stagedBytes, at, at + sizeBytes);
    this.dataBytes += sizeBytes;
    this.endOffset = batchEndOffset(buffer, at);
  }

  async write(): Promise<void> {
    if (this.stagedBytes === 0) return;
    const { written } = this;
    const blocks = this.memory.subarray(0, alignUp(this.stagedBytes)).fill(PADDING_BYTE, this.stagedBytes);
    await this.parts.files.use(this.identity, written, async (open) => {
      const file = await (written.fileBytes === 0 ? open() : open().catch(unlessUnreadable));
      if (file === undefined) throw new DamageError('a segment has vanished while it was being written');
      await file.write([blocks], written.fileBytes);
    });
    this.written = { ...written, fileBytes: written.fileBytes + blocks.length };
    this.stagedBytes = 0;
  }

  /** Resolves once the file and its name are durable. `times` are those of the segments that it replaces. */
  async finish(times: Pick<Segment, 'writtenMs' | 'oldestMs'>): Promise<Segment> {
    await this.write();
    const { disk, files } = this.parts;
    const { identity, index, endOffset, dataBytes } = this;
    const { writtenMs, oldestMs } = times;
    const segment = { ...this.written, endOffset, dataBytes, maxTimestamp: index.maxTimestamp, writtenMs, oldestMs };
    await files.use(identity, segment, async () => {
      if (index.offsets.length > 1)
        await disk.writeFileUnsynced(segmentPath(identity, segment, 'index'), index.encode());
      await files.syncNames();
    });
    return segment;
  }

  /** Removes the file, finished or not. */
  abandon(): Promise<void> {
    const { files } = this.parts;
    // The next start removes it.
    return files.isClosed ? Promise.resolve() : files.remove(this.identity, this.written);
  }

  private reserve(bytes: number): void {
    const neededBytes = alignUp(this.stagedBytes + bytes);
    if (neededBytes <= this.memory.length) return;
    const larger = allocateAligned(2 * neededBytes);
    this.memory.copy(larger, 0, 0, this.stagedBytes);
    this.memory = larger;
  }
}
