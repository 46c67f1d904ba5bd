import { BATCH_HEADER_BYTES, batchEndOffset } from '../../wire/batch.js';
import { decodeBatch, encodeBatch, splitBatches } from '../../wire/records.js';
import { INTERNAL_BATCH_BYTES_MAX, type Leadership } from '../partition/leadership.js';
import { assert } from '../platform/assert.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import type { RuntimeLimits } from './runtime-limits.js';
import { type KeyValue, type RecordCodec, storedBytes } from './state-machine.js';

const READ_BACK_BYTES = 32 * 1024;

/** A state machine's log for one epoch: loads it, and gathers records into batches. Compaction keeps it short. */
export class MachineLog<LogRecord> {
  private open: (KeyValue & { readonly timestampMs: number })[] = [];
  private openBytes = 0;

  constructor(
    private readonly leadership: Leadership,
    private readonly codec: RecordCodec<LogRecord>,
    private readonly clock: Clock,
    private readonly limits: RuntimeLimits,
  ) {}

  /** Resolves to false if leadership ended first. */
  async load(replay: (record: LogRecord, logOffset: number) => void): Promise<boolean> {
    const { leadership } = this;
    const { endOffset } = leadership;
    let offset = leadership.startOffset;
    while (offset < endOffset) {
      const slice = await leadership.read(offset, this.limits.sliceBytes);
      if (!(await leadership.committed())) return false;
      assert(slice.length > 0, `the log has no batch at offset ${offset}, below its end ${endOffset}`);
      for (const batch of splitBatches(slice)) {
        for (const { key, value, offset: logOffset } of await decodeBatch(batch)) {
          assert(key !== null, `the batch at offset ${offset} has a record without a key`);
          replay(this.codec.decode({ key, value }), logOffset);
        }
        offset = batchEndOffset(batch, 0);
      }
      await nextTurn(this.clock);
    }
    return true;
  }

  /** The values at these committed offsets, in any order. One that compaction has taken is left out. */
  async readBack(logOffsets: readonly number[]): Promise<Map<number, Buffer>> {
    const wanted = new Set(logOffsets);
    const values = new Map<number, Buffer>();
    let readTo = 0;
    for (const logOffset of [...wanted].sort((a, b) => a - b)) {
      if (logOffset < readTo) continue;
      for (const batch of splitBatches(await this.leadership.read(logOffset, READ_BACK_BYTES))) {
        for (const { offset, value } of await decodeBatch(batch))
          if (value !== null && wanted.has(offset)) values.set(offset, Buffer.from(value));
        readTo = batchEndOffset(batch, 0);
      }
    }
    return values;
  }

  /** Adds the records to the open batch, all to the same one. Returns their size and where each will lie. */
  write(records: readonly LogRecord[]): { bytes: number; logOffsets: number[] } {
    const { sliceBytes } = this.limits;
    const timestampMs = this.clock.wallMs();
    const firstOffset = this.leadership.endOffset + this.open.length;
    let encoded = records.map((record) => this.codec.encode(record));
    let bytes = totalBytes(encoded);
    let logOffsets = encoded.map((_, index) => firstOffset + index);
    if (bytes > sliceBytes) {
      const { kept, indexes } = lastOfEachKey(encoded);
      encoded = kept;
      bytes = totalBytes(encoded);
      logOffsets = indexes.map((index) => firstOffset + index);
    }
    assert(bytes + BATCH_HEADER_BYTES <= INTERNAL_BATCH_BYTES_MAX, `one operation wrote ${bytes} bytes`);
    if (this.openBytes + bytes > sliceBytes) this.flush();
    for (const { key, value } of encoded) this.open.push({ key, value, timestampMs });
    this.openBytes += bytes;
    return { bytes, logOffsets };
  }

  flush(): void {
    if (this.open.length === 0) return;
    const batch = encodeBatch(this.open);
    this.open = [];
    this.openBytes = 0;
    this.leadership.append(batch);
  }
}

function totalBytes(records: readonly KeyValue[]): number {
  return records.reduce((sum, record) => sum + storedBytes(record), 0);
}

/** The machines' limits count each entity once, however many steps of an operation write it. */
function lastOfEachKey(records: readonly KeyValue[]): { kept: KeyValue[]; indexes: number[] } {
  const kept: KeyValue[] = [];
  const indexByKey = new Map<string, number>();
  const indexes = records.map((record) => {
    const key = record.key.toString('latin1');
    const index = indexByKey.get(key) ?? kept.length;
    indexByKey.set(key, index);
    kept[index] = record;
    return index;
  });
  return { kept, indexes };
}
