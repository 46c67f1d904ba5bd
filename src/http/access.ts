// What can be told about a request from its headers and its socket alone.
import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { isIP, type Socket } from 'node:net';
import { formatAddress, isLoopback, isWildcard } from '../config/address.js';
import { admitsAnonymous } from '../config/security-checks.js';
import type { Settings } from '../config/settings.js';

export function bearerOf(request: IncomingMessage): string | undefined {
  return /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? '')?.[1];
}

export function bearsToken(request: IncomingMessage, token: string | undefined): boolean {
  const presented = bearerOf(request);
  return presented !== undefined && token !== undefined && isSameSecret(presented, token);
}

export function isSameSecret(a: string, b: string): boolean {
  // Digests are compared because they have one length, so timing does not reveal even the secret's.
  return timingSafeEqual(digest(a), digest(b));
}

/**
 * A web page can reach a loopback port by pointing its own domain at 127.0.0.1 (DNS rebinding), but the browser
 * still sends that domain as Host.
 */
export function namesLoopbackHost(request: IncomingMessage): boolean {
  return isLoopback(hostOf(request));
}

/** Like `namesLoopbackHost`, for any address. Nobody else can repoint an IP address, or a name in the settings. */
export function namesThisHost(request: IncomingMessage, settings: Settings): boolean {
  const host = hostOf(request);
  if (host === 'localhost' || isIP(host) !== 0 || settings['http.host.names'].includes(host)) return true;
  const addresses = [settings['http.listener'], ...settings.listeners, ...settings['advertised.listeners']];
  return addresses.some((address) => address.host === host);
}

/** Browsers set these two headers, and a page can neither change nor remove them. */
export function comesFromAnotherSite({ headers }: IncomingMessage): boolean {
  const { origin, host = '', 'sec-fetch-site': site = 'none' } = headers;
  if (site !== 'none' && site !== 'same-origin') return true;
  return origin !== undefined && origin.toLowerCase().replace(/^https?:\/\//, '') !== host.toLowerCase();
}

/** No form can send this type, and a script needs a preflight for it, which is never granted. */
export function declaresJson({ headers }: IncomingMessage): boolean {
  return /^application\/json *(;|$)/i.test(headers['content-type'] ?? '');
}

/** Whether whoever reached `localHost` could also have reached a Kafka listener that asks for no login. */
export function isOpenToAnonymous(localHost: string, settings: Settings): boolean {
  const isThere = (host: string): boolean =>
    isLoopback(localHost) || isWildcard(host) || host === localHost || host === settings['http.listener'].host;
  return settings.listeners.some((listener) => admitsAnonymous(listener, settings) && isThere(listener.host));
}

/** A listener on both families wraps IPv4 addresses in IPv6, which is undone here. */
export function addressOf(socket: Socket, end: 'localAddress' | 'remoteAddress'): string {
  return (socket[end] ?? '').replace(/^::ffff:(?=\d+\.)/, '');
}

function hostOf(request: IncomingMessage): string {
  const match = /^(?:\[(.+)\]|([^:]+))(?::\d+)?$/.exec(request.headers.host?.toLowerCase() ?? '');
  return match?.[1] ?? match?.[2] ?? '';
}

function digest(text: string): Buffer {
  return createHash('sha256').update(text).digest();
}

/** Behind a proxy that ends TLS, it takes X-Forwarded-Proto. A caller that lies misleads only itself. */
export function originOf({ headers, socket }: IncomingMessage): string {
  const isSecure = 'encrypted' in socket || headers['x-forwarded-proto'] === 'https';
  const host = /^[\w.:[\]-]{1,260}$/.exec(headers.host ?? '')?.[0];
  return `${isSecure ? 'https' : 'http'}://${host ?? formatAddress({ host: socket.localAddress ?? '', port: socket.localPort ?? 0 })}`;
}
