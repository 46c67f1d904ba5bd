import { checkTransaction } from '../check-transaction.js';
import {
  type MetadataStore,
  StoreClosedError,
  type StoreObserver,
  type StoreTransaction,
  StoreUnavailableError,
} from '../store.js';
import { Table } from '../table.js';

/** What stands in for etcd: one table, and the changes that each client has not heard of yet. */
export class MemoryServer {
  readonly table = new Table();
  readonly clients = new Set<MemoryStore>();

  connect(): MemoryStore {
    return new MemoryStore(this);
  }
}

/** One node's connection to a `MemoryServer`, with faults to switch on. */
export class MemoryStore implements MetadataStore {
  /** Every call fails without effect. */
  away = false;
  /** The observer hears of changes only in `sync`. */
  lagging = false;
  /** So many of the next transactions are applied but reported as failed. */
  repliesToLose = 0;
  transactionCount = 0;
  private observer: StoreObserver | undefined;
  private readonly undelivered: Parameters<StoreObserver['change']>[0][] = [];
  private closed = false;

  constructor(private readonly server: MemoryServer) {}

  watch(observer: StoreObserver): void {
    this.observer = observer;
    this.server.clients.add(this);
    observer.reset(this.server.table.entries(), this.server.table.revision);
  }

  async transact(transaction: StoreTransaction): Promise<number | undefined> {
    checkTransaction(transaction);
    await this.travel();
    this.transactionCount++;
    const { table, clients } = this.server;
    if (!table.meets(transaction.expect)) return undefined;
    const changes = table.apply(transaction.apply);
    for (const client of clients) {
      if (changes.length > 0) client.undelivered.push(changes);
      if (!client.lagging && !client.away) client.deliver();
    }
    if (this.repliesToLose === 0) return table.revision;
    this.repliesToLose--;
    throw new StoreUnavailableError('the reply was lost');
  }

  async sync(): Promise<void> {
    await this.travel();
    this.deliver();
  }

  async close(): Promise<void> {
    this.closed = true;
    this.server.clients.delete(this);
  }

  private deliver(): void {
    for (const changes of this.undelivered.splice(0)) this.observer?.change(changes);
  }

  private async travel(): Promise<void> {
    await Promise.resolve();
    if (this.closed) throw new StoreClosedError();
    if (this.away) throw new StoreUnavailableError('the store is away');
  }
}
