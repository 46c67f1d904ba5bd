/** A binary heap whose first item may be changed in place. */
export class Heap<Item extends object> {
  private readonly items: Item[];

  constructor(
    items: readonly Item[],
    private readonly compare: (a: Item, b: Item) => number,
  ) {
    this.items = items.toSorted(compare);
  }

  get first(): Item | undefined {
    return this.items[0];
  }

  removeFirst(): void {
    const last = this.items.pop();
    if (last === undefined || this.items.length === 0) return;
    this.items[0] = last;
    this.sinkFirst();
  }

  /** Restores the order once the first item has changed. */
  sinkFirst(): void {
    const { items, compare } = this;
    const sinking = items[0];
    if (sinking === undefined) return;
    for (let position = 0; ;) {
      const leftPosition = 2 * position + 1;
      const left = items[leftPosition];
      const right = items[leftPosition + 1];
      const child = left !== undefined && right !== undefined && compare(right, left) < 0 ? right : left;
      if (child === undefined || compare(sinking, child) <= 0) return;
      items[position] = child;
      position = child === left ? leftPosition : leftPosition + 1;
      items[position] = sinking;
    }
  }
}
