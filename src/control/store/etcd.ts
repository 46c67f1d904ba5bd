import type { IWatchResponse } from 'etcd3';
import { assert } from '../../platform/assert.js';
import type { Certificates } from '../../platform/certificates.js';
import { systemClock } from '../../platform/clock.js';
import type { Logger } from '../../telemetry/logger.js';
import { Signal } from '../signal.js';
import { checkTransaction } from './check-transaction.js';
import { EtcdConnection } from './etcd-connection.js';
import { continues, EtcdKeyspace, HEAD_KEY, type Position } from './etcd-keyspace.js';
import {
  type MetadataStore,
  StoreClosedError,
  type StoreObserver,
  type StoreTransaction,
  StoreUnavailableError,
} from './store.js';

/** How long `sync` may take, and how long `transact` may wait for a member and then for its answer. */
const CALL_TIMEOUT_MS = 3000;
const PROBE_INTERVAL_MS = 500;
const PROBE_TIMEOUT_MS = 1000;
/** Long, because a silent member holds up no other, and gRPC keeps each abandoned socket until its peer closes it. */
const CONNECT_TIMEOUT_MS = 10_000;
const RECONNECT_DELAY_MS = 200;
const WATCH_LAG_MAX_MS = 2000;
/** How long a transaction that has succeeded waits for the watch to report it. */
const ECHO_WAIT_MS = 100;

export interface EtcdStoreOptions {
  readonly endpoints: readonly string[];
  readonly prefix: string;
  /** Each new connection takes those that are current. Without any, an https endpoint needs a public authority. */
  readonly tls?: { readonly current: Certificates } | undefined;
  readonly logger: Logger;
}

/**
 * The metadata store of a cluster. It uses one etcd member at a time and probes it with linearizable reads, which
 * a dead, frozen or cut-off member fails. It then tries all members at once and takes the first that answers.
 */
export class EtcdStore implements MetadataStore {
  private readonly keyspace: EtcdKeyspace;
  private readonly signal = new Signal(systemClock);
  private readonly connections = new Set<EtcdConnection>();
  /** Set only once the member's history has been checked against ours. */
  private current: EtcdConnection | undefined;
  /** How far the observer has been told. */
  private delivered: Position = { clusterId: '', revision: 0, headRevision: 0 };
  private mustReload = true;
  private readonly probes = { wanted: 0, started: 0, finished: 0 };
  private trouble: string | undefined;
  private running: Promise<void> | undefined;
  private closed = false;

  constructor(private readonly options: EtcdStoreOptions) {
    assert(options.endpoints.length > 0 && options.prefix !== '', 'etcd needs an endpoint and a prefix');
    this.keyspace = new EtcdKeyspace(options.prefix);
  }

  watch(observer: StoreObserver): void {
    assert(this.running === undefined, 'the store is watched twice');
    this.running = this.run(observer);
  }

  async transact(transaction: StoreTransaction): Promise<number | undefined> {
    checkTransaction(transaction);
    const connection = await this.waitFor(() => (this.current?.failure === undefined ? this.current : undefined));
    const { succeeded, header } = await connection.txn(this.keyspace.encodeTransaction(transaction), CALL_TIMEOUT_MS);
    if (!succeeded) return undefined;
    // The watch is usually a moment behind the answer. A caller that saw the gap would pay for a `sync` to close it.
    const revision = Number(header.revision);
    await this.signal.until(() => this.closed || this.delivered.revision >= revision, ECHO_WAIT_MS);
    return revision;
  }

  async sync(): Promise<void> {
    // A probe that is already in flight may have been answered before this call, so callers share the next one.
    const probe = (this.probes.wanted = this.probes.started + 1);
    this.signal.notify();
    await this.waitFor(() => this.probes.finished >= probe || undefined);
  }

  async close(): Promise<void> {
    this.closed = true;
    for (const connection of this.connections) this.disconnect(connection, 'the store was closed');
    this.signal.notify();
    await this.running;
  }

  private async waitFor<Value>(look: () => Value | undefined): Promise<Value> {
    assert(this.closed || this.running !== undefined, 'the store is used before it is watched');
    await this.signal.until(() => this.closed || look() !== undefined, CALL_TIMEOUT_MS);
    if (this.closed) throw new StoreClosedError();
    const value = look();
    if (value === undefined) throw new StoreUnavailableError(this.trouble ?? 'etcd did not answer in time');
    return value;
  }

  private async run(observer: StoreObserver): Promise<void> {
    while (!this.closed) {
      const connection = await this.connect();
      if (connection === undefined) return;
      try {
        await this.resume(connection, observer);
        await this.probeUntilTrouble(connection);
      } catch (error) {
        this.giveUp(connection, error);
      }
      await this.signal.until(() => this.closed, RECONNECT_DELAY_MS);
    }
  }

  /** Resolves to a connection to the first member that answers, or to undefined once the store is closed. */
  private async connect(): Promise<EtcdConnection | undefined> {
    let winner: EtcdConnection | undefined;
    const decided = (): boolean => this.closed || winner !== undefined;
    const keepTrying = async (endpoint: string): Promise<void> => {
      while (!decided()) {
        const connection = await EtcdConnection.open(endpoint, this.options.tls?.current);
        if (decided()) return connection.close('no longer needed');
        this.connections.add(connection);
        try {
          await this.keyspace.readPosition(connection, CONNECT_TIMEOUT_MS);
          winner ??= connection;
          for (const other of this.connections) if (other !== winner) this.disconnect(other, 'another was faster');
          this.signal.notify();
        } catch (error) {
          if (!decided()) this.giveUp(connection, error);
          await this.signal.until(decided, RECONNECT_DELAY_MS);
        }
      }
    };
    await Promise.all(this.options.endpoints.map(keepTrying));
    return winner;
  }

  private async resume(connection: EtcdConnection, observer: StoreObserver): Promise<void> {
    const position = await this.keyspace.readPosition(connection, CALL_TIMEOUT_MS);
    if (this.mustReload || !continues(this.delivered, position)) {
      const entries = await this.keyspace.readEntries(connection, position.revision);
      // Other users' keys can carry a restored etcd past the revision that we knew. The head gives it away.
      const wentBack = position.headRevision < this.delivered.headRevision;
      this.delivered = position;
      this.mustReload = false;
      observer.reset(entries, wentBack ? position.headRevision : position.revision);
    }
    // Starting one revision early turns a compaction at the next one, which drops its deletions, into an error.
    connection.watch(
      { ...this.keyspace.range(''), start_revision: this.delivered.revision },
      (reply) => this.deliver(reply, connection, observer),
      () => this.signal.notify(),
    );
    this.current = connection;
    this.signal.notify();
  }

  private deliver(reply: IWatchResponse, connection: EtcdConnection, observer: StoreObserver): void {
    if (reply.canceled) {
      this.mustReload = true;
      connection.close(`the watch was cancelled: ${reply.cancel_reason || 'its revision has been compacted'}`);
    } else if (reply.header.cluster_id !== this.delivered.clusterId) {
      connection.close('the watch reached a different cluster');
    } else {
      const events = reply.events
        .map((event) => this.keyspace.decodeEvent(event))
        .filter(({ revision }) => revision > this.delivered.revision);
      this.delivered = {
        clusterId: this.delivered.clusterId,
        revision: events.at(-1)?.revision ?? this.delivered.revision,
        headRevision: events.findLast(({ key }) => key === HEAD_KEY)?.revision ?? this.delivered.headRevision,
      };
      const changes = events.filter(({ key }) => key !== HEAD_KEY);
      if (changes.length > 0) observer.change(changes);
    }
    this.signal.notify();
  }

  /** Ends only by throwing. */
  private async probeUntilTrouble(connection: EtcdConnection): Promise<never> {
    const broken = (): boolean => connection.failure !== undefined;
    for (;;) {
      const probe = ++this.probes.started;
      const before = this.delivered;
      const position = await this.keyspace.readPosition(connection, PROBE_TIMEOUT_MS);
      if (!continues(before, position)) connection.close('its history is not the one that this node has seen');

      const caughtUp = (): boolean => this.delivered.revision >= position.headRevision;
      if (!(await this.signal.until(() => broken() || caughtUp(), WATCH_LAG_MAX_MS))) {
        // Resuming could meet the same backlog again, while a reload always makes progress.
        this.mustReload = true;
        connection.close('the watch has stalled');
      }
      if (connection.failure !== undefined) throw connection.failure;

      if (this.trouble !== undefined) this.options.logger.info({ endpoint: connection.endpoint }, 'connected to etcd');
      this.trouble = undefined;
      this.probes.finished = probe;
      this.signal.notify();
      await this.signal.until(() => broken() || this.probes.wanted > probe, PROBE_INTERVAL_MS);
    }
  }

  private giveUp(connection: EtcdConnection, error: unknown): void {
    if (!(error instanceof StoreUnavailableError)) throw error;
    this.disconnect(connection, 'the member stopped answering');
    if (this.trouble === undefined && !this.closed) {
      this.options.logger.warn({ reason: error.message }, 'no connection to etcd; trying every endpoint');
    }
    this.trouble = error.message;
  }

  private disconnect(connection: EtcdConnection, reason: string): void {
    connection.close(reason);
    this.connections.delete(connection);
  }
}
