// Publishing and reading over HTTP, with the retries that any client needs.
import { type BrokerNode, waitFor } from '../../scripts/cluster/index.js';
import { call, type CallOptions, type HttpAnswer } from './http.js';

export interface Result {
  partition: number;
  offset: number;
  status: string;
}

export interface Delivered {
  topic: string;
  partition: number;
  offset: number;
  id: string;
  timestamp: number;
  key: string | null;
  value: string | null;
  headers: object;
  encoding?: 'base64';
}

export interface ReadReply {
  messages: Delivered[];
  offsets: { partition: number; offset: number }[];
  skipped: object[];
}

/** Asks again while the answer is 503. */
export function persist<Body = object>(
  node: BrokerNode,
  route: string,
  body?: object,
  options?: CallOptions,
): Promise<HttpAnswer<Body>> {
  return waitFor(route, async () => {
    const answer = await call<Body>(node, route, body, options);
    return answer.status !== 503 && answer;
  });
}

export function succeeded<Body>({ status, body }: HttpAnswer<Body>): Body {
  if (status >= 300) throw new Error(`status ${status}: ${body.detail}`);
  return body;
}

let producerCount = 0;

/** Unless `more` names a producer, it is a new one, so that asking again stores nothing twice. */
export async function publish(
  node: BrokerNode,
  topic: string,
  messages: object[],
  more: object = {},
): Promise<Result[]> {
  const body = { messages, producerId: `test-${++producerCount}`, sequence: 0, ...more };
  return succeeded(await persist<{ results: Result[] }>(node, `POST topics/${topic}/messages:publish`, body)).results;
}

/** From the start of the topic, until it has `count` messages. */
export async function readAll(node: BrokerNode, topic: string, count: number, more: object = {}): Promise<Delivered[]> {
  const messages: Delivered[] = [];
  let offsets: ReadReply['offsets'] | undefined;
  await waitFor(`${count} messages of ${topic}`, async () => {
    const reply = succeeded(await persist<ReadReply>(node, `POST topics/${topic}/messages:read`, { offsets, ...more }));
    ({ offsets } = reply);
    return messages.push(...reply.messages) >= count;
  });
  return messages;
}

export interface FetchReply {
  memberId: string;
  generation: number;
  receipt: string;
  assignment: { topic: string; partition: number }[];
  messages: (Delivered & { attempt?: number })[];
  skipped: object[];
}

/** A member of a group that keeps its id, generation and receipt, as docs/http.md asks. */
export class HttpMember {
  claim: { memberId?: string; generation?: number } = {};
  receipt: string | undefined;
  partitions: number[] = [];

  constructor(
    public node: BrokerNode,
    readonly group: string,
    readonly topic: string,
    private readonly options?: CallOptions,
  ) {}

  send<Body = object>(verb: string, body: object = {}): Promise<HttpAnswer<Body>> {
    return persist<Body>(
      this.node,
      `POST groups/${encodeURIComponent(this.group)}/${verb}`,
      { ...this.claim, ...body },
      this.options,
    );
  }

  /** It joins again if it has been fenced. Its session outlasts any test, unless `more` says otherwise. */
  async fetch(more: object = {}): Promise<FetchReply['messages']> {
    const body = { topics: [this.topic], receipt: this.receipt, waitMs: 100, sessionTimeoutMs: 300_000, ...more };
    const answer = await this.send<FetchReply>('messages:fetch', body);
    if (answer.status === 409 && this.claim.generation !== undefined) {
      this.claim = { memberId: this.claim.memberId };
      return this.fetch(more);
    }
    const { memberId, generation, receipt, assignment, messages } = succeeded(answer);
    Object.assign(this, {
      claim: { memberId, generation },
      receipt,
      partitions: assignment.map(({ partition }) => partition),
    });
    return messages;
  }

  async fetchAtLeast(count: number, more: object = {}): Promise<FetchReply['messages']> {
    const messages: FetchReply['messages'] = [];
    await waitFor(`${count} messages`, async () => messages.push(...(await this.fetch(more))) >= count, undefined, 0);
    return messages;
  }

  commit(messages: readonly Pick<Delivered, 'topic' | 'partition' | 'offset'>[]): Promise<HttpAnswer<object>> {
    return this.send('offsets:commit', {
      offsets: messages.map(({ topic, partition, offset }) => ({ topic, partition, offset: offset + 1 })),
    });
  }
}
