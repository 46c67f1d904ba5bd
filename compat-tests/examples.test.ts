// Runs the programs in examples/effect-once and examples/http as they are.
import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test } from 'vitest';
import { openBooks } from '../examples/effect-once/books.js';
import { publish, RETRIES } from '../examples/effect-once/publish.js';
import { Child, LOOPBACK, makeScratchDir, removeDir, waitFor } from '../scripts/cluster/index.js';
import { QUICK_GROUPS, useDeployment } from './support/deployment.js';
import { call } from './support/http.js';
import { type Delivered, type FetchReply, publish as publishOnce } from './support/http-messages.js';

const deployment = useDeployment(1, { settings: QUICK_GROUPS });

function start(program: string, ...flags: string[]): Child {
  const child = new Child([process.execPath, '--import', 'tsx', `examples/${program}.ts`, ...flags]);
  onTestFinished(() => child.end('SIGKILL').then(() => {}));
  return child;
}

async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, LOOPBACK);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`;
}

test('each payment is credited once, though the producer repeats one and the consumer is killed before and after', async () => {
  const node = deployment.node(0);
  const directory = await makeScratchDir('books');
  onTestFinished(() => removeDir(directory));
  const database = join(directory, 'books.db');
  const payments = await deployment.probe.createTopic('payments');
  const receipts = await deployment.probe.createTopic('receipts');

  // The second request is refused, and the fourth is stored but its answer is lost.
  let requestCount = 0;
  const unreliable = await serve((request, response) => {
    const number = ++requestCount;
    const forward = async (): Promise<unknown> => {
      const body = await text(request);
      if (number === 2) return response.writeHead(503).end();
      const { status } = await call(node, 'POST topics/payments/messages:publish', body);
      return number === 4 ? response.destroy() : response.writeHead(status).end();
    };
    forward().catch(() => response.destroy());
  });
  expect(await start('effect-once/producer', '--url', unreliable, '--count', '9').exited).toMatchObject({ code: 0 });
  await publish(node.httpUrl, 'payments', [{ id: 'junk', key: 'account-9', value: 'not JSON' }]);
  expect(await deployment.probe.endOffset(payments)).toBe(11);

  const flags = ['--broker', node.address, '--url', node.httpUrl, '--database', database, '--session-ms', '3000'];
  const books = openBooks(database);
  onTestFinished(() => void books.close());
  const column = (query: string): unknown[] => books.prepare(query).pluck().all();
  const totals = () =>
    ['count(*) FROM applied', 'count(*) FROM outbox', 'sum(cents) FROM balances'].flatMap((what) =>
      column(`SELECT ${what}`),
    );

  expect(await start('effect-once/consumer', ...flags, '--die-before', 'payment-5').exited).toMatchObject({
    signal: 'SIGKILL',
  });
  expect(totals()).toEqual([4, 4, 10]);
  expect(await start('effect-once/consumer', ...flags, '--die-after', 'payment-7').exited).toMatchObject({
    signal: 'SIGKILL',
  });
  expect(totals()).toEqual([7, 7, 28]);
  const last = start('effect-once/consumer', ...flags);
  await waitFor('the group to finish', async () => (await deployment.probe.committedOffset('books', payments)) === 11);
  await last.end('SIGKILL');

  expect(last.lines).toContain('duplicate payment-7');
  expect(totals()).toEqual([9, 9, 45]);
  expect(column('SELECT cents FROM balances ORDER BY account')).toEqual([18, 12, 15]);
  expect((await call(node, 'GET groups/books/dead-letters')).body).toMatchObject({ deadLetters: [{ id: 'junk' }] });
  expect(await start('effect-once/relay', '--url', node.httpUrl, '--database', database).exited).toMatchObject({
    code: 0,
  });
  expect(await deployment.probe.readTexts(receipts)).toEqual(
    [1, 2, 3, 5, 7, 9, 12, 15, 18].map((balanceCents) => JSON.stringify({ balanceCents })),
  );
  expect(column('SELECT count(*) FROM outbox')).toEqual([0]);
});

test.each([
  [503, 3],
  [400, 1],
])('the producer gives up on status %i after %i attempt(s)', async (status, attempts) => {
  let requestCount = 0;
  const url = await serve((_, response) => void response.writeHead(status).end(String(++requestCount)));
  const publishing = publish(url, 'payments', [], { ...RETRIES, attemptsMax: 3, backoffMs: 1 });
  await expect(publishing).rejects.toThrow(`after ${attempts} attempt(s): ${attempts}`);
});

test('the HTTP consumer misses nothing behind a proxy that reads replies and drops them', async () => {
  const node = deployment.node(0);
  const orders = await deployment.probe.createTopic('orders');
  await publishOnce(
    node,
    'orders',
    ['a', 'b', 'c', 'd', 'e'].map((value) => ({ value })),
  );

  // Each reply has one message. The loss of "b" is an error to the consumer, and that of "d" it never hears of.
  const toLose = new Set<string | null | undefined>(['b', 'd']);
  const proxy = await serve((request, response) => {
    const forward = async (given: object): Promise<unknown> => {
      const isFetch = request.url!.endsWith(':fetch');
      const route = `POST ${request.url!.slice('/v1/'.length)}`;
      const { status, body } = await call<Partial<FetchReply>>(
        node,
        route,
        isFetch ? { ...given, maxBytes: 1 } : given,
      );
      const value = body.messages?.[0]?.value;
      if (!toLose.delete(value)) return response.writeHead(status).end(JSON.stringify(body));
      return value === 'b' ? response.writeHead(502).end() : forward(given);
    };
    text(request)
      .then((body) => forward(JSON.parse(body) as object))
      .catch(() => response.destroy());
  });
  const consumer = start('http/consumer', '--url', proxy);
  const printed = () =>
    consumer.lines.filter((line) => line.startsWith('{')).map((line) => (JSON.parse(line) as Delivered).value);
  await waitFor('the last message', async () => printed().includes('e'));
  expect([...new Set(printed())]).toEqual(['a', 'b', 'c', 'd', 'e']);
  expect(toLose.size).toBe(0);
  await waitFor('its commit', async () => (await deployment.probe.committedOffset('billing', orders)) === 5);
});
