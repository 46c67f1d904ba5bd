import type { MetadataStore, StoreChange, StoreEntry, StoreObserver } from '../store.js';

/** An observer that keeps the content and everything that it was told. */
export class Recorder implements StoreObserver {
  readonly entries = new Map<string, StoreEntry>();
  readonly resetRevisions: number[] = [];
  readonly deliveries: (readonly StoreChange[])[] = [];

  static watching(store: MetadataStore): Recorder {
    const recorder = new Recorder();
    store.watch(recorder);
    return recorder;
  }

  get values(): Record<string, string> {
    return Object.fromEntries([...this.entries.values()].map(({ key, value }) => [key, value]));
  }

  reset(entries: readonly StoreEntry[], revision: number): void {
    this.resetRevisions.push(revision);
    this.entries.clear();
    for (const entry of entries) this.entries.set(entry.key, entry);
  }

  change(changes: readonly StoreChange[]): void {
    this.deliveries.push(changes);
    for (const { key, value, revision } of changes) {
      if (value === undefined) this.entries.delete(key);
      else this.entries.set(key, { key, value, revision });
    }
  }
}

export function put(store: MetadataStore, key: string, value: string): Promise<number | undefined> {
  return store.transact({ expect: [], apply: [{ put: key, value }] });
}
