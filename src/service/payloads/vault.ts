import { createHash } from 'node:crypto';
import { crc32c } from '../../../wire/crc.js';
import type { Reference } from '../../../wire/references.js';
import type { ByteSource } from '../../../wire/split-batch.js';
import type { ObjectMetrics } from '../../objects/object-metrics.js';
import { type ObjectStore, ObjectStoreError } from '../../objects/store.js';
import { type Clock, nextTurn } from '../../platform/clock.js';
import { type Pace, TURN_BYTES } from './pace.js';

const SLICE_BYTES = TURN_BYTES;
/** What one transfer can have in memory: the slices in hand, and those in the sockets' and the SDK's queues. */
export const TRANSFER_MEMORY_BYTES = 4 * 1024 * 1024;
const RECHECK_MS = 1000;
/** Reading a damaged object again costs all its bytes. */
const RECHECK_DAMAGED_MS_MAX = 30_000;
const SUSPECTS_MAX = 10_000;
const RECHECKS_AT_ONCE = 4;

export type ObjectName = Pick<Reference, 'topicId' | 'partitionIndex' | 'objectId'>;
export type Checksums = Pick<Reference, 'crc32c' | 'sha256'>;

export interface VaultParts {
  readonly store: ObjectStore;
  readonly objectMetrics: ObjectMetrics;
  readonly pace: Pace;
  readonly clusterId: string;
  readonly clock: Clock;
}

interface Suspect {
  pauseMs: number;
  /** Infinity while it is being read. */
  dueMs: number;
}

export function payloadKey(clusterId: string, name: ObjectName, kind: 'payload' | 'upload' = 'payload'): string {
  return `${clusterId}/${name.topicId}/${name.partitionIndex}.${name.objectId}.${kind}`;
}

/** Moves payloads in and out of the store, with their checksums, and remembers what has failed. */
export class Vault {
  private readonly suspects = new Map<string, Suspect>();
  private recheckCount = 0;
  /** Set while the store counts as down. */
  private probeDueMs: number | undefined;

  constructor(private readonly parts: VaultParts) {}

  get store(): ObjectStore {
    return this.parts.store;
  }

  keyOf(name: ObjectName, kind?: 'upload'): string {
    return payloadKey(this.parts.clusterId, name, kind);
  }

  /** After a failed upload, until the store answers again. Asking starts a probe, so no producer has to be one. */
  isDown(): boolean {
    const { clock, store, clusterId } = this.parts;
    if (this.probeDueMs === undefined) return false;
    if (clock.monotonicMs() < this.probeDueMs) return true;
    this.probeDueMs = Infinity;
    store.stat(`${clusterId}/probe`).then(
      () => (this.probeDueMs = undefined),
      () => (this.probeDueMs = clock.monotonicMs() + RECHECK_MS),
    );
    return true;
  }

  markDown(): void {
    this.probeDueMs ??= this.parts.clock.monotonicMs() + RECHECK_MS;
  }

  /** The object appears only if `mayEnd` resolves, which is asked once all but its last bytes are sent. */
  async write(
    tenant: string,
    key: string,
    source: ByteSource,
    signal: AbortSignal,
    mayEnd: () => Promise<void>,
  ): Promise<Checksums> {
    const digest = new Digest();
    const { pace } = this.parts;
    async function* slices(): AsyncGenerator<Buffer> {
      for (let at = 0; at < source.sizeBytes; at += SLICE_BYTES) {
        const slice = await source.read(at, Math.min(SLICE_BYTES, source.sizeBytes - at));
        await pace.step(slice.length);
        yield digest.add(slice);
      }
      await mayEnd();
    }
    await this.writing(tenant, key, source.sizeBytes, signal, this.store.put(key, slices(), source.sizeBytes, signal));
    return digest.finish();
  }

  /** The checksums are those of the copy, so they hold whatever happens to the original meanwhile. */
  async copy(tenant: string, fromKey: string, key: string, sizeBytes: number, signal: AbortSignal): Promise<Checksums> {
    const digest = new Digest();
    const copyAndRead = async (): Promise<void> => {
      await this.store.copy(fromKey, key);
      for await (const chunk of this.paced(this.store.get(key, undefined, signal))) digest.add(chunk);
    };
    await this.writing(tenant, key, sizeBytes, signal, copyAndRead());
    return digest.finish();
  }

  /** Keeps the last chunk back until the whole is known to be right, so a reader can never finish a damaged one. */
  async *read(tenant: string, reference: Reference, signal?: AbortSignal): AsyncGenerator<Buffer> {
    const { store, objectMetrics } = this.parts;
    const key = this.keyOf(reference);
    const readBytes = objectMetrics.readBytes.cell(tenant, 'payload');
    let crc = 0;
    let seenBytes = 0;
    let last: Buffer | undefined;
    try {
      for await (const chunk of this.paced(store.get(key, { start: 0, end: reference.sizeBytes }, signal))) {
        crc = crc32c(chunk, crc);
        seenBytes += chunk.length;
        readBytes.value += chunk.length;
        if (seenBytes < reference.sizeBytes) yield chunk;
        else last ??= chunk;
      }
      if (seenBytes !== reference.sizeBytes || crc !== reference.crc32c)
        throw new ObjectStoreError('damaged', `the object ${key} fails its checksum`);
    } catch (error) {
      if (signal?.aborted === true) throw signal.reason;
      if (error instanceof ObjectStoreError) this.readFailed(tenant, reference, error);
      throw error;
    }
    if (last !== undefined) yield last;
  }

  readFailed(tenant: string, reference: Reference, error: ObjectStoreError): void {
    const { suspects } = this;
    const key = this.keyOf(reference);
    this.parts.objectMetrics.failed('read', tenant, key, error);
    const before = suspects.get(key)?.pauseMs ?? RECHECK_MS / 2;
    const pauseMs = error.reason === 'damaged' ? Math.min(2 * before, RECHECK_DAMAGED_MS_MAX) : RECHECK_MS;
    suspects.set(key, { pauseMs, dueMs: this.parts.clock.monotonicMs() + pauseMs });
    if (suspects.size > SUSPECTS_MAX) suspects.delete(suspects.keys().next().value!);
  }

  /**
   * Whether the object's last read failed. It is then read again in the background, and no fetch tries it until that
   * succeeds: a failure part way costs a consumer its connection, and its other partitions their turn.
   */
  isSuspect(tenant: string, reference: Reference): boolean {
    const suspect = this.suspects.size === 0 ? undefined : this.suspects.get(this.keyOf(reference));
    if (suspect === undefined) return false;
    if (this.parts.clock.monotonicMs() >= suspect.dueMs && this.recheckCount < RECHECKS_AT_ONCE) {
      suspect.dueMs = Infinity;
      void this.recheck(tenant, reference, suspect);
    }
    return true;
  }

  /** A socket gives many small chunks, and a step for each would waste most of a turn. */
  private async *paced(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let unpaidBytes = 0;
    for await (const chunk of chunks) {
      if ((unpaidBytes += chunk.length) >= SLICE_BYTES) {
        await this.parts.pace.step(unpaidBytes);
        unpaidBytes = 0;
      }
      yield chunk;
    }
  }

  private async recheck(tenant: string, reference: Reference, suspect: Suspect): Promise<void> {
    this.recheckCount++;
    try {
      for await (const _ of this.read(tenant, reference));
      this.suspects.delete(this.keyOf(reference));
    } catch {
      suspect.dueMs = this.parts.clock.monotonicMs() + RECHECK_MS;
    } finally {
      this.recheckCount--;
    }
  }

  private async writing(
    tenant: string,
    key: string,
    sizeBytes: number,
    signal: AbortSignal,
    work: Promise<void>,
  ): Promise<void> {
    const { objectMetrics } = this.parts;
    try {
      await work;
      objectMetrics.writtenBytes.cell(tenant, 'payload').value += sizeBytes;
      this.probeDueMs = undefined;
    } catch (error) {
      if (error instanceof ObjectStoreError && !signal.aborted) {
        objectMetrics.failed('write', tenant, key, error);
        this.markDown();
      }
      throw error;
    }
  }
}

/** Each read takes a turn of the event loop, as one from a file would. */
export function memorySource(bytes: Buffer, clock: Clock): ByteSource {
  return {
    sizeBytes: bytes.length,
    read: (position, sizeBytes) => nextTurn(clock).then(() => bytes.subarray(position, position + sizeBytes)),
  };
}

/** All of a source, in memory of its own. */
export async function readAll(source: ByteSource): Promise<Buffer> {
  const whole = Buffer.allocUnsafeSlow(source.sizeBytes);
  for (let at = 0; at < whole.length; at += SLICE_BYTES)
    whole.set(await source.read(at, Math.min(SLICE_BYTES, whole.length - at)), at);
  return whole;
}

class Digest {
  private readonly hash = createHash('sha256');
  private crc = 0;

  add(chunk: Buffer): Buffer {
    this.hash.update(chunk);
    this.crc = crc32c(chunk, this.crc);
    return chunk;
  }

  finish(): Checksums {
    return { crc32c: this.crc, sha256: this.hash.digest('hex') };
  }
}
