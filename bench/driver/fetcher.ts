import type { AbortedTransaction } from '../../scripts/cluster/read-committed.js';
import { decodeResponseFrame, encodeRequestFrame } from '../../scripts/cluster/wire-client.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import type { Leader } from './admin.js';
import { Connection } from './connection.js';

const FETCH_VERSION = 11;
// The Java consumer's defaults.
const LIMITS = { maxWaitMs: 500, minBytes: 1, maxBytes: 50 * 1024 * 1024 };
const PARTITION_BYTES_MAX = 1024 * 1024;

/** Says where to read, and throws if what was read is wrong. */
export interface Checker {
  /** 1 for `read_committed`. */
  readonly isolationLevel?: 0 | 1;
  nextOffset(partition: number): number;
  accept(partition: number, records: Buffer, aborted: readonly AbortedTransaction[] | null): void;
}

export interface FetcherOptions {
  topic: string;
  leader: Leader;
  verifier: Checker;
  mayFetch: () => boolean;
  onFetched: () => void;
  onFailure: (error: Error) => void;
}

/** One consumer's connection to one leader, with one fetch in flight. It uses a fetch session if it is given one. */
export class Fetcher {
  readonly connection: Connection;
  readonly #options: FetcherOptions;
  /** Those just served go last, so that a reply's byte limit starves none. */
  readonly #partitions: Set<number>;
  #sessionId = 0;
  #sessionEpoch = 0;
  /** The partitions of a fetch that may not be sent yet. */
  #held: readonly number[] | undefined;

  constructor(options: FetcherOptions) {
    const { leader, onFailure } = options;
    this.#options = options;
    this.#partitions = new Set(leader.partitions);
    this.connection = new Connection(leader.address, { onReply: (frame) => this.#receive(frame), onFailure });
    this.#send(leader.partitions);
  }

  resume(): void {
    if (this.#held !== undefined) this.#send(this.#held);
  }

  #send(indexes: readonly number[]): void {
    const { topic, verifier, mayFetch } = this.#options;
    this.#held = mayFetch() ? undefined : indexes;
    if (this.#held !== undefined) return;
    const partitions = indexes.map((partition) => ({
      partition,
      fetchOffset: verifier.nextOffset(partition),
      partitionMaxBytes: PARTITION_BYTES_MAX,
    }));
    const request = {
      ...LIMITS,
      replicaId: -1,
      isolationLevel: verifier.isolationLevel ?? 0,
      sessionId: this.#sessionId,
      sessionEpoch: this.#sessionId === 0 ? 0 : ++this.#sessionEpoch,
      topics: partitions.length === 0 ? [] : [{ topic, partitions }],
    };
    this.connection.send(encodeRequestFrame(Fetch, FETCH_VERSION, request, 0, 'bench'));
  }

  #receive(frame: Buffer): void {
    const { verifier, onFetched } = this.#options;
    const reply = decodeResponseFrame(Fetch, FETCH_VERSION, frame);
    if (reply.errorCode !== ErrorCode.None) throw new Error(`Fetch: ${errorName(reply.errorCode)}`);
    const served: number[] = [];
    for (const { partitions } of reply.responses) {
      for (const { partitionIndex, errorCode, records, abortedTransactions } of partitions) {
        if (errorCode !== ErrorCode.None)
          throw new Error(`Fetch of partition ${partitionIndex}: ${errorName(errorCode)}`);
        if (records === null || records.length === 0) continue;
        verifier.accept(partitionIndex, records, abortedTransactions);
        served.push(partitionIndex);
      }
    }
    this.#sessionId = reply.sessionId;
    this.#send(reply.sessionId === 0 ? this.#moveToEnd(served) : served);
    onFetched();
  }

  #moveToEnd(served: readonly number[]): number[] {
    for (const partition of served) {
      this.#partitions.delete(partition);
      this.#partitions.add(partition);
    }
    return [...this.#partitions];
  }
}
