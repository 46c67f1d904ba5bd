import { checkTransaction } from '../../src/control/store/check-transaction.js';
import {
  type MetadataStore,
  type StoreChange,
  StoreClosedError,
  type StoreObserver,
  type StoreTransaction,
  StoreUnavailableError,
} from '../../src/control/store/store.js';
import { Table } from '../../src/control/store/table.js';
import { ClusterView } from '../../src/control/view.js';
import { FakeProcess } from './process.js';
import type { World } from './world.js';

const CALL_TIMEOUT_MS = 300;
const LATE_APPLY_MS_MAX = 1000;

/** How one machine reaches the store. */
export class StoreRoute {
  /** Counts the outages that overlap. */
  outages = 0;
  watchLagMs = 0;
  /** How often a transaction times out, and is then applied late or not at all. */
  timeoutChance = 0;
}

/** Stands in for etcd: linearizable, and never loses what it has committed. */
export class StoreServer {
  readonly table = new Table();
  readonly history: StoreChange[][] = [];
  readonly clients = new Set<FakeStore>();
  /** Never behind. */
  readonly view: ClusterView;

  constructor(
    readonly world: World,
    readonly delayMsMax: number,
  ) {
    this.view = new ClusterView(new FakeProcess(world));
  }

  commit({ expect, apply }: StoreTransaction): number | undefined {
    if (!this.table.meets(expect)) {
      this.world.reach('a compare-and-swap failed');
      return undefined;
    }
    const changes = this.table.apply(apply);
    for (const { key, value } of changes) this.world.trace?.(`store: ${key} = ${value}`);
    this.world.reach('the store changed');
    this.history.push(changes);
    this.view.change(changes);
    for (const client of this.clients) client.notify();
    return this.table.revision;
  }
}

/** One process's connection to the store. */
export class FakeStore implements MetadataStore {
  private observer: StoreObserver | undefined;
  /** How much of the history the observer has been told; -1 before its first reset. */
  private toldCount = -1;
  private isClosed = false;

  constructor(
    private readonly server: StoreServer,
    private readonly route: StoreRoute,
    private readonly process: FakeProcess,
  ) {}

  watch(observer: StoreObserver): void {
    this.observer = observer;
    this.server.clients.add(this);
    this.notify();
  }

  async transact(transaction: StoreTransaction): Promise<number | undefined> {
    const { server, route } = this;
    const { world } = server;
    checkTransaction(transaction);
    if (this.isClosed || route.outages > 0) return this.refuse();
    if (world.dice.chance(route.timeoutChance)) {
      world.reach('a transaction timed out');
      if (world.dice.chance(0.7)) world.after(world.dice.scale(1, LATE_APPLY_MS_MAX), () => server.commit(transaction));
      return this.refuse();
    }
    // Once sent, it is applied whatever becomes of the process.
    const revision = await world.sleep(this.delayMs()).then(() => server.commit(transaction));
    await this.travel();
    return this.isClosed || route.outages > 0 ? this.refuse() : revision;
  }

  async sync(): Promise<void> {
    const { length } = this.server.history;
    await this.travel();
    if (this.isClosed || this.route.outages > 0) return this.refuse();
    this.tell(length);
  }

  async close(): Promise<void> {
    this.isClosed = true;
    this.server.clients.delete(this);
  }

  /** The history has grown, or an outage has ended. */
  notify(): void {
    const { world, history, clients } = this.server;
    const { length } = history;
    const tell = (): void => {
      if (this.route.outages === 0 && !this.isClosed) this.tell(length);
    };
    if (this.process.isAlive) world.after(this.delayMs() + this.route.watchLagMs, tell, this.process);
    else clients.delete(this);
  }

  private tell(count: number): void {
    const { world, history, table } = this.server;
    const from = this.toldCount;
    if (count <= from) return;
    if (from === -1 || world.dice.chance(count - from > 1 ? 0.3 : 0.02)) {
      if (from >= 0) world.reach('a watch was reset');
      this.toldCount = history.length;
      this.observer!.reset(table.entries(), table.revision);
    } else {
      this.toldCount = count;
      this.observer!.change(count - from === 1 ? history[from]! : history.slice(from, count).flat());
    }
  }

  private async refuse(): Promise<never> {
    if (!this.isClosed) await this.travel(this.server.world.dice.scale(5, CALL_TIMEOUT_MS));
    throw this.isClosed ? new StoreClosedError() : new StoreUnavailableError('the store did not answer in time');
  }

  private travel(delayMs = this.delayMs()): Promise<void> {
    return new Promise((resolve) => this.server.world.after(delayMs, resolve, this.process));
  }

  private delayMs(): number {
    return this.server.delayMsMax * this.server.world.dice.fraction();
  }
}
