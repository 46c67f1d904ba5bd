// The OpenAPI document, made from the same schemas that check the requests.
import { z } from 'zod';
import manifest from '../../package.json' with { type: 'json' };
import type { Route } from './route.js';

const PARAMETER = /(?<=\/):(\w+)/g;
const TEXT = { type: 'string' };

const problem = z.looseObject({
  title: z.string(),
  status: z.int(),
  detail: z.string(),
  code: z.string().optional().describe("The name of Kafka's error code, on the routes for topics and groups."),
});

const WHO = {
  operators: 'For the admin token and the logins in super.users.',
  users: "For the tenant's users, as far as their rights go.",
  anyone:
    "For the tenant's users, as far as their rights go, and for anonymous callers where a Kafka listener admits them.",
};

export function describeApi(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes)
    (paths[route.path.replaceAll(PARAMETER, '{$1}')] ??= {})[route.method.toLowerCase()] = operationOf(route);
  return {
    openapi: '3.1.0',
    info: { title: 'Quorate', version: manifest.version, description: manifest.description },
    paths,
    components: {
      schemas: { Problem: schemaOf(problem, 'output') },
      securitySchemes: {
        basic: { type: 'http', scheme: 'basic', description: 'TENANT/USER or a bare name, and its password.' },
        bearer: { type: 'http', scheme: 'bearer', description: 'The admin token, or a JWT.' },
      },
    },
  };
}

function operationOf(route: Route): object {
  const { method, path, summary, callers = 'operators', reply, status = 200 } = route;
  const body = route.body ?? route.unparsed?.schema;
  const content = (schema: z.ZodType, io: 'input' | 'output') => ({
    'application/json': { schema: schemaOf(schema, io) },
  });
  const words = path.match(/\w+/g)!.slice(1);
  return {
    operationId: method.toLowerCase() + words.map((word) => word[0]!.toUpperCase() + word.slice(1)).join(''),
    tags: [words[0]],
    summary,
    description: WHO[callers],
    security: [{ basic: [] }, { bearer: [] }, ...(callers === 'anyone' ? [{}] : [])],
    parameters: parametersOf(route),
    requestBody: body && { required: true, content: content(body, 'input') },
    responses: {
      ...(reply && { [status]: { description: 'Success.', content: content(reply, 'output') } }),
      // What may still be under way has content only then.
      ...((reply === undefined || status === 202) && { 204: { description: 'Done.' } }),
      default: {
        description: 'A problem. 429 and 503 come with Retry-After.',
        content: { 'application/problem+json': { schema: { $ref: '#/components/schemas/Problem' } } },
      },
    },
  };
}

function parametersOf({ path, query, callers = 'operators' }: Route): object[] {
  const inPath = Array.from(path.matchAll(PARAMETER), ([, name]) => name!);
  const { properties = {}, required = [] } = query ? schemaOf(query, 'input') : {};
  const description = 'The tenant in which the admin token acts, by default `default`. Quorate-Tenant does the same.';
  const namesTenant = callers !== 'operators' && !inPath.includes('tenant');
  return [
    ...inPath.map((name) => ({ name, in: 'path', required: true, schema: TEXT })),
    ...Object.entries(properties).map(([name, schema]) => ({
      name,
      in: 'query',
      required: required.includes(name),
      schema,
    })),
    ...(namesTenant ? [{ name: 'tenant', in: 'query', description, schema: TEXT }] : []),
  ];
}

function schemaOf(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const { $schema: _dialect, ...rest } = z.toJSONSchema(schema, {
    io,
    unrepresentable: 'any',
    // Replies gain fields, which a generated client must put up with.
    override({ jsonSchema }) {
      if (io === 'output' && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
    },
  });
  return rest;
}
