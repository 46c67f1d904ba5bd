export interface Dated {
  atMs: number;
  /** Breaks ties, so that what was added first comes first. Belongs to the agenda. */
  turn: number;
}

/** A binary heap, earliest first. */
export class Agenda<Item extends Dated> {
  private readonly heap: Item[] = [];
  private nextTurn = 0;

  add(item: Item): void {
    const { heap } = this;
    item.turn = this.nextTurn++;
    let at = heap.length;
    for (; at > 0 && isBefore(item, heap[(at - 1) >> 1]!); at = (at - 1) >> 1) heap[at] = heap[(at - 1) >> 1]!;
    heap[at] = item;
  }

  takeFirst(): Item | undefined {
    const { heap } = this;
    const first = heap[0];
    const last = heap.pop();
    if (last === undefined || last === first) return first;
    let at = 0;
    for (let child = 1; child < heap.length; at = child, child = 2 * at + 1) {
      if (child + 1 < heap.length && isBefore(heap[child + 1]!, heap[child]!)) child++;
      if (!isBefore(heap[child]!, last)) break;
      heap[at] = heap[child]!;
    }
    heap[at] = last;
    return first;
  }
}

function isBefore(a: Dated, b: Dated): boolean {
  return a.atMs < b.atMs || (a.atMs === b.atMs && a.turn < b.turn);
}
