// A Produce request that is too large to hold. Its large batches go to a spool as they arrive, and the rest becomes an
// ordinary request in which each of them is only a header.
import { BATCH_HEADER_BYTES, BATCH_MAGIC, BatchField, batchRecordCount, batchSizeBytes } from '../../wire/batch.js';
import { type BatchRefusal, invalidRecord } from '../../wire/batch-rules.js';
import { crc32c } from '../../wire/crc.js';
import { ErrorCode } from '../../wire/errors.js';
import { Produce } from '../../wire/generated/produce.js';
import { readRequestHeader } from '../../wire/headers.js';
import { MalformedMessageError, type Reader } from '../../wire/reader.js';
import { INLINE_VALUE_BYTES_MAX } from '../../wire/payload-terms.js';
import { Writer } from '../../wire/writer.js';
import type { BulkFrame, Link } from '../platform/network.js';
import type { SpooledBatch } from '../service/payloads/large-write.js';
import { TransferError } from '../service/payloads/patience.js';
import type { PayloadService } from '../service/payloads/service.js';
import type { Spool } from '../service/payloads/spool.js';
import { Inflow } from './inflow.js';

const FIRST_VERSION_WITH_BATCHES = 3;
const FIRST_VERSION_WITH_TOPIC_IDS = 13;

export interface SpoolingHost {
  readonly link: Link;
  readonly tenant: string;
  readonly payloads: PayloadService;
  /** Some of the frame has arrived. */
  heard(): void;
  /** Offers the request like any frame. */
  deliver(frame: Buffer): boolean;
  drop(reason: 'bad_request' | 'slow_transfer', detail: string): void;
}

export class SpooledProduce implements BulkFrame {
  /** By the place of the partition in the request. Whoever takes one out releases it. */
  readonly batches = new Map<number, SpooledBatch>();
  acks: number | undefined;
  private readonly cancel = new AbortController();
  private readonly inflow: Inflow;
  private readonly rest = new Writer();
  private spool: Spool | undefined;
  /** Why nothing more can be spooled. */
  private trouble: BatchRefusal | undefined;
  private partitionCount = 0;
  private isComplete = false;

  static accepts(start: Buffer, sizeBytes: number, payloads: PayloadService): boolean {
    const version = start.readInt16BE(2);
    const isServed = version >= FIRST_VERSION_WITH_BATCHES && version <= Produce.versions.max;
    return start.readInt16BE(0) === Produce.key && isServed && sizeBytes <= payloads.requestBytesMax;
  }

  constructor(
    private readonly host: SpoolingHost,
    sizeBytes: number,
  ) {
    // Deferred, since the link may be inside a call to this frame.
    this.inflow = new Inflow(sizeBytes, () => queueMicrotask(() => host.link.resume()), this.cancel.signal);
    void this.receive();
  }

  take(bytes: Buffer): number {
    this.host.heard();
    return this.inflow.offer(bytes);
  }

  finish(): boolean {
    if (!this.isComplete || this.cancel.signal.aborted || !this.host.deliver(this.rest.finish())) return false;
    this.close();
    return true;
  }

  close(): void {
    this.cancel.abort(new Error('the request has ended'));
    for (const batch of this.batches.values()) batch.release();
    this.batches.clear();
  }

  private async receive(): Promise<void> {
    try {
      await this.readRequest();
      this.isComplete = true;
    } catch (error) {
      if (!this.cancel.signal.aborted) this.host.drop('bad_request', (error as Error).message);
      this.close();
    }
    const { spool } = this;
    if (spool !== undefined) {
      spool.lease.evict = undefined;
      spool.lease.shrinkTo(spool.sizeBytes);
      spool.release();
    }
    this.host.link.resume();
  }

  private async readRequest(): Promise<void> {
    const { inflow } = this;
    const copy = <Result>(read: (reader: Reader) => Result): Promise<Result> => inflow.parse(read, this.keep);
    const version = await copy((reader) => readRequestHeader(reader).apiVersion);
    const isFlexible = version >= Produce.flexibleFrom;
    const skipTags = async (): Promise<void> => (isFlexible ? copy((reader) => reader.skipTaggedFields()) : undefined);
    const readCount = (): Promise<number> => copy((reader) => (isFlexible ? reader.uvarint() - 1 : reader.int32()));
    await skipTags();
    [, this.acks] = await copy(
      (reader) => [reader.nullableString(isFlexible), reader.int16(), reader.int32()] as const,
    );
    for (let topicsLeft = await readCount(); topicsLeft > 0; topicsLeft--) {
      await copy((reader) => (version >= FIRST_VERSION_WITH_TOPIC_IDS ? reader.uuid() : reader.string(isFlexible)));
      for (let partitionsLeft = await readCount(); partitionsLeft > 0; partitionsLeft--) {
        await copy((reader) => reader.int32());
        await this.readBatch(isFlexible);
        await skipTags();
      }
      await skipTags();
    }
    await skipTags();
    await inflow.pipe(inflow.leftBytes, () => undefined);
  }

  private async readBatch(isFlexible: boolean): Promise<void> {
    const { inflow, rest } = this;
    const place = this.partitionCount++;
    const sizeBytes = await inflow.parse((reader) => (isFlexible ? reader.uvarint() - 1 : reader.int32()));
    if (sizeBytes <= INLINE_VALUE_BYTES_MAX) {
      rest.arrayLength(Math.max(sizeBytes, -1), isFlexible);
      return inflow.pipe(sizeBytes, this.keep);
    }
    if (sizeBytes > inflow.leftBytes) throw new MalformedMessageError('a batch is longer than its request');
    const header = await inflow.parse((reader) => Buffer.from(reader.raw(BATCH_HEADER_BYTES)));
    rest.bytes(header, isFlexible);
    const refusal =
      checkEnvelope(header, sizeBytes) ?? this.host.payloads.checkSize(batchRecordCount(header, 0), sizeBytes);
    if (refusal === undefined) await this.openSpool();
    const spool = refusal === undefined ? this.spool : undefined;
    const start = spool?.sizeBytes ?? 0;
    let crc = 0;
    const append = async (bytes: Buffer, checkedFrom = 0): Promise<void> => {
      if (spool === undefined || this.trouble !== undefined) return;
      crc = crc32c(bytes.subarray(checkedFrom), crc);
      spool.lease.moved(bytes.length);
      await spool.append(bytes).catch((error: unknown) => this.troubled(error));
    };
    await append(header, BatchField.Attributes);
    await inflow.pipe(sizeBytes - BATCH_HEADER_BYTES, append);
    this.cancel.signal.throwIfAborted();
    const problem = refusal ?? this.trouble ?? (crc === header.readUInt32BE(BatchField.Crc) ? undefined : CORRUPT);
    const kept = problem === undefined ? spool!.share(start) : { source: problem, release: () => undefined };
    this.batches.set(place, { sizeBytes, ...kept });
  }

  private async openSpool(): Promise<void> {
    const { inflow, host } = this;
    if (this.spool !== undefined || this.trouble !== undefined) return;
    try {
      this.spool = await host.payloads.openSpool(
        host.tenant,
        BATCH_HEADER_BYTES + inflow.leftBytes,
        this.cancel.signal,
      );
    } catch (error) {
      this.cancel.signal.throwIfAborted();
      return this.troubled(error);
    }
    const { lease } = this.spool;
    lease.evict = () => host.drop('slow_transfer', 'a large request arrived too slowly while others waited');
    inflow.pace = (wait) => lease.awaitClient(wait);
  }

  private troubled(error: unknown): void {
    const message = `The batch could not be spooled: ${(error as NodeJS.ErrnoException).code ?? 'an unknown fault'}`;
    this.trouble =
      error instanceof TransferError
        ? { errorCode: error.errorCode, message: error.message }
        : { errorCode: ErrorCode.KafkaStorageError, message };
  }

  private readonly keep = (bytes: Buffer): void => {
    const { frameBytesMax } = this.host.link;
    if (this.rest.position + bytes.length > frameBytesMax)
      throw new MalformedMessageError(`a request has over ${frameBytesMax} bytes apart from its large batches`);
    this.rest.raw(bytes);
  };
}

const CORRUPT: BatchRefusal = { errorCode: ErrorCode.CorruptMessage, message: 'The batch fails its CRC' };

function checkEnvelope(header: Buffer, sizeBytes: number): BatchRefusal | undefined {
  const isOneBatch = header[BatchField.Magic] === BATCH_MAGIC && batchSizeBytes(header, 0) === sizeBytes;
  return isOneBatch ? undefined : invalidRecord(`The partition's ${sizeBytes} bytes are not one batch of magic 2`);
}
