import type { StoreChange, StoreEntry, StoreOperation, StoreTransaction } from './store.js';

/** The metadata store's key-value rules, in memory and without I/O. */
export class Table {
  private readonly entriesByKey = new Map<string, StoreEntry>();
  /** Lets a prefix be deleted without a look at every key. */
  private readonly keysByPrefix = new Map<string, Set<string>>();

  constructor(
    public revision = 0,
    entries: Iterable<StoreEntry> = [],
  ) {
    for (const entry of entries) this.put(entry);
  }

  entries(): StoreEntry[] {
    return [...this.entriesByKey.values()];
  }

  meets(expectations: StoreTransaction['expect']): boolean {
    return expectations.every(({ key, revision }) => (this.entriesByKey.get(key)?.revision ?? 0) === revision);
  }

  /** Applies one transaction at the next revision. Deleting what is not there is no change. */
  apply(operations: readonly StoreOperation[]): StoreChange[] {
    const revision = ++this.revision;
    return operations.flatMap((operation): StoreChange[] => {
      if ('put' in operation) return [this.put({ key: operation.put, value: operation.value, revision })];
      const keys =
        'delete' in operation ? [operation.delete] : [...(this.keysByPrefix.get(operation.deletePrefix) ?? [])];
      return keys.filter((key) => this.delete(key)).map((key) => ({ key, value: undefined, revision }));
    });
  }

  private put(entry: StoreEntry): StoreEntry {
    this.entriesByKey.set(entry.key, entry);
    for (const prefix of prefixesOf(entry.key)) {
      this.keysByPrefix.set(prefix, (this.keysByPrefix.get(prefix) ?? new Set<string>()).add(entry.key));
    }
    return entry;
  }

  private delete(key: string): boolean {
    for (const prefix of prefixesOf(key)) {
      const keys = this.keysByPrefix.get(prefix);
      keys?.delete(key);
      if (keys?.size === 0) this.keysByPrefix.delete(prefix);
    }
    return this.entriesByKey.delete(key);
  }
}

function* prefixesOf(key: string): Iterable<string> {
  for (let at = key.indexOf('/'); at !== -1; at = key.indexOf('/', at + 1)) yield key.slice(0, at + 1);
}
