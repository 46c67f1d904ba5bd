import { assert } from '../../platform/assert.js';
import { type Clock, nextTurn, systemClock } from '../../platform/clock.js';
import type { Disk } from '../../platform/disk.js';
import { checkTransaction } from './check-transaction.js';
import { EmbeddedFiles } from './embedded-files.js';
import {
  type MetadataStore,
  type StoreChange,
  StoreClosedError,
  type StoreObserver,
  type StoreOperation,
  type StoreTransaction,
} from './store.js';

interface Waiting {
  readonly transaction: StoreTransaction;
  resolve(revision: number | undefined): void;
  reject(error: Error): void;
}

/** The metadata store of a single node, kept in its data directory. */
export class EmbeddedStore implements MetadataStore {
  private observer: StoreObserver | undefined;
  private readonly queue: Waiting[] = [];
  private draining: Promise<void> | undefined;
  private closing: Promise<void> | undefined;
  private stopped = false;

  private constructor(
    private readonly files: EmbeddedFiles,
    private readonly fail: (error: Error) => void,
    private readonly clock: Clock,
  ) {}

  /** Rejects if the files are damaged. `fail` is called once if a write fails, and the store then refuses everything. */
  static async open(disk: Disk, fail: (error: Error) => void, clock: Clock = systemClock): Promise<EmbeddedStore> {
    return new EmbeddedStore(await EmbeddedFiles.open(disk, clock), fail, clock);
  }

  watch(observer: StoreObserver): void {
    assert(this.observer === undefined, 'the store is watched twice');
    this.observer = observer;
    observer.reset(this.files.table.entries(), this.files.table.revision);
  }

  async transact(transaction: StoreTransaction): Promise<number | undefined> {
    this.checkUsable();
    checkTransaction(transaction);
    return new Promise((resolve, reject) => {
      this.queue.push({ transaction, resolve, reject });
      this.draining ??= this.drain();
    });
  }

  /** There is nothing to wait for: the observer hears of a transaction as soon as it is durable. */
  async sync(): Promise<void> {
    this.checkUsable();
  }

  close(): Promise<void> {
    this.stopped = true;
    this.closing ??= Promise.resolve(this.draining).then(() => this.files.close());
    return this.closing;
  }

  private checkUsable(): void {
    if (this.stopped) throw new StoreClosedError();
    assert(this.observer !== undefined, 'the store is used before it is watched');
  }

  private async drain(): Promise<void> {
    let batch: Waiting[] = [];
    try {
      do {
        await nextTurn(this.clock);
        batch = this.queue.splice(0);
        await this.commit(batch);
        await this.files.snapshotIfDue();
      } while (this.queue.length > 0);
    } catch (cause) {
      this.stopped = true;
      for (const waiting of [...batch, ...this.queue.splice(0)]) waiting.reject(new StoreClosedError());
      this.fail(new Error(`cannot commit to the metadata store: ${(cause as Error).message}`, { cause }));
    }
    this.draining = undefined;
  }

  /** A failed expectation also waits for the write, because it may rest on a transaction of the same batch. */
  private async commit(batch: readonly Waiting[]): Promise<void> {
    const { table } = this.files;
    const firstRevision = table.revision + 1;
    const transactions: (readonly StoreOperation[])[] = [];
    const changes: StoreChange[] = [];
    const revisions = batch.map(({ transaction }) => {
      if (!table.meets(transaction.expect)) return undefined;
      transactions.push(transaction.apply);
      for (const change of table.apply(transaction.apply)) changes.push(change);
      return table.revision;
    });
    if (transactions.length > 0) await this.files.append({ firstRevision, transactions });
    if (changes.length > 0) this.observer?.change(changes);
    for (const [index, waiting] of batch.entries()) waiting.resolve(revisions[index]);
  }
}
