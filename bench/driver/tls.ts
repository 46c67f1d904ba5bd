// The driver learns its addresses from Metadata, which does not say that they need TLS, so a system declares them here.
import { type ConnectionOptions, createSecureContext } from 'node:tls';

const optionsByAddress = new Map<string, ConnectionOptions>();

export function useTlsFor(addresses: readonly string[], ca: string): void {
  const secureContext = createSecureContext({ ca });
  for (const address of addresses) optionsByAddress.set(address, { secureContext });
}

/** Undefined for plain TCP. */
export function tlsFor(address: string): ConnectionOptions | undefined {
  return optionsByAddress.get(address);
}
