export interface StoreEntry {
  readonly key: string;
  readonly value: string;
  /** The store revision of the entry's last change. */
  readonly revision: number;
}

/** A put, or with `value` undefined a deletion. */
export interface StoreChange {
  readonly key: string;
  readonly value: string | undefined;
  readonly revision: number;
}

export type StoreOperation =
  | { readonly put: string; readonly value: string }
  | { readonly delete: string }
  /** The prefix ends with a slash. */
  | { readonly deletePrefix: string };

export interface StoreTransaction {
  /** Each key must have last changed at exactly that revision; 0 means that it must not exist. */
  readonly expect: readonly { readonly key: string; readonly revision: number }[];
  /** At least one must change something, and no key may be named twice. */
  readonly apply: readonly StoreOperation[];
}

/** The most that one transaction may expect, and the most that it may apply. etcd allows 128; the store needs one. */
export const TRANSACTION_OPERATIONS_MAX = 127;

/** The most that a transaction's values may add up to. etcd allows 1.5 MiB, keys included. */
export const TRANSACTION_BYTES_MAX = 1280 * 1024;

/** The store could not be reached in time. A transaction that fails with this may still have been applied. */
export class StoreUnavailableError extends Error {}

/** Unavailable for good, so there is no point in retrying. */
export class StoreClosedError extends StoreUnavailableError {
  constructor() {
    super('the metadata store is closed');
  }
}

export interface StoreObserver {
  /** The whole content. Comes first, and again whenever the stream of changes cannot be resumed. */
  reset(entries: readonly StoreEntry[], revision: number): void;
  /** Whole transactions, in revision order, with no gaps since the last call. */
  change(changes: readonly StoreChange[]): void;
}

/** The cluster's metadata: a small, linearizable key-value store. Every call has a deadline and is tried once. */
export interface MetadataStore {
  /** Starts the one stream of content, and comes before any other call. It retries until the store is closed. */
  watch(observer: StoreObserver): void;
  /** Resolves to the transaction's revision, or to undefined if an expectation failed. */
  transact(transaction: StoreTransaction): Promise<number | undefined>;
  /** Resolves once the observer has been told of everything that was committed before the call. */
  sync(): Promise<void>;
  close(): Promise<void>;
}
