const FNV_OFFSET_BASIS = 0x811c9dc5;
const FNV_PRIME = 0x01000193;
const SLOTS_MIN = 64;
/** Of this many slots, about one is taken, so that is how rarely a healthy key is suspected. */
const SLOTS_PER_KEY = 16;
/** A slot that has been this full stays taken. */
const COUNT_MAX = 255;

/** Tells most keys that are not paused from their bytes, with no string made and one read of memory. */
export class KeyFilter {
  private counts = new Uint8Array(0);

  /** `keyIds` is the set that this follows. */
  constructor(private readonly keyIds: { readonly size: number; keys(): Iterable<string> }) {}

  /** After the set has gained the key. */
  added(keyId: string): void {
    if (this.keyIds.size * SLOTS_PER_KEY <= 2 * this.counts.length) return this.count(keyId, 1);
    this.counts = new Uint8Array(Math.max(SLOTS_MIN, 4 * this.counts.length));
    for (const each of this.keyIds.keys()) this.count(each, 1);
  }

  deleted(keyId: string): void {
    this.count(keyId, -1);
  }

  /** For a key that is its own id. */
  mayHave(bytes: Buffer, at: number, length: number): boolean {
    let hash = FNV_OFFSET_BASIS;
    for (let index = at; index < at + length; index++) hash = Math.imul(hash ^ bytes[index]!, FNV_PRIME);
    return this.counts.length > 0 && this.counts[this.slotOf(hash)] !== 0;
  }

  private count(keyId: string, change: 1 | -1): void {
    let hash = FNV_OFFSET_BASIS;
    for (let index = 0; index < keyId.length; index++) hash = Math.imul(hash ^ keyId.charCodeAt(index), FNV_PRIME);
    const slot = this.slotOf(hash);
    if (this.counts[slot] !== COUNT_MAX) this.counts[slot]! += change;
  }

  private slotOf(hash: number): number {
    return (hash ^ (hash >>> 15)) & (this.counts.length - 1);
  }
}
