import type { Topic } from './admin.js';
import { Fetcher } from './fetcher.js';
import type { Verifier } from './verifier.js';

export interface ReaderHandlers {
  onFetched: () => void;
  onFailure: (error: Error) => void;
}

/** One consumer of a whole topic, with a connection to each leader. */
export class Reader {
  readonly verifier: Verifier;
  readonly #fetchers: Fetcher[];
  #batchesMax = Infinity;

  constructor({ name: topic, leaders }: Topic, verifier: Verifier, handlers: ReaderHandlers) {
    this.verifier = verifier;
    const mayFetch = () => this.batchCount < this.#batchesMax;
    this.#fetchers = leaders.map((leader) => new Fetcher({ ...handlers, topic, leader, verifier, mayFetch }));
  }

  get batchCount(): number {
    return this.verifier.read.batchCount;
  }

  /** It sends no fetch while it has read this many. */
  limitTo(batchesMax: number): void {
    this.#batchesMax = batchesMax;
    for (const fetcher of this.#fetchers) fetcher.resume();
  }

  close(): void {
    for (const { connection } of this.#fetchers) connection.close();
  }
}
