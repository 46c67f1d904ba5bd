import {
  BATCH_HEADER_BYTES,
  batchCompression,
  batchCrcMatches,
  batchRecordCount,
  Compression,
} from '../../../wire/batch.js';
import { type BatchRefusal, type BatchRules, checkBatch, checkHeader } from '../../../wire/batch-check.js';
import { ErrorCode } from '../../../wire/errors.js';
import { inflateOwned } from '../../../wire/inflate/index.js';
import { INLINE_VALUE_BYTES_MAX } from '../../../wire/payload-terms.js';
import { type Reference, referringRecords } from '../../../wire/references.js';
import { type ByteSource, sealDraft, sliceOf, splitBatch, type SplitBatch } from '../../../wire/split-batch.js';
import type { TopicConfig } from '../../config/topic-config.js';
import type { Claim } from '../../coordinator/objects/payloads.js';
import type { Owner } from '../../coordinator/objects/records.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { Partition } from '../../partition/partition.js';
import { nextTurn, sleep } from '../../platform/clock.js';
import { randomUuid } from '../../platform/random.js';
import type { Leader } from '../../replication/leader.js';
import { beginTransfer, chargeObjectBytes, checkObjectRoom } from '../../tenancy/quotas/transfers.js';
import type { Lease } from './budget.js';
import { type Original, type Origin, resolveOriginal } from './originals.js';
import { eachInLanes, TransferError, unlessAborted, within } from './patience.js';
import { ownerOf } from './registry.js';
import type { PayloadTools } from './tools.js';
import { memorySource, readAll, TRANSFER_MEMORY_BYTES } from './vault.js';

/** For a quota or for memory. Clients give up on a request after 30 s. */
export const WAIT_MS_MAX = 10_000;
/** A batch that may stay inline does, once the store has taken this long. */
const INLINE_AFTER_MS = 5000;
const ABANDON_TRIES = 10;
const ABANDON_PAUSE_MS = 1000;
const UPLOADS_AT_ONCE = 4;
/** Keeps a claim within one operation of the catalog. */
export const PAYLOADS_PER_BATCH_MAX = 1000;
const PASSING_ERRORS: readonly ErrorCode[] = [
  ErrorCode.KafkaStorageError,
  ErrorCode.RequestTimedOut,
  ErrorCode.NotLeaderOrFollower,
];

/** A batch of a request that was too large to hold in memory. */
export interface SpooledBatch {
  readonly sizeBytes: number;
  /** A refusal if the batch was not kept. */
  readonly source: ByteSource | BatchRefusal;
  release(): void;
}

export interface LargeWriteOptions {
  readonly spooled?: SpooledBatch;
  /** By the index of a record whose value is to be a copy of an object. */
  readonly origins?: ReadonlyMap<number, Origin>;
}

/** Whether the client will send the batch again. */
export function isPassing({ errorCode }: BatchRefusal): boolean {
  return PASSING_ERRORS.includes(errorCode);
}

/** For a value that never was in a batch, `config` holds it to a `max.message.bytes` that someone has set. */
export function valueTooLarge(sizeBytes: number, limitBytes: number, config?: TopicConfig): BatchRefusal | undefined {
  const isSet = config?.isMessageLimitSet === true && config.maxMessageBytes < limitBytes;
  const [name, bytesMax] = isSet ? ['max.message.bytes', config.maxMessageBytes] : ['payload.max.bytes', limitBytes];
  if (sizeBytes <= bytesMax) return undefined;
  const message = `A value of ${sizeBytes} bytes is above ${name}, which is ${bytesMax}`;
  return { errorCode: ErrorCode.MessageTooLarge, message };
}

/** Turns a batch that may have large values into one for the log, and stores those values. */
export class LargeWrite {
  private readonly cancel = new AbortController();
  private readonly leases: Lease[] = [];
  private outcome: Buffer | BatchRefusal | undefined;
  /** The leadership under which objects were claimed. No other may append their references. */
  private claimant: Leader | undefined;
  /** Until their references are appended. */
  private claimed: { readonly owner: Owner; readonly objects: Claim['objects'] } | undefined;
  /** Under `key.routing=stable`, the partition count for which the keys were checked. */
  private routedFor: number | undefined;
  private preparing: Promise<void> | undefined;
  private uploading: Promise<unknown> | undefined;

  /** A spooled batch is only its header in `write`. */
  constructor(
    private readonly tools: PayloadTools,
    private readonly write: { readonly batch: Buffer },
    private readonly options: LargeWriteOptions = {},
  ) {}

  get sizeBytes(): number {
    return this.options.spooled?.sizeBytes ?? this.write.batch.length;
  }

  /** The checked batch to append now, or a refusal. Undefined until `prepare` has finished. */
  outcomeOn({ leader, info }: Partition): Buffer | BatchRefusal | undefined {
    if (this.routedFor !== undefined && this.routedFor !== info.topic.partitions.length)
      return { errorCode: ErrorCode.NotLeaderOrFollower, message: 'The topic has grown during the upload' };
    if (this.claimant === undefined || this.claimant === leader) return this.outcome;
    return { errorCode: ErrorCode.NotLeaderOrFollower, message: 'The leader changed during the upload' };
  }

  /** Never rejects. Only the first call begins the work. */
  prepare(partition: Partition, rules: BatchRules): Promise<void> {
    return (this.preparing ??= this.run(partition, rules));
  }

  private async run(partition: Partition, rules: BatchRules): Promise<void> {
    this.routedFor = rules.routing?.partitionCount;
    // By then the operation has moved the batch out of its connection's memory.
    await nextTurn(this.tools.clock);
    try {
      this.cancel.signal.throwIfAborted();
      this.outcome = await this.transform(partition, rules);
    } catch (error) {
      this.outcome = this.refusalFor(error);
    }
    for (const lease of this.leases.splice(0)) lease.release();
    this.options.spooled?.release();
  }

  /** The catalog is told once the batch has committed. If that is lost, it asks. */
  appended(partition: Partition, baseOffset: number): void {
    const { vault, registry } = this.tools;
    const { batch } = this.write;
    const settlements = referringRecords(batch).map(({ offset, reference }) => ({
      key: vault.keyOf(reference),
      span: { fromOffset: offset, toOffset: offset + 1 },
    }));
    if (settlements.length === 0) return;
    for (const { key } of settlements) this.tools.inFlight.delete(key);
    this.claimed = undefined;
    partition.awaitCommit({
      endOffset: baseOffset + batchRecordCount(batch, 0),
      settle(errorCode) {
        if (errorCode === ErrorCode.None) void registry.settle(ownerOf(partition.info), settlements);
      },
    });
  }

  /** The batch has been appended, or never will be. */
  close(): void {
    this.cancel.abort(new TransferError(ErrorCode.RequestTimedOut, 'The upload was cancelled'));
    this.options.spooled?.release();
    if (this.claimed !== undefined) void this.abandon(this.claimed);
    this.claimed = undefined;
  }

  private async abandon({ owner, objects }: NonNullable<LargeWrite['claimed']>): Promise<void> {
    const { registry, inFlight, clock, isStopped } = this.tools;
    await this.uploading?.catch(() => undefined);
    for (const { key } of objects) inFlight.delete(key);
    for (let left = ABANDON_TRIES; left > 0 && !isStopped() && !(await registry.abandon(owner, objects)); left--)
      await sleep(clock, ABANDON_PAUSE_MS);
  }

  private async transform(partition: Partition, rules: BatchRules): Promise<Buffer | BatchRefusal> {
    const { settings, clock, vault, keptInline } = this.tools;
    const { spooled, origins } = this.options;
    const { tenant } = partition.info.topic;
    const { batch: header } = this.write;
    const { sizeBytes } = this;
    const fits = sizeBytes <= rules.batchBytesMax;
    if (!fits && partition.config.isMessageLimitSet && rules.isCopy !== true) {
      const message = `The batch has ${sizeBytes} bytes, and max.message.bytes is set to ${rules.batchBytesMax}`;
      return { errorCode: ErrorCode.MessageTooLarge, message };
    }
    const source = spooled?.source ?? memorySource(header, clock);
    if ('errorCode' in source) return source;
    if (spooled === undefined && !batchCrcMatches(header, 0))
      return { errorCode: ErrorCode.CorruptMessage, message: 'The batch fails its CRC' };
    const refusal = checkHeader(header, rules);
    if (refusal !== undefined) return refusal;

    const asItIs = async (valueBytesMax: number): Promise<Buffer | BatchRefusal> => {
      const whole = spooled === undefined ? header : await readAll(source);
      return (await checkBatch(whole, { ...rules, valueBytesMax })) ?? whole;
    };
    if (fits && spooled !== undefined) {
      const checked = await asItIs(INLINE_VALUE_BYTES_MAX);
      if (Buffer.isBuffer(checked) || checked.mayHoldPayloads !== true) return checked;
    }
    const valueBytesMax = settings['payload.max.bytes'];
    const mayStayInline = fits && origins === undefined;
    const stayInline = (): Promise<Buffer | BatchRefusal> => {
      this.claimant = undefined;
      keptInline.cell(tenant).value++;
      return asItIs(valueBytesMax);
    };
    if (mayStayInline && vault.isDown()) return stayInline();

    const records = await this.recordsOf(tenant, header, source, rules);
    if ('errorCode' in records) return records;
    const limits = { inlineValueBytesMax: INLINE_VALUE_BYTES_MAX, valueBytesMax, restBytesMax: rules.batchBytesMax };
    const split = await splitBatch(header, records, limits, origins);
    if ('errorCode' in split) {
      if (split.valueBytes !== undefined) return valueTooLarge(split.valueBytes, valueBytesMax)!;
      // Its small records fit only as they were compressed.
      return mayStayInline && split.errorCode === ErrorCode.MessageTooLarge ? asItIs(valueBytesMax) : split;
    }
    if (split.values.length === 0 || split.values.length > PAYLOADS_PER_BATCH_MAX) {
      const message = `The batch has ${sizeBytes} bytes, and the limit is ${rules.batchBytesMax} unless it has from 1 to ${PAYLOADS_PER_BATCH_MAX} large values`;
      return mayStayInline ? asItIs(valueBytesMax) : { errorCode: ErrorCode.MessageTooLarge, message };
    }
    const draft = (await checkBatch(split.draft, { ...rules, valueBytesMax: undefined })) ?? split.draft;
    if (!Buffer.isBuffer(draft)) return draft;
    try {
      await this.store(partition, split, mayStayInline ? INLINE_AFTER_MS : Infinity);
      return draft;
    } catch (error) {
      if (mayStayInline && error instanceof ObjectStoreError) return stayInline();
      throw error;
    }
  }

  /** Takes the memory for the whole transfer at once: two that each held a part could wait for each other. */
  private async recordsOf(
    tenant: string,
    header: Buffer,
    batch: ByteSource,
    { uncompressedBytesMax }: BatchRules,
  ): Promise<ByteSource | BatchRefusal> {
    const { memory, clock } = this.tools;
    const isCompressed = batchCompression(header, 0) !== Compression.None;
    const lanesBytes = TRANSFER_MEMORY_BYTES * Math.min(batchRecordCount(header, 0), UPLOADS_AT_ONCE);
    const holdsItsValues = !isCompressed && this.options.origins === undefined;
    const streamBytes = holdsItsValues ? Math.min(lanesBytes, 2 * batch.sizeBytes) : lanesBytes;
    if (isCompressed && batch.sizeBytes > uncompressedBytesMax) {
      const message = `The compressed batch has ${batch.sizeBytes} bytes, and may inflate to ${uncompressedBytesMax}`;
      return { errorCode: ErrorCode.MessageTooLarge, message };
    }
    // The worker thread inflates into its own memory, and hands over a copy.
    const neededBytes = isCompressed ? batch.sizeBytes + 2 * uncompressedBytesMax : streamBytes;
    const late = (): Error => new TransferError(ErrorCode.RequestTimedOut, 'All of payload.memory.bytes stayed in use');
    const lease = await within(clock, WAIT_MS_MAX, this.cancel.signal, late, (signal) =>
      memory.take(tenant, neededBytes, signal),
    );
    this.leases.push(lease);
    if (!isCompressed) return sliceOf(batch, BATCH_HEADER_BYTES, batch.sizeBytes - BATCH_HEADER_BYTES);
    const outcome = await inflateOwned(await readAll(batch), uncompressedBytesMax);
    if (outcome.refusal !== undefined) return outcome.refusal;
    const { buffer, byteOffset, length } = outcome.result;
    lease.shrinkTo(length + streamBytes);
    return memorySource(Buffer.from(buffer, byteOffset, length), clock);
  }

  /** Holds the values to the tenant's quotas, stores them, and puts their references in the draft. */
  private async store(partition: Partition, { draft, values }: SplitBatch, patienceMs: number): Promise<void> {
    const { tools, options } = this;
    const { topic } = partition.info;
    const meter = tools.meterOf(topic.tenant);
    const bodies: (ByteSource | Original)[] = [];
    for (const { index, source } of values) {
      const origin = options.origins?.get(index);
      bodies.push(origin === undefined ? source : await resolveOriginal(tools, topic, origin));
    }
    for (const { sizeBytes } of bodies) {
      const refusal = valueTooLarge(sizeBytes, tools.settings['payload.max.bytes'], partition.config);
      if (refusal !== undefined) throw new TransferError(refusal.errorCode, refusal.message);
    }
    // An upload was counted when its session was opened.
    const newBytes = bodies.reduce((sum, body) => sum + ('key' in body ? 0 : body.sizeBytes), 0);
    const overQuota = checkObjectRoom(meter, newBytes);
    if (overQuota !== undefined) throw new TransferError(ErrorCode.PolicyViolation, overQuota);
    const refundBytes = Math.max(0, this.sizeBytes - draft.length);
    if (meter.rates['object.bytes'] !== undefined) meter.take('produce.bytes', -refundBytes);
    const transfer = await beginTransfer(meter, WAIT_MS_MAX, () => chargeObjectBytes(meter, newBytes, undefined));
    if (typeof transfer === 'string')
      throw new TransferError(ErrorCode.RequestTimedOut, `${meter.refuse(transfer)} The batch waited too long.`);
    try {
      const late = (): Error => {
        tools.vault.markDown();
        return new ObjectStoreError('unavailable', 'the upload took too long');
      };
      const references = await within(
        tools.clock,
        patienceMs,
        this.cancel.signal,
        late,
        (signal) => (this.uploading = this.upload(partition, bodies, signal)),
      );
      sealDraft(
        draft,
        values.map(({ blankAt }, at) => ({ blankAt, reference: references[at]! })),
      );
    } finally {
      transfer.end();
    }
  }

  private async upload(
    { info, leader, log }: Partition,
    bodies: readonly (ByteSource | Original)[],
    signal: AbortSignal,
  ): Promise<Reference[]> {
    const { vault, registry, inFlight, random } = this.tools;
    const { tenant, topicId } = info.topic;
    if (leader === undefined) throw deposed();
    const names = bodies.map(() => ({ topicId, partitionIndex: info.index, objectId: randomUuid(random) }));
    const objects = names.map((name, at) => ({ key: vault.keyOf(name), sizeBytes: bodies[at]!.sizeBytes }));
    this.tools.links.prepare();
    this.claimant = leader;
    this.claimed = { owner: ownerOf(info), objects };
    // Before the claim leaves, so that the catalog can never ask about one and be told that it is not under way.
    for (const { key } of objects) inFlight.add(key);
    const claim = { epoch: leader.epoch, fromOffset: log.state.endOffset, objects };
    const isClaimed = await unlessAborted(registry.claim(ownerOf(info), claim), signal);
    if (isClaimed === false) throw deposed();
    if (isClaimed === undefined) throw new ObjectStoreError('unavailable', 'the catalog of objects does not answer');

    // Once another leads, the claim may be settled at any time, and an object that appears after that is hard to find.
    const confirm = async (): Promise<void> => {
      if (!(await unlessAborted(leader.confirm(), signal))) throw deposed();
    };
    const references: Reference[] = [];
    await eachInLanes(bodies, UPLOADS_AT_ONCE, async (body, at) => {
      const { key, sizeBytes } = objects[at]!;
      const sums = await ('key' in body
        ? confirm().then(() => vault.copy(tenant, body.key, key, sizeBytes, signal))
        : vault.write(tenant, key, body, signal, confirm));
      if ('key' in body && sums.sha256 !== body.sha256)
        throw new TransferError(ErrorCode.InvalidRecord, `The upload has SHA-256 ${sums.sha256}, not ${body.sha256}`);
      references[at] = { ...names[at]!, sizeBytes, ...sums };
    });
    return references;
  }

  private refusalFor(error: unknown): BatchRefusal {
    if (error instanceof TransferError) return { errorCode: error.errorCode, message: error.message };
    if (!(error instanceof ObjectStoreError) && !this.cancel.signal.aborted)
      this.tools.logger.error({ err: error }, 'cannot take in a large batch');
    return { errorCode: ErrorCode.KafkaStorageError, message: 'A large value could not be put in the object store' };
  }
}

function deposed(): TransferError {
  return new TransferError(ErrorCode.NotLeaderOrFollower, 'The leader has changed');
}
