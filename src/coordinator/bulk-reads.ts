import { RUNTIME_LIMITS } from './runtime-limits.js';

/** A request for no more than this goes ahead at once. */
const FEW = 16;
const SLICE_LENGTH = RUNTIME_LIMITS.waitersMax / 10;

/**
 * Each read takes a place in a queue that all tenants share, and a full queue refuses them all. Two requests could name
 * enough groups to fill one, so a tenant's large requests go a slice at a time, and take turns.
 */
export class BulkReads {
  private readonly lastSlices = new Map<string, Promise<unknown>>();

  /** The replies are in order. `read` never rejects. */
  async each<Item, Reply>(
    tenant: string,
    items: readonly Item[],
    read: (item: Item) => Promise<Reply>,
  ): Promise<Reply[]> {
    if (items.length <= FEW) return Promise.all(items.map(read));
    const replies: Reply[] = [];
    for (let start = 0; start < items.length; start += SLICE_LENGTH) {
      const earlier = this.lastSlices.get(tenant) ?? Promise.resolve();
      const slice = earlier.then(() => Promise.all(items.slice(start, start + SLICE_LENGTH).map(read)));
      this.lastSlices.set(tenant, slice);
      replies.push(...(await slice));
      if (this.lastSlices.get(tenant) === slice) this.lastSlices.delete(tenant);
    }
    return replies;
  }
}
