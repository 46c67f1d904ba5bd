import { clusterIn } from '../records.js';
import type { MetadataStore, StoreObserver, StoreTransaction } from './store.js';

/**
 * Adds the cluster's `revisionBase` to every revision. Data directories, committed offsets and transactions record
 * revisions, so these must go on rising when the metadata moves to an etcd that counts from 1 again.
 */
export class RebasedStore implements MetadataStore {
  private base = 0;

  constructor(private readonly inner: MetadataStore) {}

  watch(observer: StoreObserver): void {
    this.inner.watch({
      reset: (entries, revision) => {
        this.base = clusterIn(entries)?.revisionBase ?? 0;
        observer.reset(this.raised(entries), revision + this.base);
      },
      change: (changes) => {
        this.base = clusterIn(changes)?.revisionBase ?? this.base;
        observer.change(this.raised(changes));
      },
    });
  }

  async transact({ expect, apply }: StoreTransaction): Promise<number | undefined> {
    const lowered = expect.map(({ key, revision }) => ({ key, revision: revision === 0 ? 0 : revision - this.base }));
    const revision = await this.inner.transact({ expect: lowered, apply });
    return revision === undefined ? undefined : revision + this.base;
  }

  sync(): Promise<void> {
    return this.inner.sync();
  }

  close(): Promise<void> {
    return this.inner.close();
  }

  private raised<Item extends { readonly revision: number }>(items: readonly Item[]): readonly Item[] {
    return this.base === 0 ? items : items.map((item) => ({ ...item, revision: item.revision + this.base }));
  }
}
