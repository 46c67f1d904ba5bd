import type { BatchRefusal } from '../../../wire/batch-rules.js';
import { ErrorCode } from '../../../wire/errors.js';
import { INLINE_VALUE_BYTES_MAX } from '../../../wire/payload-terms.js';
import { batchBytesCeiling } from '../../config/cross-checks.js';
import { isLimitSet } from '../../config/schema.js';
import type { Read } from '../read-set.js';
import type { TrafficCounters } from '../traffic-counters.js';
import { BodyFetch } from './bodies.js';
import { LargeWrite, type LargeWriteOptions } from './large-write.js';
import { ReadAhead } from './read-ahead.js';
import { Spool, type SpoolParts } from './spool.js';
import type { PayloadTools } from './tools.js';

/** librdkafka sends no larger request. */
const REQUEST_BYTES_MAX = 2 ** 30;

export const NO_STORE_ADVICE = 'A larger value needs a store that all nodes share: set object.store.url';

export interface PayloadParts extends PayloadTools, SpoolParts {
  readonly counters: TrafficCounters;
}

/** The way in and out for values that lie in the object store. A node without a store has none of this. */
export class PayloadService {
  /** Of a Produce request. `socket.request.max.bytes` limits all of it only if someone has set that. */
  readonly requestBytesMax: number;
  private readonly readAhead: ReadAhead;

  constructor(readonly parts: PayloadParts) {
    const { settings } = parts;
    this.readAhead = new ReadAhead(parts);
    const isSet = isLimitSet(settings, 'socket.request.max.bytes');
    this.requestBytesMax = isSet ? settings['socket.request.max.bytes'] : REQUEST_BYTES_MAX;
  }

  /** A batch with a larger value is not appended as it is. A small one is looked at only for what may not be stored at all. */
  valueBytesMaxIn(batchBytes: number): number {
    return batchBytes > INLINE_VALUE_BYTES_MAX ? INLINE_VALUE_BYTES_MAX : this.parts.settings['payload.max.bytes'];
  }

  /** Refuses a batch that no topic could take, before any of it is kept. */
  checkSize(recordCount: number, sizeBytes: number): BatchRefusal | undefined {
    const { settings } = this.parts;
    const valueBytesMax = settings['payload.max.bytes'];
    if (sizeBytes <= recordCount * valueBytesMax + batchBytesCeiling(settings)) return undefined;
    const message = `The batch has ${sizeBytes} bytes, and a value may have at most payload.max.bytes, which is ${valueBytesMax}`;
    return { errorCode: ErrorCode.MessageTooLarge, message };
  }

  openSpool(tenant: string, sizeBytes: number, signal: AbortSignal): Promise<Spool> {
    return Spool.open(this.parts, tenant, sizeBytes, signal);
  }

  /** To be set as the write's `large`. */
  largeWrite(write: { readonly batch: Buffer }, options?: LargeWriteOptions): LargeWrite {
    return new LargeWrite(this.parts, write, options);
  }

  bodyFetch(tenant: string, reads: readonly Read[]): BodyFetch {
    return new BodyFetch(this.parts, this.readAhead, tenant, reads);
  }
}
