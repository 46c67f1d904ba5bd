/** A slot is a key's hash and one more than the word at which its entry starts. */
const SLOT_WORDS = 2;
/** An entry is the key's latest record, the key's length, and then the key. */
const ENTRY_HEADER_WORDS = 2;
const LOAD_MAX = 0.7;
/** Keys that were chosen to collide then cost another pass, and not a long turn. */
const PROBES_MAX = 512;
const SLOTS_SHARE = 1 / 2;
const BITS_SHARE = 1 / 8;
const RECORDS_MAX = 2 ** 31 - 1;
/**
 * The sizes that the entries go through before they take all that they may. V8 answers every large reservation with
 * a full collection, even if no page of it is used, and most passes are small.
 */
const ENTRY_WORDS_STEPS = [16 * 1024, 512 * 1024];
/** Keys are put in groups, so that the processor waits for all their cache misses at once. */
export const GROUP_KEYS_MAX = 64;
const Queued = { Hash: 0, KeyAt: 1, KeyBytes: 2, Record: 3 } as const;
const QUEUED_WORDS = 4;

/**
 * The latest record of each key in a stretch of a log, within a fixed amount of memory. Records are numbered from the
 * start of the stretch. Whole keys are stored and compared, so two keys are never taken for one.
 */
export class KeyMap {
  /** The map cannot cover more. */
  readonly recordsMax: number;
  private readonly slots: Int32Array;
  private readonly slotMask: number;
  private readonly latestBits: Uint8Array;
  private readonly entryWordsMax: number;
  private entries = new Int32Array(0);
  private entryBytes = new Uint8Array(0);
  private usedWords = 0;
  private keyCount = 0;
  private readonly queue = new Int32Array(QUEUED_WORDS * GROUP_KEYS_MAX);
  private queueEnd = 0;
  /** Takes the result of reads that serve only to fill the cache, which the compiler would otherwise leave out. */
  private readonly warmth = new Int32Array(1);

  constructor(
    recordCount: number,
    bytesMax: number,
    private readonly seed: number,
  ) {
    this.recordsMax = Math.min(recordCount, Math.floor(8 * BITS_SHARE * bytesMax), RECORDS_MAX);
    this.latestBits = new Uint8Array(Math.ceil(this.recordsMax / 8));
    const wantedBits = Math.ceil(Math.log2(this.recordsMax / LOAD_MAX + 2));
    const slotCount = 2 ** Math.min(wantedBits, Math.floor(Math.log2((SLOTS_SHARE * bytesMax) / (4 * SLOT_WORDS))));
    this.slots = new Int32Array(SLOT_WORDS * slotCount);
    this.slotMask = slotCount - 1;
    this.entryWordsMax = Math.floor((bytesMax - this.slots.byteLength - this.latestBits.byteLength) / 4);
  }

  /** Call in the order of the log, and at most `GROUP_KEYS_MAX` times before `putQueued`. */
  enqueue(buffer: Buffer, keyAt: number, keyBytes: number, record: number): void {
    const { queue, queueEnd } = this;
    queue[queueEnd + Queued.Hash] = hashOf(buffer, keyAt, keyBytes, this.seed);
    queue[queueEnd + Queued.KeyAt] = keyAt;
    queue[queueEnd + Queued.KeyBytes] = keyBytes;
    queue[queueEnd + Queued.Record] = record;
    this.queueEnd += QUEUED_WORDS;
  }

  /** Returns the first record for which there was no room, or -1. Nothing from that one on has had any effect. */
  putQueued(buffer: Buffer): number {
    const { queue, queueEnd, slots, slotMask, entries } = this;
    this.queueEnd = 0;
    let warmth = 0;
    for (let at = 0; at < queueEnd; at += QUEUED_WORDS)
      warmth ^= slots[SLOT_WORDS * (queue[at + Queued.Hash]! & slotMask)]!;
    for (let at = 0; at < queueEnd; at += QUEUED_WORDS)
      warmth ^= entries[slots[SLOT_WORDS * (queue[at + Queued.Hash]! & slotMask) + 1]!]!;
    this.warmth[0] = warmth;
    for (let at = 0; at < queueEnd; at += QUEUED_WORDS) {
      const record = queue[at + Queued.Record]!;
      if (!this.put(queue[at + Queued.Hash]!, buffer, queue[at + Queued.KeyAt]!, queue[at + Queued.KeyBytes]!, record))
        return record;
    }
    return -1;
  }

  /** For a record that nothing can replace. */
  keep(record: number): void {
    this.latestBits[record >> 3]! |= 1 << (record & 7);
  }

  has(buffer: Buffer, keyAt: number, keyBytes: number): boolean {
    if (this.keyCount === 0) return false;
    const slot = this.find(hashOf(buffer, keyAt, keyBytes, this.seed), buffer, keyAt, keyBytes);
    return slot !== -1 && this.slots[slot + 1] !== 0;
  }

  isLatest(record: number): boolean {
    return (this.latestBits[record >> 3]! & (1 << (record & 7))) !== 0;
  }

  countLatest(from: number, to: number): number {
    let count = 0;
    for (let record = from; record < to; record++) {
      if (this.latestBits[record >> 3] === 0) record |= 7;
      else if (this.isLatest(record)) count++;
    }
    return count;
  }

  private put(hash: number, buffer: Buffer, keyAt: number, keyBytes: number, record: number): boolean {
    const slot = this.find(hash, buffer, keyAt, keyBytes);
    if (slot === -1) return false;
    let entry = this.slots[slot + 1]! - 1;
    if (entry === -1) {
      entry = this.addEntry(buffer, keyAt, keyBytes);
      if (entry === -1) return false;
      this.slots[slot] = hash;
      this.slots[slot + 1] = entry + 1;
    } else {
      const replaced = this.entries[entry]!;
      this.latestBits[replaced >> 3]! &= ~(1 << (replaced & 7));
    }
    this.entries[entry] = record;
    this.keep(record);
    return true;
  }

  /** The key's slot, or the free one that it would take, or -1. */
  private find(hash: number, buffer: Buffer, keyAt: number, keyBytes: number): number {
    const { slots, slotMask } = this;
    for (let probe = 0; probe < PROBES_MAX; probe++) {
      const slot = SLOT_WORDS * ((hash + probe) & slotMask);
      const entry = slots[slot + 1]! - 1;
      if (entry === -1 || (slots[slot] === hash && this.holds(entry, buffer, keyAt, keyBytes))) return slot;
    }
    return -1;
  }

  private holds(entry: number, buffer: Buffer, keyAt: number, keyBytes: number): boolean {
    if (this.entries[entry + 1] !== keyBytes) return false;
    const { entryBytes } = this;
    const at = 4 * (entry + ENTRY_HEADER_WORDS);
    for (let index = 0; index < keyBytes; index++) if (entryBytes[at + index] !== buffer[keyAt + index]) return false;
    return true;
  }

  private addEntry(buffer: Buffer, keyAt: number, keyBytes: number): number {
    const entry = this.usedWords;
    const end = entry + ENTRY_HEADER_WORDS + ((keyBytes + 3) >> 2);
    // One key always fits, so that every pass gets further.
    if (this.keyCount > 0 && (end > this.entryWordsMax || this.keyCount >= LOAD_MAX * this.slotMask)) return -1;
    if (end > this.entries.length) this.growTo(end);
    const { entryBytes } = this;
    const at = 4 * (entry + ENTRY_HEADER_WORDS);
    for (let index = 0; index < keyBytes; index++) entryBytes[at + index] = buffer[keyAt + index]!;
    this.entries[entry + 1] = keyBytes;
    this.usedWords = end;
    this.keyCount++;
    return entry;
  }

  private growTo(words: number): void {
    const step = ENTRY_WORDS_STEPS.find((candidate) => candidate >= words) ?? Infinity;
    const larger = new Int32Array(Math.max(words, Math.min(step, this.entryWordsMax)));
    larger.set(this.entries);
    this.entries = larger;
    this.entryBytes = new Uint8Array(larger.buffer);
  }
}

export function hashOf(buffer: Buffer, keyAt: number, keyBytes: number, seed: number): number {
  const end = keyAt + keyBytes;
  let hash = seed ^ keyBytes;
  let at = keyAt;
  for (; at + 4 <= end; at += 4)
    hash = stir(hash ^ (buffer[at]! | (buffer[at + 1]! << 8) | (buffer[at + 2]! << 16) | (buffer[at + 3]! << 24)));
  let rest = 0;
  for (; at < end; at++) rest = (rest << 8) | buffer[at]!;
  return stir(stir(hash ^ rest));
}

function stir(value: number): number {
  const product = Math.imul(value, 0x9e3779b1);
  return product ^ (product >>> 15);
}
