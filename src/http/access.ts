import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isLoopback } from '../config/address.js';

export function bearsToken(request: IncomingMessage, token: string | undefined): boolean {
  const presented = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
  // Digests are compared because they have one length, so timing does not reveal even the token's.
  return presented !== undefined && token !== undefined && timingSafeEqual(digest(presented), digest(token));
}

/**
 * A web page can reach a loopback port by pointing its own domain at 127.0.0.1 (DNS rebinding), but the browser
 * still sends that domain as Host.
 */
export function namesLoopbackHost(request: IncomingMessage): boolean {
  const match = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(request.headers.host?.toLowerCase() ?? '');
  return isLoopback(match?.[1] ?? match?.[2] ?? '');
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}
