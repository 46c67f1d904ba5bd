import { once } from 'node:events';
import { createServer, type IncomingMessage, type RequestListener, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { formatAddress, isLoopback, type Address } from '../config/address.js';
import type { Certificates } from '../platform/certificates.js';
import type { CountedConnection } from '../service/connection-survey.js';
import { LINK_PATH } from '../service/payloads/links.js';
import type { Metrics } from '../telemetry/metrics.js';
import { bearsToken, namesLoopbackHost } from './access.js';
import { Connections } from './connections.js';
import { failure, type Reply, send } from './reply.js';
import type { V1Listener, V1Options } from './v1.js';

export interface HttpServerOptions extends V1Options {
  readonly address: Address;
  /** With these it serves HTTPS. */
  readonly certificates?: { readonly current: Certificates } | undefined;
  readonly metrics: Pick<Metrics, 'expose'>;
  readonly metricsToken: string | undefined;
}

export interface HttpServer {
  /** With the real port. */
  readonly address: Address;
  readonly connections: Iterable<CountedConnection>;
  close(): Promise<void>;
}

type Handler = (request: IncomingMessage) => Reply | Promise<Reply>;
type Routes = ReadonlyMap<string, Handler>;

const REQUEST_TIMEOUT_MS = 10_000;
/** Above the minute for which load balancers keep a connection, so that they never reuse one that is being closed. */
const IDLE_MS_MAX = 65_000;

export async function startHttpServer(options: HttpServerOptions): Promise<HttpServer> {
  const { address, logger } = options;
  const routes = createRoutes(options);
  const connections = new Connections(options.counters);
  let v1: Promise<V1Listener> | undefined;

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [path = ''] = (request.url ?? '').split('?', 1);
    const deadline = limitArrival(request, response);
    if (path.startsWith(LINK_PATH)) {
      const admit = (): void => {
        clearTimeout(deadline);
        connections.welcome(request.socket);
      };
      const { serveLink } = await import('./payload-links.js');
      return serveLink(options.services(), path.slice(LINK_PATH.length), request, response, admit);
    }
    if (!path.startsWith('/v1/') && path !== '/openapi.json') return send(response, await route(routes, request, path));
    v1 ??= import('./v1.js').then(({ createV1 }) => createV1(options, connections));
    return (await v1)(request, response);
  }

  const server = await createEitherServer(options, (request, response) => {
    serve(request, response).catch((error: unknown) => {
      const reply = failure(logger, error);
      if (response.headersSent) response.destroy();
      else send(response, reply);
    });
  });
  server.on('connection', (socket) => connections.add(socket));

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
    connections,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        connections.closeAll();
      }),
  };
}

/** In place of the server's own limit, from which the upload of a payload could not be excepted. */
function limitArrival(request: IncomingMessage, response: ServerResponse): NodeJS.Timeout | undefined {
  const { headers, socket } = request;
  if ((headers['content-length'] ?? headers['transfer-encoding']) === undefined) return undefined;
  const deadline = setTimeout(() => {
    if (request.complete) return;
    if (!response.headersSent) socket.write('HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n\r\n');
    socket.destroy();
  }, REQUEST_TIMEOUT_MS).unref();
  request.once('end', () => clearTimeout(deadline));
  return deadline;
}

async function createEitherServer({ certificates }: HttpServerOptions, listener: RequestListener): Promise<Server> {
  const limits = {
    requestTimeout: 0,
    headersTimeout: REQUEST_TIMEOUT_MS,
    connectionsCheckingInterval: REQUEST_TIMEOUT_MS,
    keepAliveTimeout: IDLE_MS_MAX,
  };
  if (certificates === undefined) return createServer(limits, listener);
  return (await import('./https.js')).createHttpsServer(certificates, limits, listener);
}

function createRoutes({ address, metrics, isReady, adminToken, metricsToken }: HttpServerOptions): Routes {
  // Requests that overlap share one rendering, so that a flood of scrapes costs no more than a steady stream.
  let rendering: Promise<Buffer[]> | undefined;

  async function scrape(request: IncomingMessage): Promise<Reply> {
    const local = isLoopback(address.host) && namesLoopbackHost(request);
    if (!local && !bearsToken(request, metricsToken) && !bearsToken(request, adminToken)) {
      const body = 'send "Authorization: Bearer TOKEN" with the value of metrics.token or admin.token\n';
      return { status: 401, body, headers: { 'www-authenticate': 'Bearer' } };
    }
    rendering ??= metrics.expose().finally(() => (rendering = undefined));
    const headers = { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' };
    return { status: 200, body: await rendering, headers };
  }

  return new Map<string, Handler>([
    ['/healthz', () => ({ status: 200, body: 'ok\n' })],
    ['/readyz', () => (isReady() ? { status: 200, body: 'ready\n' } : { status: 503, body: 'not ready\n' })],
    ['/metrics', scrape],
  ]);
}

async function route(routes: Routes, request: IncomingMessage, path: string): Promise<Reply> {
  const handle = routes.get(path);
  if (handle === undefined)
    return { status: 404, body: `not found; try ${[...routes.keys()].join(', ')}, or /v1/openapi.json for the API\n` };
  if (request.method !== 'GET' && request.method !== 'HEAD') {
    return { status: 405, body: 'use GET\n', headers: { allow: 'GET, HEAD' } };
  }
  return handle(request);
}
