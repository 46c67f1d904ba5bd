// For members that come and go quickly, where a Bag will not do: they need keys, an order, or several collections.
// A Map would keep those that have left alive, as bag.ts explains. A copy of it starts out in the young generation, so
// these take one now and then. An iteration may miss the changes that follow an addition.

const ADDITIONS_PER_COPY_MIN = 32;
const COPIED_SIZE_MAX = 4096;

export class ChurnMap<Key, Value> {
  private map = new Map<Key, Value>();
  private additionsLeft = ADDITIONS_PER_COPY_MIN;

  get size(): number {
    return this.map.size;
  }

  has(key: Key): boolean {
    return this.map.has(key);
  }

  get(key: Key): Value | undefined {
    return this.map.get(key);
  }

  set(key: Key, value: Value): this {
    if (--this.additionsLeft < 0) {
      // A large one would be a long turn, and lives long enough to grow old anyway.
      if (this.map.size <= COPIED_SIZE_MAX) this.map = new Map(this.map);
      this.additionsLeft = Math.max(this.map.size, ADDITIONS_PER_COPY_MIN);
    }
    this.map.set(key, value);
    return this;
  }

  delete(key: Key): boolean {
    return this.map.delete(key);
  }

  keys(): IterableIterator<Key> {
    return this.map.keys();
  }

  entries(): IterableIterator<[Key, Value]> {
    return this.map.entries();
  }
}

export class ChurnSet<Member> extends ChurnMap<Member, true> {
  add(member: Member): this {
    return this.set(member, true);
  }

  [Symbol.iterator](): IterableIterator<Member> {
    return this.keys();
  }
}
