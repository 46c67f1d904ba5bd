// Driven by the list of routes, so that a new one is judged without anybody remembering to add it.
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import type { Route } from '../../src/http/route.js';
import { ROUTES } from '../../src/http/routes.js';
import { useDeployment } from '../support/deployment.js';
import { asAdmin, basic, call, type Headers } from '../support/http.js';
import { createUser } from '../support/users.js';

/** Of every topic, group and user in the requests. */
const NAME = 'secret';

/** For the routes where the least request that the schemas allow is refused before any right is looked at. */
const REQUESTS: Record<string, { body?: object; query?: string }> = {
  'POST /v1/tenants/:tenant/acls': {
    body: { acls: [{ resourceType: 'Topic', resourceName: NAME, principal: 'User:nobody', operation: 'Read' }] },
  },
  'POST /v1/groups/:group/offsets:reset': { body: { topic: NAME, offset: 0 } },
  'POST /v1/groups/:group/dead-letters:skip': { body: { all: true } },
  'POST /v1/topics/:topic/uploads': { body: { sizeBytes: 1, sha256: '0'.repeat(64) } },
  'POST /v1/topics/:topic/messages:publish': { body: { messages: [{ value: NAME }] } },
  'DELETE /v1/tenants/:tenant/acls': { query: 'all=true' },
};

/** These answer everybody, and leave out what the caller may not see. */
const LISTS = ['GET /v1/topics', 'GET /v1/groups', 'GET /v1/dead-letters'];

const deployment = useDeployment(1, { moreListeners: ['sasl_plaintext'] });
let [owner, nobody, neighbour, admin]: Headers[] = [];

beforeAll(async () => {
  const { nodes } = deployment;
  owner = basic(await createUser(nodes, 'acme', NAME));
  nobody = basic(await createUser(nodes, 'acme', 'nobody'));
  neighbour = basic(await createUser(nodes, 'other', 'boss'));
  admin = await asAdmin(deployment.node(0));
});

type Schema = z.core.JSONSchema.BaseSchema;

function leastOf(schema: Schema): unknown {
  const [choice] = schema.anyOf ?? schema.oneOf ?? [];
  if (choice !== undefined) return leastOf(choice);
  if (schema.enum !== undefined || schema.const !== undefined) return schema.enum?.[0] ?? schema.const;
  if (schema.type === 'array') return [leastOf(schema.items as Schema)];
  if (schema.type === 'object')
    return Object.fromEntries(
      (schema.required ?? []).map((name) => [name, leastOf(schema.properties![name] as Schema)]),
    );
  if (schema.type === 'integer' || schema.type === 'number') return Math.max(schema.minimum ?? 1, 1);
  return schema.type === 'boolean' ? false : NAME;
}

function send(route: Route, headers?: Headers, moreQuery = '') {
  const least = (schema: z.ZodType | undefined) =>
    schema && (leastOf(z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' })) as Record<string, string>);
  const given = REQUESTS[`${route.method} ${route.path}`];
  const query = [given?.query ?? String(new URLSearchParams(least(route.query))), moreQuery].filter(Boolean).join('&');
  const path = route.path
    .replace('/v1/', '')
    .replace('/:tenant', '/acme')
    .replaceAll(/\/:(partition|offset)\b/g, '/0')
    .replaceAll(/\/:\w+/g, `/${NAME}`);
  const body = given?.body ?? least(route.body ?? route.unparsed?.schema);
  return call(deployment.node(0), `${route.method} ${path}?${query}`, body, { headers });
}

/** By route, the answers that have another status. */
async function wrongAnswers(
  routes: readonly Route[],
  ask: (route: Route) => Promise<{ status: number; body: object }>,
  status: number,
): Promise<string[]> {
  const wrong: string[] = [];
  for (const route of routes) {
    const answer = await ask(route);
    if (answer.status !== status)
      wrong.push(`${route.method} ${route.path}: ${answer.status} ${JSON.stringify(answer.body)}`);
  }
  return wrong;
}

const only = (...callers: string[]) => ROUTES.filter((route) => callers.includes(route.callers ?? 'operators'));

test('no route works with wrong credentials, and only those for topics and groups work with none', async () => {
  const wrong = basic({ username: `acme/${NAME}`, password: 'wrong' });
  const answers = await Promise.all(ROUTES.map((route) => send(route, wrong)));
  expect(new Set(answers.map(({ status }) => status))).toEqual(new Set([401]));
  expect(await wrongAnswers(only('operators', 'users'), (route) => send(route), 401)).toEqual([]);
  expect(await wrongAnswers(only('anyone'), (route) => send(route, {}, 'tenant=acme'), 403)).toEqual([]);
});

test("a tenant's admin is no operator", async () => {
  expect(await wrongAnswers(only('operators'), (route) => send(route, owner), 403)).toEqual([]);
});

test('no route works without its ACL', async () => {
  const isList = ({ method, path }: Route) => LISTS.includes(`${method} ${path}`);
  const guarded = ROUTES.filter((route) => !isList(route));
  expect(await wrongAnswers(guarded, (route) => send(route, nobody), 403), 'a 400 needs an entry in REQUESTS').toEqual(
    [],
  );
  for (const route of ROUTES.filter(isList))
    expect(JSON.stringify((await send(route, nobody)).body)).not.toContain(NAME);
});

test('no route works on another tenant, however that is named', async () => {
  expect(await wrongAnswers(ROUTES, (route) => send(route, neighbour, 'tenant=acme'), 403)).toEqual([]);
  expect(await wrongAnswers(ROUTES, (route) => send(route, { ...neighbour, 'quorate-tenant': 'acme' }), 403)).toEqual(
    [],
  );
  const inPath = ROUTES.filter(({ path }) => path.includes('/:tenant'));
  expect(await wrongAnswers(inPath, (route) => send(route, neighbour), 403)).toEqual([]);
  const elsewhere = ROUTES.filter((route) => !inPath.includes(route));
  expect(await wrongAnswers(elsewhere, (route) => send(route, admin, 'tenant=_system'), 404)).toEqual([]);
});

test("no route works from another site's page", async () => {
  for (const page of [
    { origin: 'https://example.com' },
    { origin: 'null' },
    { 'sec-fetch-site': 'cross-site' },
  ] as Headers[])
    expect(await wrongAnswers(ROUTES, (route) => send(route, { ...admin, ...page }), 403)).toEqual([]);
  const rebound = { host: 'example.com:9644', origin: 'http://example.com:9644' };
  expect(await wrongAnswers(ROUTES, (route) => send(route, rebound), 403)).toEqual([]);
  const withBody = only('users', 'anyone').filter((route) => route.body ?? route.unparsed);
  const form = { ...owner, 'content-type': 'text/plain' };
  expect(await wrongAnswers(withBody, (route) => send(route, form), 415)).toEqual([]);
});

test('the OpenAPI document has every route, each under a name of its own', async () => {
  type Operation = { operationId: string; requestBody?: object };
  const { body } = await call<{ paths: Record<string, Record<string, Operation>> }>(
    deployment.node(0),
    'GET openapi.json',
  );
  const operations = Object.values(body.paths).flatMap((methods) => Object.values(methods));
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(ROUTES.length);
  expect(body.paths['/v1/tenants/{tenant}/users']!['post']).toMatchObject({
    parameters: [{ name: 'tenant', in: 'path' }],
    requestBody: { content: { 'application/json': { schema: { required: ['name', 'password'] } } } },
    responses: { 201: { content: { 'application/json': { schema: { properties: { login: { type: 'string' } } } } } } },
  });
});
