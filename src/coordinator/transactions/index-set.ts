const WORD_BITS = 32;

/**
 * Partition indexes, 32 to a word. Each addition to a transaction copies and stores its whole list, so a producer that
 * adds thousands of partitions one by one needs the list to be small.
 */
export class IndexSet implements Iterable<number> {
  static readonly EMPTY = new IndexSet(new Map());
  readonly size: number = 0;

  /** By the index divided by 32. No word is 0. */
  constructor(readonly words: ReadonlyMap<number, number>) {
    for (const word of words.values()) this.size += countBits(word);
  }

  has(index: number): boolean {
    return ((this.words.get(Math.floor(index / WORD_BITS)) ?? 0) & (1 << (index % WORD_BITS))) !== 0;
  }

  with(indexes: readonly number[]): IndexSet {
    const words = new Map(this.words);
    for (const index of indexes) {
      const at = Math.floor(index / WORD_BITS);
      words.set(at, (words.get(at) ?? 0) | (1 << (index % WORD_BITS)));
    }
    return new IndexSet(words);
  }

  *[Symbol.iterator](): Iterator<number> {
    for (const [at, word] of this.words)
      for (let bit = 0; bit < WORD_BITS; bit++) if ((word & (1 << bit)) !== 0) yield at * WORD_BITS + bit;
  }
}

function countBits(word: number): number {
  let count = 0;
  for (let rest = word; rest !== 0; rest &= rest - 1) count++;
  return count;
}
