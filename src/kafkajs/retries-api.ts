// The broker's retry routes, as a Kafka consumer calls them.
import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs, type BrokerAddress, BrokerHttp } from './broker-http.js';
import { download, Passing, type PayloadLink, persist } from './payloads-transfer.js';

/** By then the URL may be of no use, so the record is asked for afresh. */
const DOWNLOAD_PATIENCE_MS = 30_000;

/** The broker refuses a call for a reason that will not pass, such as a missing right. It stops the consumer. */
export class RetriesRefusedError extends Error {
  override readonly name = 'RetriesRefusedError';
  /** kafkajs reads this. */
  readonly retriable = false;

  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** The member has lost the partition, or the caller no longer wants the answer. */
export class Abandoned extends Error {}

export interface Patience {
  /** Runs between tries, and ends them by throwing. */
  readonly between: (problem: string) => void | Promise<void>;
  readonly signal?: AbortSignal;
}

export class RetriesApi {
  private readonly http: BrokerHttp;

  constructor(address: BrokerAddress) {
    this.http = new BrokerHttp(address);
  }

  /** Every retry route can be called twice with the same effect, so it is tried until there is an answer. */
  async call<Reply>(groupId: string, verb: string, body: object, patience: Patience): Promise<Reply> {
    for (let failures = 0; ; failures++) {
      const answer = await this.http.post(`groups/${encodeURIComponent(groupId)}/${verb}`, body, patience);
      if (patience.signal?.aborted) throw new Abandoned();
      if (answer.status === 200) return answer.json as Reply;
      const problem = `${verb} at ${answer.url}: ${answer.json.detail ?? `status ${answer.status}`}`;
      // Kafka's protocol tells the consumer of a deleted topic or a new assignment soon enough.
      const isLost = answer.status === 409 || (answer.status === 404 && answer.json.code !== undefined);
      if (isLost && !/OffsetOutOfRange/.test(answer.json.code ?? '')) throw new Abandoned(problem);
      if (!isLost && answer.status < 500 && answer.status !== 429)
        throw new RetriesRefusedError(answer.status, problem);
      if (answer.status !== 429) this.http.passOver(answer.url);
      await sleep(backoffMs(failures));
      await patience.between(problem);
    }
  }

  /** The large value of a redelivered record. Failing to get it is no failure of the record. */
  async download(link: PayloadLink, heartbeat: () => Promise<void>): Promise<Buffer> {
    try {
      return await persist(DOWNLOAD_PATIENCE_MS, () => heartbeat().then(() => download(this.http, link, heartbeat)));
    } catch (error) {
      throw error instanceof Passing ? new Abandoned(error.message) : error;
    }
  }
}
