// Serves the signed URLs of payloads. They need no login, and their bodies are streamed.
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Refusal } from '../control/refusal.js';
import type { Lease } from '../service/payloads/budget.js';
import type { Services } from '../service/services.js';
import { STARTING_OR_STOPPING } from './callers.js';
import { problemOf } from './refusals.js';
import { NO_CONTENT, problem, type Reply, send } from './reply.js';

/** As for a Kafka client that takes none of its replies. */
const SILENCE_MS_MAX = 60_000;
/** Whatever was uploaded, a browser must not run it in the broker's origin. */
const BODY_HEADERS = {
  'content-type': 'application/octet-stream',
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
};

/** `admit` is called once the URL is known to be good. */
export async function serveLink(
  services: Services | undefined,
  token: string,
  request: IncomingMessage,
  response: ServerResponse,
  admit: () => void,
): Promise<void> {
  const reply = await answer(services, token, request, response, admit).catch((error: unknown) => {
    // A client that leaves is no fault of ours.
    if (request.socket.destroyed) return undefined;
    throw error;
  });
  if (reply !== undefined && response.headersSent) response.destroy();
  else if (reply !== undefined)
    send(response, request.complete ? reply : { ...reply, headers: { ...reply.headers, connection: 'close' } });
}

async function answer(
  services: Services | undefined,
  token: string,
  request: IncomingMessage,
  response: ServerResponse,
  admit: () => void,
): Promise<Reply | undefined> {
  if (services === undefined) return STARTING_OR_STOPPING;
  const { directPath: direct, links } = services;
  if (direct === undefined) return problem(503, 'This node has no object store.');
  const grant = await links.open(token);
  if (grant === undefined) return problem(403, 'This URL is not valid, or has expired.');
  if (request.method !== grant.method) return problem(405, `Use ${grant.method}.`, { allow: grant.method });
  const { sizeBytes } = grant.reference;
  const { socket } = request;
  if (grant.method === 'PUT' && request.headers['content-length'] !== String(sizeBytes))
    return problem(400, `Send "Content-Length: ${sizeBytes}", the size that the session is for.`);
  admit();
  const hangUp = new AbortController();
  const { signal } = hangUp;
  if (socket.destroyed) return undefined;
  response.once('close', () => hangUp.abort());
  response.setTimeout(SILENCE_MS_MAX, () => socket.destroy());
  const watched = (lease: Lease): Lease => Object.assign(lease, { evict: () => void socket.destroy() });
  const refused = (refusal: Refusal): Reply => problemOf(refusal, true);
  if (grant.method === 'PUT') {
    const refusal = await direct.upload(grant, signal, (lease) => paced(request, watched(lease), signal));
    return refusal === undefined ? NO_CONTENT : refused(refusal);
  }
  const outcome = await direct.download(grant, signal, async (chunks, lease) => {
    watched(lease);
    for await (const chunk of chunks) {
      if (!response.headersSent) response.writeHead(200, { ...BODY_HEADERS, 'content-length': sizeBytes });
      if (!response.write(chunk)) await lease.awaitClient(once(response, 'drain', { signal }).then(() => undefined));
      lease.moved(chunk.length);
    }
    response.end();
  });
  if (typeof outcome === 'string') return { status: 307, body: '', headers: { location: outcome } };
  return outcome && refused(outcome);
}

async function* paced(request: IncomingMessage, lease: Lease, signal: AbortSignal): AsyncGenerator<Buffer> {
  for (let leftBytes = Number(request.headers['content-length']); leftBytes > 0;) {
    const chunk = request.read() as Buffer | null;
    if (chunk === null) await lease.awaitClient(once(request, 'readable', { signal }).then(() => undefined));
    else {
      leftBytes -= chunk.length;
      lease.moved(chunk.length);
      yield chunk;
    }
  }
}
