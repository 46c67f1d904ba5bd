import type { CatalogEntry, CatalogRecord, Fence, Owner } from './records.js';

/** One partition's part of the catalog. Its methods only make records: state changes when those are replayed. */
export class Shelf {
  fence: Fence | undefined;
  readonly entries = new Map<string, CatalogEntry>();

  constructor(readonly owner: Owner) {}

  get isEmpty(): boolean {
    return this.fence === undefined && this.entries.size === 0;
  }

  /** The caller knows what the kind's details are. */
  entriesOf<Detail>(kind: CatalogEntry['kind']): CatalogEntry<Detail>[] {
    return [...this.entries.values()].filter((entry) => entry.kind === kind) as CatalogEntry<Detail>[];
  }

  /** What a leader's write must begin with, or undefined if a later leader has written. */
  admit(epoch: number): CatalogRecord[] | undefined {
    const { epoch: latest = -1, reading = 0 } = this.fence ?? {};
    if (epoch < latest) return undefined;
    return epoch === latest ? [] : [this.setFence({ ...this.fence, epoch, reading })];
  }

  setFence(value: Fence | null): CatalogRecord {
    return { type: 'fence', owner: this.owner, value };
  }

  put(entry: CatalogEntry): CatalogRecord {
    return { type: 'object', owner: this.owner, key: entry.key, value: entry };
  }

  /** The object is deleted once the grace period has run from `nowMs`. */
  doom(entry: CatalogEntry, nowMs: number): CatalogRecord {
    // Until its session expires, an upload's URL can bring the object back.
    const dueMs = entry.kind === 'payload' ? Math.max(nowMs, entry.dueMs ?? 0) : nowMs;
    return this.put({
      ...entry,
      state: 'doomed',
      dueMs,
      detail: null,
      ...(entry.state === 'intended' && { isUnfinished: true }),
    });
  }

  forget(key: string): CatalogRecord {
    return { type: 'object', owner: this.owner, key, value: null };
  }
}
