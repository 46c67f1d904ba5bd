import { once } from 'node:events';
import { createServer } from 'node:http';
import { type AddressInfo, connect } from 'node:net';
import { expect, onTestFinished, test, vi } from 'vitest';
import { send } from './reply.js';
import { PIPELINED_READS_MAX, UnreadReplies } from './unread-replies.js';

const PATIENCE = { timeout: 30_000 };
/** More than the kernel takes for a client that does not read. */
const LARGE = Buffer.alloc(64 * 1024 * 1024);

async function pipeline(count: number, body: Buffer, isClogged = false) {
  const [unread, share] = [new UnreadReplies(), { isClogged, replyBytes: 0 }];
  const statuses: number[] = [];
  const server = createServer((_request, response) => {
    void unread
      .pass(share, response, () => Promise.resolve({ status: 200, body: [body] }))
      .then((reply) => {
        statuses.push(reply.status);
        send(response, reply);
      });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = connect((server.address() as AddressInfo).port, '127.0.0.1').on('error', () => {});
  onTestFinished(() => {
    client.destroy();
    server.close();
  });
  client.write('GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(count));
  return { client, share, statuses };
}

test('a client that pipelines reads and takes no reply holds one, until it leaves', async () => {
  const { client, share, statuses } = await pipeline(PIPELINED_READS_MAX + 2, LARGE);
  await vi.waitFor(() => expect(statuses.toSorted((a, b) => a - b)).toEqual([200, 429]), PATIENCE);
  expect(share.replyBytes).toBe(LARGE.length);
  client.destroy();
  await vi.waitFor(() => expect(share.replyBytes).toBe(0), PATIENCE);
});

test.each([
  [false, 200],
  [true, 429],
])('a client that reads gets an answer to each read; clogged: %s', async (isClogged, status) => {
  const { client, share, statuses } = await pipeline(10, Buffer.alloc(100_000), isClogged);
  client.resume();
  await vi.waitFor(() => expect([statuses, share.replyBytes]).toEqual([Array(10).fill(status), 0]), PATIENCE);
});
