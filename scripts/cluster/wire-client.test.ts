import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Heartbeat } from '../../wire/generated/heartbeat.js';
import { LOOPBACK } from './ports.js';
import { ConnectionClosedError, WireClient } from './wire-client.js';

/** A Heartbeat v0 reply whose error code is ten times its correlation id. */
function reply(correlationId: number, strayBytes = 0): Buffer {
  const frame = Buffer.alloc(10 + strayBytes);
  frame.writeInt32BE(frame.length - 4);
  frame.writeInt32BE(correlationId, 4);
  frame.writeInt16BE(10 * correlationId, 8);
  return frame;
}

async function listen(serve: (socket: Socket) => void) {
  const server = createServer(serve);
  onTestFinished(() => void server.close());
  await once(server.listen(0, LOOPBACK), 'listening');
  return (server.address() as AddressInfo).port;
}

/** Pipelines two requests to a server that sends `replies` and hangs up. */
async function exchange(...replies: Buffer[]) {
  const port = await listen((socket) => socket.once('data', () => socket.end(Buffer.concat(replies))));
  const client = await WireClient.connect(`${LOOPBACK}:${port}`);
  return Promise.all([client.send(Heartbeat, 0, {}), client.send(Heartbeat, 0, {})]);
}

test('pipelined requests each get their own reply', async () => {
  expect(await exchange(reply(1), reply(2))).toMatchObject([{ errorCode: 10 }, { errorCode: 20 }]);
});

test('replies out of order are an error', async () => {
  await expect(exchange(reply(2), reply(1))).rejects.toThrow('reply to request 2 while 1 was due');
});

test('a reply longer than its version allows is an error', async () => {
  await expect(exchange(reply(1, 4), reply(2))).rejects.toThrow('4 stray bytes');
});

test('a connection that ends in the middle of a reply fails the request', async () => {
  await expect(exchange(reply(1), reply(2).subarray(0, 7))).rejects.toThrow(ConnectionClosedError);
});

test('closing fails a request in flight, and abandoning leaves it unsettled', async () => {
  const port = await listen((socket) => socket.on('error', () => {}).resume());
  const outcomes: string[] = [];
  for (const end of ['close', 'abandon'] as const) {
    const client = await WireClient.connect(`${LOOPBACK}:${port}`);
    client.send(Heartbeat, 0, {}).catch(() => outcomes.push(end));
    client[end]();
    await client.closed;
    await setImmediate();
  }
  expect(outcomes).toEqual(['close']);
});
