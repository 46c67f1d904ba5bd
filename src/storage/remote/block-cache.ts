import { ObjectStoreError } from '../../objects/store.js';
import { bufferPool } from '../../platform/buffer-pool.js';
import type { Clock } from '../../platform/clock.js';
import type { Block, RemoteIndex, RemoteSegment } from './remote-segment.js';
import { StagedObject } from './staged-object.js';
import { type Chunks, download, fetchBlocks, fetchIndex, type SegmentStore } from './transfers.js';

/** A block that its reader has not finished with is kept for this long after the last look. */
const CLAIM_MS = 5000;
/** How long a failed read is remembered, which paces the retries. */
const FAILURE_MS = 250;
/** Decoded, an index takes about this many times its stored size. */
const INDEX_GROWTH = 3;
const POOLED_BYTES_MIN = 3000;

/** A block or an index that has been asked for. */
export class Slot<Value = unknown> {
  value: Value | undefined;
  error: Error | undefined;
  /** It was loaded on a guess, a consumer stands at it, or nobody is known to need it again. */
  use: 'ahead' | 'claimed' | 'spent' = 'ahead';
  /** Where a block lies, if that came from the pool. */
  pooled: Buffer | undefined;
  /** The cache, and whoever has borrowed the value. */
  private holderCount = 1;
  /** Never rejects. */
  readonly settled: Promise<void>;
  settle!: () => void;

  constructor(
    readonly tenant: string,
    readonly sizeBytes: number,
    public touchedMs: number,
  ) {
    this.settled = new Promise((resolve) => (this.settle = resolve));
  }

  /** Keeps the value's memory from being reused until `release`, which need never come. */
  hold(): void {
    this.holderCount++;
  }

  release(): void {
    if (--this.holderCount === 0 && this.pooled !== undefined) bufferPool.give(this.pooled);
  }

  isStale(nowMs: number): boolean {
    return nowMs - this.touchedMs > CLAIM_MS;
  }

  get isLoading(): boolean {
    return this.value === undefined && this.error === undefined;
  }
}

/** How much a load may displace: only what is spent; also guesses and another tenant's excess; or whatever has arrived. */
export type Urgency = 'ahead' | 'fetch' | 'seek';

/** The remote blocks and indexes that a node holds or is loading, within a budget. */
export class BlockCache {
  heldBytes = 0;
  /** Least recently used first. */
  private readonly slots = new Map<string, Slot>();
  private indexBytes = 0;
  private readonly bytesByTenant = new Map<string, number>();
  private readonly readers = new Map<object, number>();

  constructor(
    readonly bytesMax: number,
    private readonly clock: Pick<Clock, 'monotonicMs'>,
  ) {}

  /** Notes that a log is being read. Those that are share half of the budget for reading ahead. */
  aheadBytesFor(reader: object): number {
    const nowMs = this.clock.monotonicMs();
    this.readers.delete(reader);
    this.readers.set(reader, nowMs);
    for (const [other, readMs] of this.readers) {
      if (nowMs - readMs <= CLAIM_MS) break;
      this.readers.delete(other);
    }
    return this.bytesMax / 2 / this.readers.size;
  }

  /** Starts to load it if need be. Undefined if there is no room for now. */
  index(source: SegmentStore, segment: RemoteSegment, urgency: Urgency): Slot<RemoteIndex> | undefined {
    const known = this.find<RemoteIndex>(segment.key);
    if (known !== undefined) return known;
    const slot = this.addIndex(source.tenant, segment, 0, urgency);
    if (slot === undefined) return undefined;
    fetchIndex(source, segment).then(
      (index) => this.fill(slot, index),
      (error: unknown) => this.refuse(slot, error),
    );
    return slot;
  }

  /** As `index` for reading ahead, but an object that is new to the cache comes with all its blocks, in one request. */
  whole(source: SegmentStore, segment: RemoteSegment): Slot<RemoteIndex> | undefined {
    const { key, dataBytes } = segment;
    const known = this.find<RemoteIndex>(key);
    if (known !== undefined) return known;
    const slot = this.addIndex(source.tenant, segment, dataBytes, 'ahead');
    if (slot === undefined) return undefined;
    const reserve = (bytes: number): void => this.account(`${key}#`, source.tenant, bytes);
    const fillAll = async (): Promise<void> => {
      let index: RemoteIndex;
      const staged = new StagedObject(segment.sizeBytes);
      const chunks: Chunks = (range) => staged.chunks(range);
      reserve(dataBytes);
      try {
        for await (const chunk of download(source, key)({ start: 0, end: segment.sizeBytes })) staged.append(chunk);
        index = await fetchIndex(source, segment, chunks);
      } finally {
        reserve(-dataBytes);
      }
      // Blocks can outlast their index.
      const isNew = index.blocks.length > 0 && index.blocks.every((block) => this.block(key, block) === undefined);
      const last =
        isNew && this.load(source, key, index.blocks, 'ahead', chunks) && this.block(key, index.blocks.at(-1)!);
      this.fill(slot, index);
      if (last) await last.settled;
      staged.release();
    };
    fillAll().catch((error: unknown) => this.refuse(slot, error));
    return slot;
  }

  block(key: string, { position }: Block): Slot<Buffer> | undefined {
    return this.find(`${key}#${position}`);
  }

  /** For consecutive blocks of which none is held. Returns false if there is no room for now. */
  load(source: SegmentStore, key: string, blocks: readonly Block[], urgency: Urgency, chunks?: Chunks): boolean {
    const totalBytes = blocks.reduce((sum, { sizeBytes }) => sum + sizeBytes, 0);
    if (!this.makeRoom(source.tenant, totalBytes, urgency)) return false;
    const slots = blocks.map((block) => this.add<Buffer>(`${key}#${block.position}`, source.tenant, block.sizeBytes));
    // Taken now, while the pool still has what was displaced. Fresh memory costs a replay more than its checksums do.
    for (const slot of slots) if (suitsPool(slot.sizeBytes)) slot.pooled = bufferPool.take(slot.sizeBytes);
    const allocate = (sizeBytes: number): Buffer =>
      slots[0]!.pooled?.subarray(0, sizeBytes) ?? Buffer.allocUnsafeSlow(sizeBytes);
    const fillAll = async (): Promise<void> => {
      for await (const bytes of fetchBlocks(source, key, blocks, allocate, chunks)) this.fill(slots.shift()!, bytes);
    };
    fillAll().catch((error: unknown) => {
      // Damage to one block says nothing about those after it.
      const untried = new ObjectStoreError('unavailable', `the read of ${key} ended early`);
      for (const [at, slot] of slots.entries()) this.refuse(slot, at === 0 ? error : untried);
    });
    return true;
  }

  private addIndex(
    tenant: string,
    segment: RemoteSegment,
    moreBytes: number,
    urgency: Urgency,
  ): Slot<RemoteIndex> | undefined {
    const sizeBytes = INDEX_GROWTH * (segment.sizeBytes - segment.dataBytes);
    // Otherwise the indexes of many waiting consumers could leave no room for any of their blocks.
    const isInShare = (): boolean => this.indexBytes === 0 || this.indexBytes + sizeBytes <= this.bytesMax / 4;
    if (!this.displace(tenant, sizeBytes, urgency, isInShare, isIndex)) return undefined;
    return this.makeRoom(tenant, sizeBytes + moreBytes, urgency) ? this.add(segment.key, tenant, sizeBytes) : undefined;
  }

  private find<Value>(name: string): Slot<Value> | undefined {
    const slot = this.slots.get(name) as Slot<Value> | undefined;
    if (slot === undefined) return undefined;
    const nowMs = this.clock.monotonicMs();
    if (slot.error !== undefined) {
      if (nowMs - slot.touchedMs < FAILURE_MS) return slot;
      this.remove(name, slot);
      return undefined;
    }
    slot.touchedMs = nowMs;
    this.slots.delete(name);
    this.slots.set(name, slot);
    return slot;
  }

  private add<Value>(name: string, tenant: string, sizeBytes: number): Slot<Value> {
    const slot = new Slot<Value>(tenant, sizeBytes, this.clock.monotonicMs());
    this.slots.set(name, slot);
    this.account(name, tenant, sizeBytes);
    return slot;
  }

  private fill<Value>(slot: Slot<Value>, value: Value): void {
    slot.value = value;
    slot.touchedMs = this.clock.monotonicMs();
    slot.settle();
  }

  private refuse(slot: Slot, error: unknown): void {
    slot.error = error as Error;
    slot.use = 'spent';
    slot.touchedMs = this.clock.monotonicMs();
    slot.settle();
  }

  private makeRoom(tenant: string, sizeBytes: number, urgency: Urgency): boolean {
    // A batch that is too large for the budget is let in once half of that is free.
    const neededBytes = urgency === 'ahead' ? sizeBytes : Math.min(sizeBytes, this.bytesMax / 2);
    const fits = (): boolean => this.heldBytes + neededBytes <= this.bytesMax;
    // An index that is in use frees next to nothing, and its consumer would stand still until it is back.
    const nowMs = this.clock.monotonicMs();
    const isIdle = (name: string, slot: Slot): boolean => !isIndex(name) || slot.isStale(nowMs);
    if (this.displace(tenant, sizeBytes, 'ahead', fits, isIdle)) return true;
    return urgency !== 'ahead' && this.displace(tenant, sizeBytes, urgency, fits);
  }

  /** Displacing what a consumer is about to take would have many consumers load the same blocks for ever. */
  private displace(
    tenant: string,
    sizeBytes: number,
    urgency: Urgency,
    fits: () => boolean,
    helps = (_name: string, _slot: Slot): boolean => true,
  ): boolean {
    const nowMs = this.clock.monotonicMs();
    const bytesOf = (holder: string): number => this.bytesByTenant.get(holder) ?? 0;
    const sweep = (mayGo: (slot: Slot) => boolean): boolean => {
      for (const [name, slot] of this.slots) {
        if (fits()) break;
        if (!slot.isLoading && mayGo(slot) && helps(name, slot)) this.remove(name, slot);
      }
      return fits();
    };
    if (sweep((slot) => slot.use === 'spent' || slot.isStale(nowMs))) return true;
    if (urgency === 'ahead') return false;
    return (
      sweep((slot) => slot.use === 'ahead') ||
      sweep((slot) => urgency === 'seek' || bytesOf(slot.tenant) - slot.sizeBytes > bytesOf(tenant) + sizeBytes)
    );
  }

  private remove(name: string, slot: Slot): void {
    this.slots.delete(name);
    slot.release();
    this.account(name, slot.tenant, -slot.sizeBytes);
  }

  private account(name: string, tenant: string, bytes: number): void {
    const total = (this.bytesByTenant.get(tenant) ?? 0) + bytes;
    this.heldBytes += bytes;
    if (isIndex(name)) this.indexBytes += bytes;
    if (total === 0) this.bytesByTenant.delete(tenant);
    else this.bytesByTenant.set(tenant, total);
  }
}

/** The pool rounds up to a power of two, and the budget does not count what that wastes. */
function suitsPool(sizeBytes: number): boolean {
  return sizeBytes >= POOLED_BYTES_MIN && sizeBytes >= 0.7 * 2 ** Math.ceil(Math.log2(sizeBytes));
}

function isIndex(name: string): boolean {
  return !name.includes('#');
}
