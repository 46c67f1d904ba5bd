import { ChurnSet } from './churn.js';

/** A queue in which hosts take turns, so one that floods delays each of the others by one item. */
export class HostQueue<Item> {
  /** In the order of their turns. No set is empty. */
  private readonly byHost = new Map<string, ChurnSet<Item>>();

  get isEmpty(): boolean {
    return this.byHost.size === 0;
  }

  add(host: string, item: Item): void {
    this.byHost.set(host, (this.byHost.get(host) ?? new ChurnSet<Item>()).add(item));
  }

  delete(host: string, item: Item): void {
    const items = this.byHost.get(host);
    if (items?.delete(item) && items.size === 0) this.byHost.delete(host);
  }

  take(): Item | undefined {
    const [first] = this.byHost;
    if (first === undefined) return undefined;
    const [host, items] = first;
    const [item] = items;
    items.delete(item!);
    this.byHost.delete(host);
    if (items.size > 0) this.byHost.set(host, items);
    return item;
  }
}
