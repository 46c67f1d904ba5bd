export interface BagItem {
  /** Belongs to the one bag that the item can be in. -1 while it is not. */
  bagIndex: number;
}

/**
 * An unordered set for items that come and go quickly. A `Set` replaces its table as they do, and each old table refers
 * to the next. Once one has reached the old generation, every item of every later one outlives the young collections,
 * which then take milliseconds each.
 */
export class Bag<Item extends BagItem> {
  private readonly items: Item[] = [];

  add(item: Item): void {
    if (item.bagIndex < 0) item.bagIndex = this.items.push(item) - 1;
  }

  delete(item: Item): void {
    if (item.bagIndex < 0) return;
    const last = this.items.pop()!;
    if (last !== item) this.items[(last.bagIndex = item.bagIndex)] = last;
    item.bagIndex = -1;
  }

  /** A list that later changes leave alone. */
  snapshot(): Item[] {
    return [...this.items];
  }
}
