/** An item is in one heap at most, and knows where, so that it can be taken out without a search. */
export interface Ranked {
  rank: number;
  heapIndex: number;
}

/** Lowest rank first. */
export class Heap<Item extends Ranked> {
  private readonly items: Item[] = [];

  get first(): Item | undefined {
    return this.items[0];
  }

  add(item: Item, rank: number): void {
    item.rank = rank;
    this.sink(item, this.items.push(item) - 1);
  }

  /** Does nothing if the item is not in this heap. */
  delete(item: Item): void {
    if (this.items[item.heapIndex] !== item) return;
    const last = this.items.pop()!;
    if (last !== item) this.sink(last, item.heapIndex);
  }

  /** Finds the item's place, above or below the hole at `index`. */
  private sink(item: Item, index: number): void {
    const { items } = this;
    let hole = index;
    const fillFrom = (other: number): void => {
      (items[hole] = items[other]!).heapIndex = hole;
      hole = other;
    };
    while (hole > 0 && items[(hole - 1) >> 1]!.rank > item.rank) fillFrom((hole - 1) >> 1);
    for (let child = 2 * hole + 1; child < items.length; child = 2 * hole + 1) {
      if (child + 1 < items.length && items[child + 1]!.rank < items[child]!.rank) child += 1;
      if (items[child]!.rank >= item.rank) break;
      fillFrom(child);
    }
    items[hole] = item;
    item.heapIndex = hole;
  }
}
