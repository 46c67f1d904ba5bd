import {
  type MetadataStore,
  StoreClosedError,
  type StoreEntry,
  type StoreObserver,
  type StoreTransaction,
} from '../control/store/store.js';
import type { StoreNews, StoreRequest } from './messages.js';

type Tell = (news: StoreNews) => void;

/** The first core's embedded store, which it also serves to the further cores. */
export class SharedStore implements MetadataStore {
  /** Only what is durable, unlike the store's own table. A core must never see a revision that a crash can undo. */
  private readonly entries = new Map<string, StoreEntry>();
  private revision = 0;
  private readonly watchers: Tell[] = [];

  /** The store stays open until `untilUnused` resolves. */
  constructor(
    private readonly store: MetadataStore,
    private readonly untilUnused: () => Promise<unknown>,
  ) {}

  watch(observer: StoreObserver): void {
    this.store.watch({
      reset: (entries, revision) => {
        this.entries.clear();
        for (const entry of entries) this.entries.set(entry.key, entry);
        this.revision = revision;
        for (const tell of this.watchers) tell({ kind: 'reset', entries, revision });
        observer.reset(entries, revision);
      },
      change: (changes) => {
        for (const { key, value, revision } of changes) {
          if (value === undefined) this.entries.delete(key);
          else this.entries.set(key, { key, value, revision });
          this.revision = revision;
        }
        for (const tell of this.watchers) tell({ kind: 'change', changes });
        observer.change(changes);
      },
    });
  }

  transact(transaction: StoreTransaction): Promise<number | undefined> {
    return this.store.transact(transaction);
  }

  sync(): Promise<void> {
    return this.store.sync();
  }

  async close(): Promise<void> {
    await this.untilUnused();
    await this.store.close();
  }

  /** An answer follows every change that was committed before it, which is all that `sync` needs. */
  async serve(request: StoreRequest, tell: Tell): Promise<void> {
    if (request.kind === 'watch') {
      this.watchers.push(tell);
      tell({ kind: 'reset', entries: [...this.entries.values()], revision: this.revision });
      return;
    }
    try {
      let revision: number | undefined;
      if (request.kind === 'sync') await this.sync();
      else revision = await this.transact(request.transaction);
      tell({ kind: 'answer', callId: request.callId, revision });
    } catch (error) {
      if (!(error instanceof StoreClosedError)) throw error;
      tell({ kind: 'closed' });
    }
  }
}
