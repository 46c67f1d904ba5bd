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
  /**
   * A user is always in its own tenant. The admin token acts in the path's `:tenant`, or the one that `?tenant=` or
   * Quorate-Tenant names, or else in `default`.
   */
  readonly principal: Principal;
  /** Decoded. */
  readonly params: Readonly<Record<ParamNames<Path>, string>>;
  readonly body: Body;
  readonly query: Query;
  /** Aborts when the client hangs up before it has its answer. */
  readonly signal: AbortSignal;
}

/** A body that the route reads for itself, because an object for each of its parts would cost too much. */
export class UnparsedBody {
  constructor(
    /** Only for the OpenAPI document. */
    readonly schema: z.ZodType,
    readonly bytesMax: number,
  ) {}
}

export interface RouteOptions<Body, Query> {
  /** One line for the OpenAPI document. */
  readonly summary: string;
  /**
   * Who gets as far as the handler: `operators`, the default, are the admin token and `super.users`; `users` are all
   * who have logged in; `anyone` adds anonymous callers where those are let in. For the last two, the service that the
   * handler calls checks the ACLs.
   */
  readonly callers?: 'operators' | 'users' | 'anyone';
  /** Which of the tenant's quotas can refuse it. The default is `other`. `urgent` keeps a group going, and none can. */
  readonly quota?: 'produce' | 'fetch' | 'urgent' | 'other';
  readonly body?: z.ZodType<Body>;
  /** In place of `body`. The handler gets a Buffer, which it must not keep. */
  readonly unparsed?: Body extends Buffer ? UnparsedBody : never;
  readonly query?: z.ZodType<Query>;
  /** Of a success with content, for the OpenAPI document. A route without one answers 204. */
  readonly reply?: z.ZodType;
  /** Of a success with content. The default is 200. */
  readonly status?: 201 | 202;
}

/** JSON that a handler has written for itself. */
export class EncodedJson {
  constructor(
    readonly chunks: readonly Buffer[],
    /** Is told whether the whole reply was handed to an open connection, and again if that then shows it went unread. */
    readonly onSent?: (wasSent: boolean) => void,
  ) {}
}

/** An object is sent as JSON, a refusal as a problem, and undefined as 204. */
export type Answer = object | EncodedJson | Refusal | undefined;

export interface Route extends Omit<RouteOptions<unknown, unknown>, 'unparsed'> {
  readonly method: Method;
  readonly path: string;
  readonly unparsed?: UnparsedBody;
  handle(call: Call<string, unknown, unknown>): Answer | Promise<Answer>;
}

/**
 * `path` starts with /v1/ and names its parameters as in `/v1/tenants/:tenant`. A fixed segment can end in a verb, as
 * in `messages:publish`.
 */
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
