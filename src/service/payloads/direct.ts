// The direct path: bodies go between clients and the store by short-lived URLs, and never through a Kafka connection.
import { ErrorCode } from '../../../wire/errors.js';
import type { Reference } from '../../../wire/references.js';
import { resolveTopicConfig } from '../../config/topic-config.js';
import { settingsInForce } from '../../control/dynamic-configs.js';
import { Refusal } from '../../control/refusal.js';
import { ObjectStoreError } from '../../objects/store.js';
import { randomUuid } from '../../platform/random.js';
import type { Principal } from '../../tenancy/principal.js';
import { chargeObjectBytes, checkObjectRoom } from '../../tenancy/quotas/transfers.js';
import type { LogReader } from '../deliveries/log-reader.js';
import { findPermitted, type PermittedTopicParts } from '../permitted-topic.js';
import type { TrafficCounters } from '../traffic-counters.js';
import type { Lease } from './budget.js';
import { valueTooLarge, WAIT_MS_MAX } from './large-write.js';
import type { Grant, PayloadLink } from './links.js';
import { UPLOADS_PARTITION } from './originals.js';
import { within } from './patience.js';
import type { PayloadTools } from './tools.js';
import { TRANSFER_MEMORY_BYTES } from './vault.js';

/** A smaller debt refuses nothing. It is as long as any HTTP request waits for a quota. */
const QUOTA_WAIT_MS = 1000;
/** The client follows a redirect at once. */
const REDIRECT_VALID_MS = 60_000;
const STORE_DOWN = new Refusal(ErrorCode.KafkaStorageError, 'The object store or its catalog does not answer.');

export interface Upload {
  readonly uploadId: string;
  readonly method: 'PUT';
  readonly url: string;
  readonly headers: Readonly<Record<string, string>>;
  readonly expiresAt: string;
}

export interface DirectParts extends PayloadTools, PermittedTopicParts {
  readonly reader: Pick<LogReader, 'read'>;
  readonly counters: TrafficCounters;
}

/** One body's way through this node, for a store that has no URLs of its own. */
export type Carry = (lease: Lease) => Promise<void>;

export class DirectPath {
  constructor(private readonly parts: DirectParts) {}

  /** The session is in the catalog before its URL exists, so whatever is uploaded is collected when it expires. */
  async openUpload(
    principal: Principal,
    topicName: string,
    { sizeBytes, sha256 }: Pick<Reference, 'sizeBytes' | 'sha256'>,
  ): Promise<Upload | Refusal> {
    const { vault, registry, links, settings, clock, random, view } = this.parts;
    const { tenant } = principal;
    const refuse = (refusal: Refusal): Refusal => this.counted(tenant, 'produce', refusal);
    const topic = await findPermitted(this.parts, principal, 'Write', topicName);
    if (topic instanceof Refusal) return refuse(topic);
    const config = resolveTopicConfig(topic.record.config, settingsInForce(view, settings));
    const tooLarge = valueTooLarge(sizeBytes, settings['payload.max.bytes'], config);
    if (tooLarge !== undefined) return refuse(new Refusal(tooLarge.errorCode, tooLarge.message));
    const overQuota =
      this.charge(tenant, sizeBytes, 'produce.bytes') ?? checkObjectRoom(this.parts.meterOf(tenant), sizeBytes);
    if (overQuota !== undefined) return refuse(new Refusal(ErrorCode.ThrottlingQuotaExceeded, overQuota));

    const { topicId } = topic;
    const name = { topicId, partitionIndex: UPLOADS_PARTITION, objectId: randomUuid(random) };
    const key = vault.keyOf(name, 'upload');
    const validMs = settings['payload.url.expiry.ms'];
    const expiresMs = clock.wallMs() + validMs;
    const grant: Grant = { method: 'PUT', tenant, reference: { ...name, sizeBytes, sha256, crc32c: 0 }, expiresMs };
    const owner = { tenant, topicId, partition: UPLOADS_PARTITION };
    // Signed first, so that the URL cannot outlast the session by the time that the catalog takes.
    const request = await orDown(
      async () =>
        (await vault.store.uploadUrl?.(key, sizeBytes, validMs)) ?? {
          url: (await links.signer(principal))(grant),
          headers: {},
        },
    );
    if (request instanceof Refusal || !(await registry.openUpload(owner, { key, sizeBytes, sha256, expiresMs })))
      return refuse(STORE_DOWN);
    return { uploadId: name.objectId, method: 'PUT', ...request, expiresAt: new Date(expiresMs).toISOString() };
  }

  /** Only the log can say that a record has a payload, so nothing that a producer writes can stand for one. */
  async findPayload(
    principal: Principal,
    { topic: topicName, partition: index, offset }: { topic: string; partition: number; offset: number },
  ): Promise<{ payload: PayloadLink | null } | Refusal> {
    const { reader, links } = this.parts;
    const topic = await findPermitted(this.parts, principal, 'Read', topicName);
    if (topic instanceof Refusal) return topic;
    if (index >= topic.partitions.length)
      return new Refusal(ErrorCode.UnknownTopicOrPartition, `The topic has no partition ${index}.`);
    const [found] = await reader.read(principal, [{ topicId: topic.topicId, index, offset }], {
      maxBytes: 1,
      waitMs: 0,
    });
    if (typeof found === 'number' && found !== ErrorCode.OffsetOutOfRange)
      return new Refusal(found, 'The partition cannot be read just now.');
    const record = typeof found === 'number' ? undefined : (await found!.take(1, 0, true)).records[0];
    if (record?.offset !== offset)
      return new Refusal(ErrorCode.ResourceNotFound, `There is no committed record at offset ${offset}.`);
    return { payload: record.reference === undefined ? null : (await links.describer(principal))(record.reference) };
  }

  /** Resolves to the store's own URL if it has one. Otherwise `carry` has been given the bytes, unless it is a refusal. */
  async download(
    { tenant, reference }: Grant,
    signal: AbortSignal,
    carry: (chunks: AsyncIterable<Buffer>, lease: Lease) => Promise<void>,
  ): Promise<string | Refusal | undefined> {
    const { vault } = this.parts;
    const { store } = vault;
    const overQuota = this.charge(tenant, reference.sizeBytes, 'fetch.bytes');
    if (overQuota !== undefined)
      return this.counted(tenant, 'fetch', new Refusal(ErrorCode.ThrottlingQuotaExceeded, overQuota));
    const outcome = await orDown(async () =>
      store.downloadUrl === undefined
        ? this.transfer(tenant, signal, (lease) => carry(vault.read(tenant, reference, signal), lease))
        : (await store.downloadUrl(vault.keyOf(reference), REDIRECT_VALID_MS)).url,
    );
    return outcome instanceof Refusal ? this.counted(tenant, 'fetch', outcome) : outcome;
  }

  /** It ends with its session, or it could bring back an object that has been collected. */
  async upload(
    { tenant, reference, expiresMs }: Grant,
    outer: AbortSignal,
    body: (lease: Lease) => AsyncIterable<Buffer>,
  ): Promise<Refusal | undefined> {
    const { vault, registry, clock } = this.parts;
    const key = vault.keyOf(reference, 'upload');
    const session = await registry.findUpload(
      { tenant, topicId: reference.topicId, partition: UPLOADS_PARTITION },
      key,
    );
    const late = (): Error => new ObjectStoreError('denied', 'the session has expired');
    const put = (signal: AbortSignal): Promise<Refusal | undefined> =>
      this.transfer(tenant, signal, (lease) => vault.store.put(key, body(lease), reference.sizeBytes, signal));
    const outcome = session
      ? await orDown(() => within(clock, expiresMs - clock.wallMs(), outer, late, put))
      : STORE_DOWN;
    const refusal =
      session === null ? new Refusal(ErrorCode.ResourceNotFound, 'The upload session has ended.') : outcome;
    return refusal && this.counted(tenant, 'produce', refusal);
  }

  /** Gives a message instead if the tenant is too far in debt. */
  private charge(tenant: string, sizeBytes: number, otherwise: 'produce.bytes' | 'fetch.bytes'): string | undefined {
    const meter = this.parts.meterOf(tenant);
    const debt = meter.debt([meter.rates['object.bytes'] === undefined ? otherwise : 'object.bytes']);
    if (debt !== undefined && debt.waitMs > QUOTA_WAIT_MS) return meter.refuse(debt.quota);
    chargeObjectBytes(meter, sizeBytes, otherwise);
    return undefined;
  }

  private async transfer(tenant: string, outer: AbortSignal, carry: Carry): Promise<Refusal | undefined> {
    const { memory, clock, meterOf } = this.parts;
    const meter = meterOf(tenant);
    // Its bytes have been charged, and it must not wait for its own debt.
    if (meter.usage('object.transfers') >= (meter.limits['object.transfers'] ?? Infinity))
      return new Refusal(ErrorCode.ThrottlingQuotaExceeded, meter.refuse('object.transfers'));
    meter.add('object.transfers', 1);
    let lease: Lease | undefined;
    try {
      const take = (signal: AbortSignal): Promise<Lease> => memory.take(tenant, TRANSFER_MEMORY_BYTES, signal);
      lease = await within(clock, WAIT_MS_MAX, outer, () => new Error(), take).catch(() => undefined);
      if (lease === undefined)
        return new Refusal(ErrorCode.RequestTimedOut, 'All of payload.memory.bytes stayed in use.');
      await carry(lease);
      return undefined;
    } finally {
      lease?.release();
      meter.add('object.transfers', -1);
    }
  }

  private counted(tenant: string, operation: 'produce' | 'fetch', refusal: Refusal): Refusal {
    this.parts.counters.refused(tenant, operation, refusal.errorCode);
    return refusal;
  }
}

async function orDown<Result>(work: () => Promise<Result>): Promise<Result | Refusal> {
  try {
    return await work();
  } catch (error) {
    if (!(error instanceof ObjectStoreError)) throw error;
    return error.reason === 'missing'
      ? new Refusal(ErrorCode.KafkaStorageError, 'The object is missing from the store.')
      : STORE_DOWN;
  }
}
