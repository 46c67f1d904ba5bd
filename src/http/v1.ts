// Serves /v1/. It is loaded by the first request there, so that a broker's start does not pay for the framework.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { RESPONSE_ALREADY_SENT } from '@hono/node-server/utils/response';
import { type Context, Hono } from 'hono';
import { TrieRouter } from 'hono/router/trie-router';
import { Refusal } from '../control/refusal.js';
import type { Services } from '../service/services.js';
import type { CounterFamily } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import type { Share } from '../tenancy/scheduling/share.js';
import { bearerOf, comesFromAnotherSite, declaresJson, originOf } from './access.js';
import { admit, type CallerParts, Callers, STARTING_OR_STOPPING } from './callers.js';
import type { Connections } from './connections.js';
import { Bodies, BODY_BYTES_MAX, type Checked, parseJson, validate } from './input.js';
import { describeApi } from './openapi.js';
import { problemOf } from './refusals.js';
import { failure, json, JSON_HEADERS, NO_CONTENT, problem, type Reply, send } from './reply.js';
import { type Answer, EncodedJson, type Route } from './route.js';
import { ROUTES } from './routes.js';
import { SentReplies } from './sent-replies.js';
import { Tolls } from './tolls.js';
import { UnreadReplies } from './unread-replies.js';

export interface V1Options extends CallerParts {
  /** Undefined until the node has joined its cluster, and again once it is stopping. */
  readonly services: () => Services | undefined;
  readonly isReady: () => boolean;
}

export type V1Listener = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

type Exchange = Context<{ Bindings: HttpBindings }>;

export function createV1(options: V1Options, connections: Connections): V1Listener {
  const door = new Door(options, connections);
  // The default router would take the verb of `messages:publish` for a parameter.
  const app = new Hono<{ Bindings: HttpBindings }>({ router: new TrieRouter() });
  const paths = new Set(ROUTES.map(({ path }) => path));
  let document: Reply | undefined;
  for (const path of ['/openapi.json', '/v1/openapi.json'])
    app.get(path, (exchange) => sent(exchange, (document ??= json(describeApi(ROUTES)))));
  for (const route of ROUTES) app.on(route.method, route.path, (exchange) => door.serve(exchange, route));
  for (const path of paths) {
    const methods = ROUTES.filter((route) => route.path === path).map(({ method }) => method);
    const wrongMethod = problem(405, `Use ${methods.join(' or ')}.`, { allow: methods.join(', ') });
    app.all(path, (exchange) => door.serve(exchange, wrongMethod));
  }
  const notFound = problem(404, `Try ${[...paths].join(', ')}. /v1/openapi.json describes them.`);
  app.notFound((exchange) => door.serve(exchange, notFound));
  // The broker may run inside another program, whose globals are not ours to replace.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}

/** What every request goes through: its origin, its caller, the tenant's quotas and the route's schemas. */
class Door {
  private readonly callers: Callers;
  private readonly tolls = new Tolls();
  private readonly unread = new UnreadReplies();
  private readonly bodies = new Bodies();
  private readonly sentReplies = new SentReplies();
  private readonly requests: CounterFamily;

  constructor(
    private readonly options: V1Options,
    private readonly connections: Connections,
  ) {
    this.callers = new Callers(options);
    const help = 'Requests to /v1/ that were answered. The tenant is empty if the caller is unknown.';
    this.requests = options.counters.counter('quorate_http_requests_total', help, ['tenant', 'route', 'status']);
  }

  /** `target` is a reply if no route fits. */
  async serve(exchange: Exchange, target: Route | Reply): Promise<Response> {
    this.sentReplies.confirm(exchange.env.incoming.socket);
    const label = { tenant: '' };
    const reply = await this.answer(exchange, target, label).catch((error: unknown) =>
      failure(this.options.logger, error),
    );
    const name = 'path' in target ? `${target.method} ${target.path}` : '';
    this.requests.cell(label.tenant, name, String(reply.status)).value++;
    return sent(exchange, reply);
  }

  private async answer(exchange: Exchange, route: Route | Reply, label: { tenant: string }): Promise<Reply> {
    const { req, env } = exchange;
    const { incoming: request } = env;
    if (comesFromAnotherSite(request)) return problem(403, "This API cannot be called from another site's page.");
    const caller = await this.callers.identify(request);
    if ('status' in caller) return caller;
    label.tenant = caller.tenant;
    if (!('path' in route)) return route;
    const services = this.options.services();
    if (services === undefined || (route.callers === 'anyone' && !this.options.isReady())) return STARTING_OR_STOPPING;
    const named = [...(req.queries('tenant') ?? []), ...(request.headersDistinct['quorate-tenant'] ?? [])];
    const inPath = req.param('tenant');
    const admitted = admit(caller, route, inPath, named, services.access);
    if ('status' in admitted) return admitted;
    const principal = { ...admitted, origin: originOf(request) };
    // A tenant in the path may not exist, and must then get no series.
    if (inPath === undefined) label.tenant = principal.tenant;
    this.connections.welcome(request.socket, { tenant: label.tenant, user: principal.user });
    // A browser never adds a bearer token by itself, so with one `curl -d` works as it is.
    const hasBody = (route.body ?? route.unparsed) !== undefined;
    if (hasBody && bearerOf(request) === undefined && !declaresJson(request))
      return problem(415, 'Send "Content-Type: application/json".');
    // Operators must be able to look after a tenant that is over its quotas.
    const movesRecords = route.quota === 'produce' || route.quota === 'fetch';
    const isExempt = principal.holdsAdminToken ? !movesRecords : (route.callers ?? 'operators') === 'operators';
    if (isExempt) return this.call(exchange, route, services, principal, undefined);
    const meter = services.quotas.meterOf(principal);
    const share = services.scheduler.shareOf(principal.tenant);
    const serve = (): Promise<Reply> =>
      this.tolls.pass(meter, request.socket, route, () => this.call(exchange, route, services, principal, share));
    return route.quota === 'fetch' ? this.unread.pass(share, env.outgoing, serve) : serve();
  }

  private async call(
    { req, env }: Exchange,
    route: Route,
    services: Services,
    principal: Principal,
    share: Share | undefined,
  ): Promise<Reply> {
    const { tenant: _named, ...given } = req.query();
    const query = route.query ? validate(route.query, given, 'query') : { value: undefined };
    if ('status' in query) return query;
    const inTurn = <Result>(work: () => Result | Promise<Result>): Promise<Result> =>
      share?.run(route.quota === 'urgent' ? 'urgent' : 'plain', work) ?? Promise.resolve(work());
    const handle = async (body: Checked<unknown>): Promise<Reply> => {
      if ('status' in body) return body;
      const params: Record<string, string> = req.param();
      const call = { services, principal, params, body: body.value, query: query.value, signal: hangUpOf(env) };
      const outcome = await route.handle(call);
      if (!(outcome instanceof EncodedJson)) return inTurn(() => replyOf(route, outcome));
      if (outcome.onSent !== undefined) this.sentReplies.watch(env.incoming.socket, env.outgoing, outcome.onSent);
      return replyOf(route, outcome);
    };
    const { body: schema, unparsed } = route;
    if ((schema ?? unparsed) === undefined) return inTurn(() => handle({ value: undefined }));
    return this.bodies.read(env.incoming, principal.tenant, unparsed?.bytesMax ?? BODY_BYTES_MAX, (bytes) =>
      inTurn(() => handle(schema === undefined ? { value: bytes } : parseJson(bytes, schema))),
    );
  }
}

function replyOf(route: Route, outcome: Answer): Reply {
  const status = route.status ?? 200;
  if (outcome === undefined) return NO_CONTENT;
  if (outcome instanceof Refusal) return problemOf(outcome, route.callers === 'anyone');
  if (outcome instanceof EncodedJson) return { status, body: outcome.chunks, headers: JSON_HEADERS };
  return { ...json(outcome), status };
}

function hangUpOf({ incoming, outgoing }: HttpBindings): AbortSignal {
  const hangUp = new AbortController();
  if (incoming.socket.destroyed) hangUp.abort();
  else outgoing.once('close', () => outgoing.writableFinished || hangUp.abort());
  return hangUp.signal;
}

/** Written to the socket here, as a web Response would pass every reply through a stream. */
function sent({ env }: Exchange, reply: Reply): Response {
  send(env.outgoing, reply);
  return RESPONSE_ALREADY_SENT;
}
