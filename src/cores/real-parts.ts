// What a node takes from the real world, whichever core it runs on.
import { join } from 'node:path';
import type { Settings } from '../config/settings.js';
import { RebasedStore } from '../control/store/rebased.js';
import type { MetadataStore } from '../control/store/store.js';
import type { NodeParts } from '../node/parts.js';
import { systemClock } from '../platform/clock.js';
import { descriptorLimit } from '../platform/descriptors.js';
import { NodeDisk } from '../platform/node-disk.js';
import { systemRandom } from '../platform/random.js';
import { DirectoryScratch } from '../platform/scratch.js';
import { tcpNetwork } from '../platform/tcp-network.js';
import { storageLimits } from '../storage/limits.js';
import type { Logger } from '../telemetry/logger.js';
import type { RealSecurity } from './real-security.js';

/** For segments, peers and HTTP. */
const OWN_DESCRIPTORS = 2048;

export function realParts(
  settings: Settings,
): Pick<NodeParts, 'clock' | 'random' | 'network' | 'disk' | 'scratch' | 'settings' | 'storageLimits'> {
  return {
    clock: systemClock,
    random: systemRandom,
    network: tcpNetwork,
    disk: new NodeDisk(settings['data.dir']),
    scratch: new DirectoryScratch(join(settings['data.dir'], 'spool')),
    ...shareDescriptors(settings),
  };
}

export async function openEtcd(settings: Settings, logger: Logger, { forEtcd }: RealSecurity): Promise<MetadataStore> {
  // The etcd client takes longer to load than a single node takes to start.
  const { EtcdStore } = await import('../control/store/etcd.js');
  return new RebasedStore(
    new EtcdStore({ endpoints: settings['etcd.endpoints'], prefix: settings['etcd.prefix'], tls: forEtcd, logger }),
  );
}

/** Clients must not be able to take the descriptors that storage and peers need. */
function shareDescriptors(settings: Settings): Pick<NodeParts, 'settings' | 'storageLimits'> {
  const limit = descriptorLimit();
  const ownCount = Math.min(OWN_DESCRIPTORS, Math.ceil(limit / 2));
  const limits = storageLimits(settings['memory.budget.bytes']);
  return {
    settings: { ...settings, 'max.connections': Math.min(settings['max.connections'], limit - ownCount) },
    storageLimits: { ...limits, openSegmentsMax: Math.min(limits.openSegmentsMax, ownCount >> 2) },
  };
}
