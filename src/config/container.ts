// The Docker image's addresses. They are defaults, not variables of the image, so that every source can override them.
import { networkInterfaces } from 'node:os';
import { isWildcard, type Listener } from './address.js';
import type { Settings } from './schema.js';

/** A client is told the address of the listener that it came in by, so the host and other containers each need one. */
export const CONTAINER_PORTS = { host: 9092, siblings: 19_092, http: 9644 } as const;

const EVERYWHERE = '0.0.0.0';
const LISTENERS = [CONTAINER_PORTS.host, CONTAINER_PORTS.siblings].map((port): Listener => ({
  scheme: 'plaintext',
  host: EVERYWHERE,
  port,
}));

/** Listeners that have no advertised address get one: the first for the host, and the others for other containers. */
export function withContainerDefaults(given: Partial<Settings>, ownHost = ownAddress()): Partial<Settings> {
  const { listeners = LISTENERS, 'advertised.listeners': advertised = [] } = given;
  const missing = listeners
    .map((bound, index) => (isWildcard(bound.host) ? { ...bound, host: index === 0 ? '127.0.0.1' : ownHost } : bound))
    .slice(advertised.length);
  return {
    'http.listener': { host: EVERYWHERE, port: CONTAINER_PORTS.http },
    ...given,
    listeners,
    // A port that is yet to be picked cannot be advertised.
    'advertised.listeners': missing.some(({ port }) => port === 0) ? advertised : [...advertised, ...missing],
  };
}

/** Not the host name, which Docker's default network does not resolve. */
function ownAddress(): string {
  const addresses = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  return addresses.find(({ family, internal }) => family === 'IPv4' && !internal)?.address ?? '127.0.0.1';
}
