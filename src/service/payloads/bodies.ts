// Puts payloads back into a fetch's reply. Up to a size they are read and checked first, and the reply is an ordinary
// one. A larger batch has the reply to itself, and is streamed.
import { batchEndOffset, batchHasReferences, batchSizeBytes } from '../../../wire/batch.js';
import { ErrorCode } from '../../../wire/errors.js';
import { PAYLOAD_HEADER } from '../../../wire/payload-terms.js';
import { splitBatches } from '../../../wire/records.js';
import { describeBatch, expandBatch, holdsReferences, type Reference } from '../../../wire/references.js';
import { ObjectStoreError } from '../../objects/store.js';
import { sleep } from '../../platform/clock.js';
import { FETCH_HOLD_MS_MAX } from '../../tenancy/quotas/fetch-pacer.js';
import { beginTransfer, chargeObjectBytes } from '../../tenancy/quotas/transfers.js';
import type { Read } from '../read-set.js';
import type { TrafficCounters } from '../traffic-counters.js';
import type { Lease } from './budget.js';
import { unlessAborted, within } from './patience.js';
import type { ReadAhead } from './read-ahead.js';
import type { PayloadTools } from './tools.js';
import { TRANSFER_MEMORY_BYTES } from './vault.js';

const LOADED_BYTES_MAX = 7 * 1024 * 1024;
/** Of each partition, as many times its part of a reply are read ahead. */
const AHEAD_FACTOR = 3;
const AHEAD_BATCHES_MAX = 64;
/** Longer than a slow client can keep its memory. */
const MEMORY_WAIT_MS = 5000;
const FIRST_BYTES_WAIT_MS = 10_000;
/** Some clients fetch again at once after an error. */
const ERROR_PAUSE_MS = 200;

/** One partition's records, which follow the rest of the reply as they are read. */
export interface StreamedRecords {
  /** Stands for them in the reply. */
  readonly placeholder: readonly Buffer[];
  readonly sizeBytes: number;
  /** Throws before it has given the end of an object that is damaged. */
  readonly chunks: AsyncIterable<Buffer>;
  readonly lease: Lease;
  end(): void;
}

interface Batch {
  /** As it lies in the log. */
  readonly stored: Buffer;
  readonly sizeBytes: number;
  readonly parts: readonly (Buffer | Reference)[];
  readonly references: readonly Reference[];
}

interface Portion {
  readonly read: Read;
  readonly batches: readonly Batch[];
  /** The next payloads that the reply has no room for. */
  readonly later: readonly Reference[];
}

/** Free for a log that never had a reference, and for a reader that has passed the last. */
export function hasReferences({ records, offset, partition }: Read): boolean {
  return records.length > 0 && offset < partition!.producers.referencesEndOffset && holdsReferences(records);
}

export function describeReferences(read: Read): void {
  const headerFor = ({ sizeBytes, sha256 }: Reference) => ({
    key: PAYLOAD_HEADER,
    value: Buffer.from(JSON.stringify({ sizeBytes, sha256 })),
  });
  const batches = read.records.flatMap((chunk) => splitBatches(chunk));
  read.records = batches.map((batch) => (batchHasReferences(batch, 0) ? describeBatch(batch, headerFor) : batch));
}

/** One reply. Its reads are changed in place, and never to anything past a batch that could not be completed. */
export class BodyFetch {
  private readonly cancel = new AbortController();
  private readonly loaded = new Map<Reference, Buffer[]>();
  private readonly failed = new Set<Reference>();

  constructor(
    private readonly tools: PayloadTools & { readonly counters: TrafficCounters },
    private readonly readAhead: ReadAhead,
    private readonly tenant: string,
    private readonly reads: readonly Read[],
  ) {}

  /** Aborts once the client has gone. */
  get signal(): AbortSignal {
    return this.cancel.signal;
  }

  abandon(): void {
    this.cancel.abort(new Error('the connection has closed'));
  }

  /** Copies the reads' records before it first waits. The caller ends a stream that it is given. */
  async fill(maxBytes: number): Promise<StreamedRecords | undefined> {
    const portions = this.plan(Math.min(maxBytes, LOADED_BYTES_MAX), true);
    // A payload that has to wait must not keep the reply's room from the other partitions.
    const plain = this.plan(Math.min(maxBytes, LOADED_BYTES_MAX), false);
    const batches = portions.flatMap((portion) => portion.batches);
    const references = batches.flatMap((batch) => batch.references);
    const sizeBytes = references.reduce((sum, reference) => sum + reference.sizeBytes, 0);
    const large = batches.find((batch) => batch.references.length > 0 && batch.sizeBytes > LOADED_BYTES_MAX);
    const pass =
      sizeBytes === 0 ? undefined : await this.admit(sizeBytes, large ? TRANSFER_MEMORY_BYTES : 2 * sizeBytes);
    let stream: StreamedRecords | undefined;
    try {
      if (pass !== undefined && large === undefined) {
        const loading = Promise.all(references.map((each) => this.load(each)));
        for (const portion of portions) this.advise(portion);
        await loading;
      } else if (pass !== undefined && large !== undefined) {
        const chunks = await this.open(large);
        stream = chunks && { ...pass, placeholder: [large.stored], sizeBytes: large.sizeBytes, chunks };
      }
      for (const portion of pass === undefined && sizeBytes > 0 ? plain : portions) this.conclude(portion, stream);
    } finally {
      if (stream === undefined) pass?.end();
    }
    if (this.reads.every(({ records }) => records.length === 0)) await sleep(this.tools.clock, ERROR_PAUSE_MS);
    return stream;
  }

  /** Holds the reply to the client's limits by what the references stand for. Only its first batch may exceed them. */
  private plan(maxBytes: number, takesPayloads: boolean): Portion[] {
    let replyBytes = 0;
    return this.reads.flatMap((read) => {
      if (read.records.length === 0) return [];
      const batches: Batch[] = [];
      const limitBytes = Math.min(maxBytes, replyBytes + read.maxBytes);
      for (const stored of batchesOf(read)) {
        if (!takesPayloads && batchHasReferences(stored, 0)) break;
        const batch = planBatch(stored);
        if (batch.references.some((reference) => this.tools.vault.isSuspect(this.tenant, reference))) {
          if (batches.length === 0) this.fail(read);
          break;
        }
        if (replyBytes > 0 && replyBytes + batch.sizeBytes > limitBytes) break;
        replyBytes += batch.sizeBytes;
        batches.push(batch);
      }
      return { read, batches, later: takesPayloads ? referencesAfter(read, batches) : [] };
    });
  }

  private advise({ batches, later }: Portion): void {
    const first = batches.find(({ references }) => references.length > 0)?.references[0];
    if (first !== undefined) this.readAhead.advise(this.tenant, first, later);
  }

  /** Undefined if a quota or the memory does not allow it soon. The client then gets no payload, and asks again. */
  private async admit(sizeBytes: number, memoryBytes: number): Promise<{ lease: Lease; end(): void } | undefined> {
    const { memory, clock, meterOf } = this.tools;
    const meter = meterOf(this.tenant);
    const transfer = await beginTransfer(meter, FETCH_HOLD_MS_MAX, () =>
      chargeObjectBytes(meter, sizeBytes, 'fetch.bytes'),
    );
    if (typeof transfer === 'string') return undefined;
    const take = (signal: AbortSignal): Promise<Lease> => memory.take(this.tenant, memoryBytes, signal);
    const lease = await within(clock, MEMORY_WAIT_MS, this.signal, () => new Error(), take).catch(() => undefined);
    const end = (): void => {
      lease?.release();
      transfer.end();
    };
    if (lease !== undefined) return { lease, end };
    chargeObjectBytes(meter, -sizeBytes, 'fetch.bytes');
    end();
    return undefined;
  }

  private async load(reference: Reference): Promise<void> {
    await this.promptly(reference, async (signal) => {
      this.loaded.set(reference, await this.readAhead.load(this.tenant, reference, signal));
    });
  }

  /** Waits for the first object to begin, while a failure can still be answered with an error code. */
  private async open({ parts, references }: Batch): Promise<AsyncIterable<Buffer> | undefined> {
    const { vault } = this.tools;
    const { tenant, signal } = this;
    const first = references[0]!;
    const reading = new AbortController();
    signal.addEventListener('abort', () => reading.abort(signal.reason), { once: true });
    const opened = vault.read(tenant, first, reading.signal);
    const start = await this.promptly(first, (deadline) => unlessAborted(opened.next(), deadline));
    if (start === undefined || start.done === true) {
      reading.abort();
      return undefined;
    }
    // A generator that is never resumed would keep its file or its connection.
    signal.addEventListener('abort', () => void opened.return(undefined).catch(() => undefined), { once: true });
    async function* chunks(begun: Buffer): AsyncGenerator<Buffer> {
      for (const part of parts) {
        if (Buffer.isBuffer(part)) yield part;
        else if (part !== first) yield* vault.read(tenant, part, signal);
        else {
          yield begun;
          yield* opened;
          signal.throwIfAborted();
        }
      }
    }
    return chunks(start.value);
  }

  private async promptly<Result>(
    reference: Reference,
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result | undefined> {
    const { vault, clock, logger } = this.tools;
    const late = (): Error => {
      const error = new ObjectStoreError('unavailable', 'the store is too slow to answer');
      vault.readFailed(this.tenant, reference, error);
      return error;
    };
    try {
      return await within(clock, FIRST_BYTES_WAIT_MS, this.signal, late, work);
    } catch (error) {
      if (!(error instanceof ObjectStoreError) && !this.signal.aborted)
        logger.error({ err: error }, 'cannot read a payload');
      this.failed.add(reference);
      return undefined;
    }
  }

  private conclude({ read, batches }: Portion, stream: StreamedRecords | undefined): void {
    const isStreamed = stream !== undefined && stream.placeholder[0] === batches[0]?.stored;
    const lacking = batches.findIndex(({ references }) => !references.every((each) => this.loaded.has(each)));
    const kept = isStreamed || lacking < 0 ? batches : batches.slice(0, lacking);
    if (kept.length === 0 && batches[0]?.references.some((each) => this.failed.has(each)) === true) this.fail(read);
    const chunksOf = (part: Buffer | Reference): Buffer[] => (Buffer.isBuffer(part) ? [part] : this.loaded.get(part)!);
    read.records = isStreamed ? stream.placeholder : kept.flatMap(({ parts }) => parts.flatMap(chunksOf));
    // kafkajs would apply an entry for records that were cut off to others.
    const endOffset = kept.length === 0 ? -1 : batchEndOffset(kept.at(-1)!.stored, 0);
    read.aborted = read.aborted.filter(({ firstOffset }) => firstOffset < endOffset);
    const { fetchedBytes } = this.tools.counters.of(this.tenant);
    for (const { sizeBytes, stored } of kept) fetchedBytes.value += sizeBytes - stored.length;
  }

  private fail(read: Read): void {
    this.tools.counters.refused(this.tenant, 'fetch', ErrorCode.KafkaStorageError);
    read.fail(ErrorCode.KafkaStorageError);
  }
}

/** A read can hold thousands of references, of which a reply takes a few. */
function* batchesOf({ records }: Read): Generator<Buffer> {
  for (const chunk of records)
    for (let at = 0; at < chunk.length;) yield chunk.subarray(at, (at += batchSizeBytes(chunk, at)));
}

function referencesAfter(read: Read, taken: readonly Batch[]): Reference[] {
  let roomBytes = Math.min(AHEAD_FACTOR * taken.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0), LOADED_BYTES_MAX);
  const later: Reference[] = [];
  let count = -taken.length;
  for (const stored of batchesOf(read)) {
    if (++count <= 0) continue;
    if (count > AHEAD_BATCHES_MAX || roomBytes <= 0) break;
    if (!batchHasReferences(stored, 0)) continue;
    const { sizeBytes, references } = planBatch(stored);
    if ((roomBytes -= sizeBytes) >= 0) later.push(...references);
  }
  return later;
}

function planBatch(lent: Buffer): Batch {
  const stored = Buffer.from(lent);
  if (!batchHasReferences(stored, 0)) return { stored, sizeBytes: stored.length, parts: [stored], references: [] };
  const { sizeBytes, parts } = expandBatch(stored);
  return { stored, sizeBytes, parts, references: parts.filter((part): part is Reference => !Buffer.isBuffer(part)) };
}
