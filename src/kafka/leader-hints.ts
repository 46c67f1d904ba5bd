import type { LeaderHint } from '../service/locator.js';

/** The addresses of the leaders that a reply points its client to. */
export function hintedEndpoints(
  results: readonly { readonly currentLeader: LeaderHint | undefined }[],
  listenerIndex: number,
) {
  const hinted = results.filter(({ currentLeader }) => currentLeader !== undefined);
  const nodes = new Set(hinted.map(({ currentLeader }) => currentLeader!.node));
  return [...nodes].flatMap(({ nodeId, zone, listeners }) => {
    const address = listeners[listenerIndex];
    return address === undefined ? [] : { nodeId, host: address.host, port: address.port, rack: zone };
  });
}
