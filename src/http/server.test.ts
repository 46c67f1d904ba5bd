import { once } from 'node:events';
import { request, type IncomingMessage } from 'node:http';
import { connect } from 'node:net';
import { text } from 'node:stream/consumers';
import { expect, onTestFinished, test, vi } from 'vitest';
import { isLoopback } from '../config/address.js';
import { Metrics } from '../telemetry/metrics.js';
import { startHttpServer, type HttpServerOptions } from './server.js';
import { serverOptions } from './testing/server-options.js';

vi.mock('../config/address.js', { spy: true });

async function start(options: Partial<HttpServerOptions> = {}) {
  const server = await startHttpServer({
    ...serverOptions(),
    ...options,
  });
  onTestFinished(() => server.close());
  async function send(path: string, headers: Record<string, string> = {}, method = 'GET') {
    const sent = request({ ...server.address, path, headers, method }).end();
    const [response] = (await once(sent, 'response')) as [IncomingMessage];
    return { status: response.statusCode, body: await text(response) };
  }
  return { server, send, statusOf: async (...args: Parameters<typeof send>) => (await send(...args)).status };
}

test('health, readiness and wrong requests', async () => {
  let ready = false;
  const { send, statusOf } = await start({ isReady: () => ready });
  expect(await statusOf('/healthz')).toBe(200);
  expect(await statusOf('/readyz')).toBe(503);
  ready = true;
  expect(await statusOf('/readyz?verbose')).toBe(200);
  expect(await statusOf('//')).toBe(404);
  expect((await send('/')).body).toContain('/v1/openapi.json');
  expect(await statusOf('/metrics', {}, 'POST')).toBe(405);
});

test('on loopback, metrics need a token only under a foreign Host', async () => {
  const { send, statusOf } = await start();
  expect((await send('/metrics')).body).toContain('process_cpu_seconds_total');
  for (const host of ['localhost', 'LOCALHOST:1', '[::1]:9644']) expect(await statusOf('/metrics', { host })).toBe(200);
  for (const host of ['example.com', '127.0.0.1.example.com:9644'])
    expect(await statusOf('/metrics', { host })).toBe(401);
  expect(await statusOf('/metrics', { host: 'example.com', authorization: 'Bearer reader' })).toBe(200);
});

test('off loopback, metrics need either token whatever the Host, and probes need none', async () => {
  // The bound address is made to look public, so that the test opens no port to the network.
  vi.mocked(isLoopback).mockImplementation((host) => host === 'localhost');
  onTestFinished(() => void vi.mocked(isLoopback).mockReset());
  const { statusOf } = await start();
  expect(await statusOf('/metrics', { host: 'localhost' })).toBe(401);
  for (const authorization of ['Bearer reader', 'bearer admin'])
    expect(await statusOf('/metrics', { authorization })).toBe(200);
  for (const authorization of ['Bearer read', 'Bearer ', 'reader'])
    expect(await statusOf('/metrics', { authorization })).toBe(401);
  expect(await statusOf('/readyz')).toBe(200);

  const adminOnly = await start({ metricsToken: undefined });
  expect(await adminOnly.statusOf('/metrics', { authorization: 'Bearer undefined' })).toBe(401);
});

test('a failing collector fails that scrape only', async () => {
  const metrics = new Metrics();
  const collect = vi.fn().mockImplementationOnce(() => {
    throw new Error('broken');
  });
  metrics.gauge('quorate_x', 'X.', [], collect);
  const { statusOf } = await start({ metrics });
  expect(await statusOf('/metrics')).toBe(500);
  expect(await statusOf('/metrics')).toBe(200);
});

test('a port in use is named, and closing frees it though a request is unfinished', async () => {
  const { server } = await start();
  const { address } = server;
  await expect(start({ address })).rejects.toThrow(`HTTP on 127.0.0.1:${address.port}: the port is in use`);
  const socket = connect(address).on('error', () => {});
  await new Promise((resolve) => socket.write('GET /healthz HT', resolve));
  await server.close();
  expect(await (await start({ address })).statusOf('/healthz')).toBe(200);
});
