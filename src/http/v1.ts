// Serves /v1/. It is loaded by the first request there, so that a broker's start does not pay for the framework.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener, type HttpBindings } from '@hono/node-server';
import { type Context, Hono } from 'hono';
import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { Services } from '../service/services.js';
import type { Logger } from '../telemetry/logger.js';
import { DEFAULT_TENANT, operatorIn } from '../tenancy/principal.js';
import { aclRoutes } from './acl-routes.js';
import { clusterRoutes } from './cluster-routes.js';
import { readJson, validate } from './input.js';
import { poolRoutes } from './pool-routes.js';
import { quotaRoutes } from './quota-routes.js';
import { failure, json, NO_CONTENT, problem, type Reply } from './reply.js';
import type { Route } from './route.js';
import { tenantRoutes } from './tenant-routes.js';
import { userRoutes } from './user-routes.js';

const ROUTES: readonly Route[] = [
  ...clusterRoutes,
  ...tenantRoutes,
  ...userRoutes,
  ...aclRoutes,
  ...poolRoutes,
  ...quotaRoutes,
];

/** Any other refusal is the request's fault: 400. */
const STATUS_BY_ERROR = new Map<ErrorCode, number>([
  [ErrorCode.ClusterAuthorizationFailed, 403],
  [ErrorCode.ResourceNotFound, 404],
  [ErrorCode.DuplicateResource, 409],
  [ErrorCode.PolicyViolation, 409],
  [ErrorCode.RequestTimedOut, 503],
]);

export interface V1Options {
  readonly logger: Logger;
  /** Undefined until the node has joined its cluster, and again once it is stopping. */
  readonly services: () => Services | undefined;
}

export type V1Listener = (request: IncomingMessage, response: ServerResponse) => Promise<void>;

type Environment = { Bindings: HttpBindings };

/** The caller has checked the admin token. */
export function createV1({ logger, services }: V1Options): V1Listener {
  const app = new Hono<Environment>();
  const paths = new Set(ROUTES.map(({ path }) => path));
  for (const route of ROUTES)
    app.on(route.method, route.path, async (context) => toResponse(await answer(route, context, services())));
  for (const path of paths) {
    const methods = ROUTES.filter((route) => route.path === path).map(({ method }) => method);
    app.all(path, () => toResponse(problem(405, `Use ${methods.join(' or ')}.`, { allow: methods.join(', ') })));
  }
  app.notFound(() => toResponse(problem(404, `Try ${[...paths].join(', ')}.`)));
  app.onError((error) => toResponse(failure(logger, error)));
  // The broker may run inside another program, whose globals are not ours to replace.
  return getRequestListener(app.fetch, { overrideGlobalObjects: false });
}

async function answer(route: Route, { req, env }: Context<Environment>, services?: Services): Promise<Reply> {
  if (services === undefined) return problem(503, 'This node is starting or stopping. Ask another.');
  const query = route.query ? validate(route.query, req.query(), 'query') : { value: undefined };
  if ('status' in query) return query;
  const body = route.body ? await readJson(env.incoming, route.body) : { value: undefined };
  if ('status' in body) return body;
  const params: Record<string, string> = req.param();
  const principal = operatorIn(params['tenant'] ?? DEFAULT_TENANT);
  const outcome = await route.handle({ services, principal, params, body: body.value, query: query.value });
  if (outcome instanceof Refusal) return problem(STATUS_BY_ERROR.get(outcome.errorCode) ?? 400, outcome.message);
  return outcome === undefined ? NO_CONTENT : { ...json(outcome), status: route.status ?? 200 };
}

function toResponse({ status, body, headers }: Reply): Response {
  return new Response(body === '' ? null : body, { status, headers: { 'cache-control': 'no-store', ...headers } });
}
