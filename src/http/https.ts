import type { RequestListener, ServerOptions } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { Certificates } from '../platform/certificates.js';

/** Each new connection takes the certificates that are current then. */
export function createHttpsServer(
  certificates: { readonly current: Certificates },
  limits: ServerOptions,
  listener: RequestListener,
): Server {
  let inUse = certificates.current;
  const server = createServer({ ...limits, ...inUse.options, handshakeTimeout: limits.headersTimeout }, listener);
  return server.prependListener('connection', () => {
    if (inUse === certificates.current) return;
    inUse = certificates.current;
    server.setSecureContext(inUse.options);
  });
}
