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
