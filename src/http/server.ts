import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { formatAddress, isLoopback, type Address } from '../config/address.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { bearsToken, namesLoopbackHost } from './access.js';
import { ADMIN_PREFIX, administer, type AdminOptions } from './admin-routes.js';
import { problem, type Reply } from './reply.js';

export interface HttpServerOptions extends AdminOptions {
  readonly address: Address;
  readonly metrics: Pick<Metrics, 'render'>;
  readonly logger: Logger;
  readonly isReady: () => boolean;
  readonly metricsToken: string | undefined;
}

export interface HttpServer {
  /** With the real port. */
  readonly address: Address;
  close(): Promise<void>;
}

type Handler = (request: IncomingMessage) => Reply | Promise<Reply>;
type Routes = ReadonlyMap<string, Handler>;

const CONNECTIONS_MAX = 1024;
const REQUEST_TIMEOUT_MS = 10_000;

export async function startHttpServer(options: HttpServerOptions): Promise<HttpServer> {
  const { address, logger } = options;
  const routes = createRoutes(options);
  const limits = { requestTimeout: REQUEST_TIMEOUT_MS, connectionsCheckingInterval: REQUEST_TIMEOUT_MS };
  const server = createServer(limits, (request, response) => {
    void route(routes, request, options)
      .catch((error: unknown) => {
        logger.error({ err: error }, 'HTTP request failed');
        return problem(500, "The cause is in the node's log.");
      })
      .then((reply) => send(response, reply));
  });
  server.maxConnections = CONNECTIONS_MAX;

  try {
    await once(server.listen(address.port, address.host), 'listening');
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    const reason = code === 'EADDRINUSE' ? 'the port is in use; choose another with --http (http.listener)' : message;
    throw new Error(`cannot listen for HTTP on ${formatAddress(address)}: ${reason}`, { cause });
  }
  server.on('error', (error) => logger.error({ err: error }, 'cannot accept an HTTP connection'));

  return {
    address: { host: address.host, port: (server.address() as AddressInfo).port },
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}

function createRoutes({ address, metrics, isReady, adminToken, metricsToken }: HttpServerOptions): Routes {
  // Requests that overlap share one rendering, so that a flood of scrapes costs no more than a steady stream.
  let rendering: Promise<string> | undefined;

  async function scrape(request: IncomingMessage): Promise<Reply> {
    const local = isLoopback(address.host) && namesLoopbackHost(request);
    if (!local && !bearsToken(request, metricsToken) && !bearsToken(request, adminToken)) {
      const body = 'send "Authorization: Bearer TOKEN" with the value of metrics.token or admin.token\n';
      return { status: 401, body, headers: { 'www-authenticate': 'Bearer' } };
    }
    rendering ??= metrics.render().finally(() => (rendering = undefined));
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
    return { status: 200, body: await rendering, headers };
  }

  return new Map<string, Handler>([
    ['/healthz', () => ({ status: 200, body: 'ok\n' })],
    ['/readyz', () => (isReady() ? { status: 200, body: 'ready\n' } : { status: 503, body: 'not ready\n' })],
    ['/metrics', scrape],
  ]);
}

async function route(routes: Routes, request: IncomingMessage, admin: AdminOptions): Promise<Reply> {
  const [path = ''] = (request.url ?? '').split('?', 1);
  if (path.startsWith(ADMIN_PREFIX)) return administer(request, path, admin);
  const handle = routes.get(path);
  if (handle === undefined) return { status: 404, body: `not found; try ${[...routes.keys()].join(', ')}\n` };
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    return { status: 405, body: 'use GET\n', headers: { allow: 'GET, HEAD' } };
  }
  return handle(request);
}

function send(response: ServerResponse, { status, body, headers }: Reply): void {
  response.writeHead(status, { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store', ...headers });
  response.end(body);
}
