// Takes the large values out of a batch that is too large to hold, reading only what lies between them.
import {
  BATCH_HEADER_BYTES,
  BATCH_PREFIX_BYTES,
  BatchField,
  BatchFlag,
  batchRecordCount,
  REFERENCES_FLAG,
  stampCrc,
} from './batch.js';
import { type BatchRefusal, invalidRecord } from './batch-rules.js';
import { ErrorCode } from './errors.js';
import { MalformedMessageError, Reader } from './reader.js';
import { encodeReference, type Reference, REFERENCE_BYTES, REFERENCE_RECORD } from './references.js';
import { Writer } from './writer.js';

const WINDOW_BYTES = 64 * 1024;
const VARINT_BYTES_MAX = 5;
/** The attributes, the two deltas and the key's length. */
const RECORD_START_BYTES_MAX = 1 + 10 + 2 * VARINT_BYTES_MAX;

/** Bytes that are read a stretch at a time. */
export interface ByteSource {
  readonly sizeBytes: number;
  /** The range lies within the source. The result stays as it is. */
  read(position: number, sizeBytes: number): Promise<Buffer>;
}

export interface SplitLimits {
  /** A larger value is taken out. */
  readonly inlineValueBytesMax: number;
  readonly valueBytesMax: number;
  /** For what is left of the batch. */
  readonly restBytesMax: number;
}

export interface SplitBatch {
  /** An ordinary uncompressed batch, which has not been checked yet. It has blanks in place of the large values. */
  readonly draft: Buffer;
  readonly values: readonly { readonly index: number; readonly source: ByteSource; readonly blankAt: number }[];
}

/** `valueBytes` is the size of a value that is over the limit. */
export type SplitRefusal = BatchRefusal & { readonly valueBytes?: number };

export function sliceOf(source: ByteSource, start: number, sizeBytes: number): ByteSource {
  return { sizeBytes, read: (position, length) => source.read(start + position, length) };
}

/** `records` are the uncompressed records of the batch with this header. Those that are `chosen` get a blank in any case. */
export async function splitBatch(
  header: Buffer,
  records: ByteSource,
  limits: SplitLimits,
  chosen: { has(index: number): boolean } = new Set(),
): Promise<SplitBatch | SplitRefusal> {
  try {
    return await new Splitter(records, limits, chosen).split(header);
  } catch (error) {
    if (error instanceof MalformedMessageError) return invalidRecord(`The records are malformed: ${error.message}`);
    throw error;
  }
}

/** Fills in a draft's blanks, and marks it. */
export function sealDraft(draft: Buffer, blanks: readonly { blankAt: number; reference: Reference }[]): void {
  for (const { blankAt, reference } of blanks) encodeReference(reference).copy(draft, blankAt);
  draft[BatchField.Attributes]! |= REFERENCES_FLAG;
  stampCrc(draft);
}

class Splitter {
  private readonly writer = new Writer();
  private readonly values: SplitBatch['values'][number][] = [];
  private window: Buffer = Buffer.alloc(0);
  private windowAt = 0;

  constructor(
    private readonly records: ByteSource,
    private readonly limits: SplitLimits,
    private readonly chosen: { has(index: number): boolean },
  ) {}

  async split(header: Buffer): Promise<SplitBatch | SplitRefusal> {
    const { writer, records } = this;
    writer.raw(header.subarray(0, BATCH_HEADER_BYTES));
    let position = 0;
    for (let index = 0; index < batchRecordCount(header, 0); index++) {
      const reader = await this.readerAt(position, VARINT_BYTES_MAX, records.sizeBytes);
      const sizeBytes = reader.varint();
      const start = position + reader.position;
      position = start + sizeBytes;
      if (sizeBytes <= 0 || position > records.sizeBytes)
        return invalidRecord(`Record ${index} has a length that does not fit`);
      const refusal = await this.take(index, start, position);
      if (refusal !== undefined) return refusal;
    }
    if (position < records.sizeBytes)
      return invalidRecord(`${records.sizeBytes - position} bytes follow the last record`);
    const draft = writer.finish();
    if (draft.length > this.limits.restBytesMax) return this.tooMuchLeft();
    draft.writeInt32BE(draft.length - BATCH_PREFIX_BYTES, BatchField.Length);
    draft[BatchField.Attributes + 1]! &= ~BatchFlag.CompressionMask;
    stampCrc(draft);
    return { draft, values: this.values };
  }

  /** The record's attributes are always written anew: a client may have put anything there. */
  private async take(index: number, start: number, end: number): Promise<SplitRefusal | undefined> {
    const { writer, limits } = this;
    const isChosen = this.chosen.has(index);
    const value = isChosen || end - start > limits.inlineValueBytesMax ? await this.findValue(start, end) : undefined;
    if (value === undefined || (value.sizeBytes <= limits.inlineValueBytesMax && !isChosen)) {
      if (writer.position + end - start > limits.restBytesMax) return this.tooMuchLeft();
      writer.varint(end - start);
      writer.int8(0);
      writer.raw(await this.bytes(start + 1, end));
      return undefined;
    }
    if (value.sizeBytes > limits.valueBytesMax) {
      const message = `Record ${index} has a value of ${value.sizeBytes} bytes, and the limit is ${limits.valueBytesMax}`;
      return { errorCode: ErrorCode.MessageTooLarge, message, valueBytes: value.sizeBytes };
    }
    const valueEnd = value.at + value.sizeBytes;
    const blank = new Writer();
    blank.varint(REFERENCE_BYTES);
    blank.raw(Buffer.alloc(REFERENCE_BYTES));
    const sizeBytes = value.lengthAt - start + blank.position + end - valueEnd;
    if (writer.position + sizeBytes > limits.restBytesMax) return this.tooMuchLeft();
    writer.varint(sizeBytes);
    writer.int8(REFERENCE_RECORD);
    writer.raw(await this.bytes(start + 1, value.lengthAt));
    writer.raw(blank.finish());
    const source = sliceOf(this.records, value.at, value.sizeBytes);
    this.values.push({ index, source, blankAt: writer.position - REFERENCE_BYTES });
    writer.raw(await this.bytes(valueEnd, end));
    return undefined;
  }

  private async findValue(start: number, end: number): Promise<{ lengthAt: number; at: number; sizeBytes: number }> {
    const head = await this.readerAt(start, RECORD_START_BYTES_MAX, end);
    head.skip(1);
    head.varlong();
    head.varint();
    const keyBytes = Math.max(head.varint(), 0);
    const lengthAt = start + head.position + keyBytes;
    if (lengthAt >= end) throw new MalformedMessageError('a key does not fit its record');
    const reader = await this.readerAt(lengthAt, VARINT_BYTES_MAX, end);
    const sizeBytes = Math.max(reader.varint(), 0);
    const at = lengthAt + reader.position;
    if (at + sizeBytes > end) throw new MalformedMessageError('a value does not fit its record');
    return { lengthAt, at, sizeBytes };
  }

  private async readerAt(position: number, sizeBytes: number, end: number): Promise<Reader> {
    return new Reader(await this.bytes(position, Math.min(position + sizeBytes, end)));
  }

  private async bytes(start: number, end: number): Promise<Buffer> {
    if (start < this.windowAt || end > this.windowAt + this.window.length) {
      const { records } = this;
      this.window = await records.read(start, Math.min(Math.max(end - start, WINDOW_BYTES), records.sizeBytes - start));
      this.windowAt = start;
    }
    return this.window.subarray(start - this.windowAt, end - this.windowAt);
  }

  private tooMuchLeft(): SplitRefusal {
    const { inlineValueBytesMax, restBytesMax } = this.limits;
    const message = `Apart from values of over ${inlineValueBytesMax} bytes, the batch has more than the limit of ${restBytesMax}`;
    return { errorCode: ErrorCode.MessageTooLarge, message };
  }
}
