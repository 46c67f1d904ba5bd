import { createHash } from 'node:crypto';
import { assert } from '../platform/assert.js';
import type { Clock } from '../platform/clock.js';
import { type ClusterRecord, type CounterRecord, keys } from './records.js';
import { Signal } from './signal.js';
import { type MetadataStore, StoreClosedError, StoreUnavailableError } from './store/store.js';
import type { ClusterView } from './view.js';

/**
 * The next block is reserved when half of this is left, which lasts an hour at 13,000 new producers a second.
 * There are 45 million such blocks above any cluster's first id.
 */
const BLOCK_SIZE = 100_000_000;
const RETRY_DELAY_MS = 500;

export type IssuerView = Pick<ClusterView, 'cluster' | 'counter'>;

/** From 2^48 to 2^52: far above Kafka's ids, which count up from 0, and apart from any other cluster's. */
export function firstProducerIdOf(clusterId: string): number {
  const share = createHash('sha256').update(clusterId).digest().readUIntBE(0, 6);
  return 2 ** 48 + 15 * share;
}

const firstIds = new WeakMap<ClusterRecord, number>();

function firstIdIn({ cluster }: IssuerView): number {
  if (cluster === undefined) return 0;
  if (!firstIds.has(cluster)) firstIds.set(cluster, firstProducerIdOf(cluster.clusterId));
  return firstIds.get(cluster)!;
}

/** A cluster that once counted from 0 has a second counter, which says how far it got. */
export function wasIssuedHere(view: IssuerView, producerId: number): boolean {
  const counter = producerId >= firstIdIn(view) ? 'producer-id' : 'low-producer-id';
  return producerId >= 0 && producerId < view.counter(counter).value;
}

export interface ProducerIdsParts {
  readonly view: ClusterView;
  readonly store: MetadataStore;
  readonly clock: Clock;
}

/** Hands out producer ids from blocks that it reserves ahead. What a process leaves unused is never used. */
export class ProducerIds {
  private readonly blocks: { next: number; readonly end: number }[] = [];
  private readonly signal: Signal;
  private reserving = false;
  private closed = false;

  constructor(
    private readonly parts: ProducerIdsParts,
    private readonly blockSize = BLOCK_SIZE,
  ) {
    this.signal = new Signal(parts.clock);
  }

  start(): void {
    void this.reserveAhead();
  }

  /** Resolves to undefined if no block could be reserved in time. */
  async next(timeoutMs: number): Promise<number | undefined> {
    if (this.blocks.length === 0) await this.signal.until(() => this.closed || this.blocks.length > 0, timeoutMs);
    return this.take();
  }

  /** Undefined while no block is reserved. */
  take(): number | undefined {
    const block = this.blocks[0];
    if (block === undefined) return undefined;
    const producerId = block.next++;
    if (block.next === block.end) this.blocks.shift();
    void this.reserveAhead();
    return producerId;
  }

  close(): void {
    this.closed = true;
    this.signal.notify();
  }

  private async reserveAhead(): Promise<void> {
    if (this.reserving) return;
    this.reserving = true;
    while (!this.closed && this.remaining() <= this.blockSize / 2) {
      try {
        await this.reserve();
      } catch (error) {
        if (!(error instanceof StoreUnavailableError)) throw error;
        // If the reservation was applied after all, its block is simply lost.
        if (error instanceof StoreClosedError) this.close();
        await this.signal.until(() => this.closed, RETRY_DELAY_MS);
      }
    }
    this.reserving = false;
  }

  private async reserve(): Promise<void> {
    const { view, store } = this.parts;
    const key = keys.counter('producer-id');
    const { value, revision } = view.counter('producer-id');
    const next = Math.max(value, firstIdIn(view));
    const counter: CounterRecord = { next: next + this.blockSize };
    assert(Number.isSafeInteger(counter.next), 'producer ids have run out');
    const apply = [{ put: key, value: JSON.stringify(counter) }];
    if (value > 0 && value < next)
      apply.push({ put: keys.counter('low-producer-id'), value: JSON.stringify({ next: value }) });
    if ((await store.transact({ expect: [{ key, revision }], apply })) === undefined) return store.sync();
    this.blocks.push({ next, end: counter.next });
    this.signal.notify();
  }

  private remaining(): number {
    return this.blocks.reduce((sum, block) => sum + block.end - block.next, 0);
  }
}
