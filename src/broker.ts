// Gives a node the real clock, disk, network and metadata store, and its HTTP endpoints.
import type { Listener } from './config/address.js';
import type { Settings } from './config/settings.js';
import { refuseForeignDirectory } from './control/foreign-directory.js';
import { EmbeddedStore } from './control/store/embedded.js';
import type { MetadataStore } from './control/store/store.js';
import { loadAdminToken } from './http/admin-token.js';
import { startHttpServer } from './http/server.js';
import { openNode } from './node.js';
import { type NodeParts, storeKindOf } from './node/parts.js';
import { systemClock } from './platform/clock.js';
import { descriptorLimit } from './platform/descriptors.js';
import { lockDirectory } from './platform/directory-lock.js';
import type { Disk } from './platform/disk.js';
import type { Address } from './platform/network.js';
import { NodeDisk } from './platform/node-disk.js';
import { systemRandom } from './platform/random.js';
import { tcpNetwork } from './platform/tcp-network.js';
import { Teardown } from './platform/teardown.js';
import type { Services } from './service/services.js';
import { storageLimits } from './storage/limits.js';
import type { Logger } from './telemetry/logger.js';
import { Metrics } from './telemetry/metrics.js';

/** For segments, peers and HTTP. */
const OWN_DESCRIPTORS = 2048;

export interface Broker {
  readonly nodeId: number;
  readonly clusterId: string;
  /** As advertised, with the ports that were really bound. */
  readonly listeners: readonly Listener[];
  readonly http: Address;
  readonly adminToken: string;
  /** Resolves once topics can be created and groups joined. */
  readonly ready: Promise<void>;
  /** Resolves if the node had to stop itself. */
  readonly failed: Promise<Error>;
  stop(): Promise<void>;
}

/** Resolves once the ports are bound and the node has joined its cluster. */
export async function openBroker(settings: Settings, logger: Logger): Promise<Broker> {
  const teardown = new Teardown();
  let fail!: (error: unknown) => void;
  const failed = new Promise<Error>((resolve) => {
    fail = (error) => resolve(error instanceof Error ? error : new Error(String(error)));
  });
  const stop = (): Promise<void> => teardown.run();
  // The failure is what gets reported, whatever it then does to the stop.
  const stopQuietly = (): Promise<void> => stop().catch(() => {});

  try {
    const dataDir = settings['data.dir'];
    await refuseForeignDirectory(dataDir);
    const lock = await lockDirectory(dataDir);
    teardown.add(() => lock.release());
    const adminToken = await loadAdminToken(dataDir, settings['admin.token']);
    const metrics = new Metrics();
    let hasBeenReady = false;
    let services: Services | undefined = undefined;
    const http = await startHttpServer({
      address: settings['http.listener'],
      isReady: () => hasBeenReady && !teardown.hasBegun,
      metricsToken: settings['metrics.token'],
      adminToken,
      services: () => (teardown.hasBegun ? undefined : services),
      metrics,
      logger,
    });
    teardown.add(() => http.close());

    const opening = openNode({
      clock: systemClock,
      random: systemRandom,
      network: tcpNetwork,
      disk: new NodeDisk(dataDir),
      openStore: (disk, failStore) => openStore(settings, disk, logger, failStore),
      ...shareDescriptors(settings),
      metrics,
      logger,
      teardown,
      fail,
    });
    const node = await Promise.race([opening, failed]);
    if (node instanceof Error) throw node;
    services = node.services;
    void failed.then(stopQuietly);
    return {
      nodeId: settings['node.id'],
      clusterId: node.clusterId,
      listeners: settings.listeners.map(({ scheme }, index) => ({ scheme, ...node.listeners[index]! })),
      http: http.address,
      adminToken,
      ready: node.ready.then(() => {
        hasBeenReady = true;
      }),
      failed,
      stop,
    };
  } catch (error) {
    await stopQuietly();
    throw error;
  }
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

async function openStore(
  settings: Settings,
  disk: Disk,
  logger: Logger,
  fail: (error: Error) => void,
): Promise<MetadataStore> {
  if (storeKindOf(settings) === 'embedded') return EmbeddedStore.open(disk, fail);
  // The etcd client takes longer to load than a single node takes to start.
  const { EtcdStore } = await import('./control/store/etcd.js');
  return new EtcdStore({ endpoints: settings['etcd.endpoints'], prefix: settings['etcd.prefix'], logger });
}
