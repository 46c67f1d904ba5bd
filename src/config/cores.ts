// Each core of a host is a node. Its id, ports and directory follow from the host's settings and its index.
import { join } from 'node:path';
import type { Address } from './address.js';
import type { Settings } from './schema.js';

/** The distance between the ids of a host's cores. A host with several has a `node.id` below it. */
export const CORE_ID_STEP = 1_000_000;

export function nodeIdOfCore(hostId: number, core: number): number {
  return hostId + core * CORE_ID_STEP;
}

/** Core 0 has the host's settings unchanged, so a directory that one core wrote is the first core's of any number. */
export function settingsOfCore(host: Settings, core: number): Settings {
  if (core === 0) return host;
  const shift = <T extends Address>(address: T): T =>
    address.port === 0 ? address : { ...address, port: address.port + core };
  const { 'peer.listener': peer, 'advertised.peer.listener': advertisedPeer } = host;
  return {
    ...host,
    'node.id': nodeIdOfCore(host['node.id'], core),
    'data.dir': join(host['data.dir'], `core-${core}`),
    listeners: host.listeners.map(shift),
    'advertised.listeners': host['advertised.listeners'].map(shift),
    'peer.listener': peer && shift(peer),
    'advertised.peer.listener': advertisedPeer && shift(advertisedPeer),
  };
}
