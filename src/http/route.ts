import type { z } from 'zod';
import { Refusal } from '../control/refusal.js';
import type { Services } from '../service/services.js';
import type { Principal } from '../tenancy/principal.js';

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

type ParamNames<Path extends string> = Path extends `${string}/:${infer Rest}`
  ? Rest extends `${infer Name}/${infer Tail}`
    ? Name | ParamNames<`/${Tail}`>
    : Rest
  : never;

export interface Call<Path extends string, Body, Query> {
  readonly services: Services;
  /** The holder of the admin token, acting in the path's `:tenant`, or else in `default`. */
  readonly principal: Principal;
  /** Decoded. */
  readonly params: Readonly<Record<ParamNames<Path>, string>>;
  readonly body: Body;
  readonly query: Query;
}

export interface RouteOptions<Body, Query> {
  readonly body?: z.ZodType<Body>;
  readonly query?: z.ZodType<Query>;
  /** Of a success with content. The default is 200. */
  readonly status?: 201 | 202;
}

/** An object is sent as JSON, a refusal as a problem, and undefined as 204. */
export type Answer = object | Refusal | undefined;

export interface Route extends RouteOptions<unknown, unknown> {
  readonly method: Method;
  readonly path: string;
  handle(call: Call<string, unknown, unknown>): Answer | Promise<Answer>;
}

/** `path` starts with /v1/ and names its parameters as in `/v1/tenants/:tenant`. */
export function route<Path extends string, Body = undefined, Query = undefined>(
  method: Method,
  path: Path,
  options: RouteOptions<Body, Query>,
  handle: (call: Call<Path, Body, Query>) => Answer | Promise<Answer>,
): Route {
  return { method, path, ...options, handle: handle as Route['handle'] };
}

/** Puts a list under a name, so that the answer can gain fields later. */
export function listed(name: string, outcome: readonly unknown[] | Refusal): Answer {
  return outcome instanceof Refusal ? outcome : { [name]: outcome };
}
