import { checkTransaction } from '../control/store/check-transaction.js';
import {
  type MetadataStore,
  StoreClosedError,
  type StoreObserver,
  type StoreTransaction,
} from '../control/store/store.js';
import type { StoreNews, StoreRequest } from './messages.js';

interface Call {
  resolve(revision: number | undefined): void;
  reject(error: Error): void;
}

/** The first core's store as a further core sees it. Calls need no deadline, as neither core outlives the other. */
export class RemoteStore implements MetadataStore {
  private observer: StoreObserver | undefined;
  private readonly calls = new Map<number, Call>();
  private nextCallId = 0;
  private isClosed = false;

  constructor(private readonly ask: (request: StoreRequest) => void) {}

  watch(observer: StoreObserver): void {
    this.observer = observer;
    this.ask({ kind: 'watch' });
  }

  async transact(transaction: StoreTransaction): Promise<number | undefined> {
    checkTransaction(transaction);
    return this.call({ kind: 'transact', callId: this.nextCallId++, transaction });
  }

  async sync(): Promise<void> {
    await this.call({ kind: 'sync', callId: this.nextCallId++ });
  }

  async close(): Promise<void> {
    this.isClosed = true;
    for (const call of this.calls.values()) call.reject(new StoreClosedError());
    this.calls.clear();
  }

  receive(news: StoreNews): void {
    if (this.isClosed) return;
    if (news.kind === 'reset') this.observer?.reset(news.entries, news.revision);
    else if (news.kind === 'change') this.observer?.change(news.changes);
    else if (news.kind === 'closed') void this.close();
    else {
      this.calls.get(news.callId)?.resolve(news.revision);
      this.calls.delete(news.callId);
    }
  }

  private call(request: StoreRequest & { callId: number }): Promise<number | undefined> {
    if (this.isClosed) return Promise.reject(new StoreClosedError());
    return new Promise((resolve, reject) => {
      this.calls.set(request.callId, { resolve, reject });
      this.ask(request);
    });
  }
}
