import type { ApiCodec } from '../../wire/codec.js';
import type { Services } from '../service/services.js';
import type { Principal } from '../tenancy/principal.js';

export interface RequestContext {
  readonly version: number;
  readonly clientId: string;
  /** The client's IP address. */
  readonly clientHost: string;
  readonly principal: Principal;
  /** Which of each node's advertised addresses this client should be given. */
  readonly listenerIndex: number;
  readonly services: Services;
}

/** An API that is answered with one reply. The connection reads its next request only after that reply. */
export interface Api<Request = unknown, Response = unknown> {
  readonly codec: ApiCodec<Request, Response>;
  handle(request: Request, context: RequestContext): Response | Promise<Response>;
}

/** The codec's version range is the range that is served and advertised. */
export function defineApi<Request, Response>(
  codec: ApiCodec<Request, Response>,
  handle: (request: Request, context: RequestContext) => Response | Promise<Response>,
): Api<Request, Response> {
  return { codec, handle };
}
