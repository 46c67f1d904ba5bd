import { WireClient } from '../../../scripts/cluster/wire-client.js';
import { Metadata } from '../../../wire/generated/metadata.js';

const CALL_TIMEOUT_MS = 5000;

/** Uses a connection of its own, which is closed after a while so that a frozen node cannot hold the caller. */
export async function call<T>(
  address: string,
  use: (client: WireClient) => Promise<T>,
  timeoutMs = CALL_TIMEOUT_MS,
): Promise<T> {
  const client = await WireClient.connect(address);
  const timer = setTimeout(() => client.close(), timeoutMs);
  try {
    return await use(client);
  } finally {
    clearTimeout(timer);
    client.close();
  }
}

/** Every topic, as one node sees it. */
export function metadataOf(address: string) {
  return call(address, (client) => client.send(Metadata, 12, { topics: null }));
}
