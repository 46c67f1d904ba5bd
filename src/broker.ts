// Runs a host: its data directory, its HTTP endpoints, the node of its first core, and any further cores.
import type { Listener } from './config/address.js';
import type { Settings } from './config/settings.js';
import { refuseForeignDirectory } from './control/foreign-directory.js';
import { EmbeddedStore } from './control/store/embedded.js';
import type { FurtherCores } from './cores/further-cores.js';
import { keepOutline } from './cores/keep-outline.js';
import { openEtcd, realParts } from './cores/real-parts.js';
import { openSecurity } from './cores/real-security.js';
import { removeRetiredDirectories } from './cores/retired-directories.js';
import { loadAdminToken } from './http/admin-token.js';
import { startHttpServer } from './http/server.js';
import { openNode, type RunningNode } from './node.js';
import { storeKindOf } from './node/parts.js';
import { systemClock } from './platform/clock.js';
import { openObjectStore } from './objects/open-store.js';
import { lockDirectory } from './platform/directory-lock.js';
import type { Address } from './platform/network.js';
import { Teardown } from './platform/teardown.js';
import { watchEventLoop } from './telemetry/event-loop.js';
import type { Logger } from './telemetry/logger.js';
import { Metrics } from './telemetry/metrics.js';

export interface Broker {
  readonly nodeId: number;
  readonly clusterId: string;
  /** The first core's, as advertised, with the ports that were really bound. */
  readonly listeners: readonly Listener[];
  readonly http: Address;
  readonly adminToken: string;
  /** Resolves once topics can be created and groups joined. */
  readonly ready: Promise<void>;
  /** Resolves if any core had to stop itself. */
  readonly failed: Promise<Error>;
  stop(): Promise<void>;
}

/** Resolves once every core has bound its ports and joined the cluster. */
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
    const metrics = new Metrics();
    const loopWatch = watchEventLoop(metrics, systemClock);
    teardown.add(() => loopWatch.cancel());
    const security = await openSecurity({ settings, logger, metrics, teardown, fail });
    const dataDir = settings['data.dir'];
    await refuseForeignDirectory(dataDir);
    const lock = await lockDirectory(dataDir);
    teardown.add(() => lock.release());
    const adminToken = await loadAdminToken(dataDir, settings['admin.token']);
    // A single node seals mirrors' logins under its token. In a cluster, one that was generated differs between nodes.
    const ownSettings = storeKindOf(settings) === 'etcd' ? settings : { ...settings, 'admin.token': adminToken };
    const further = settings.cores > 1 ? await startFurtherCores(ownSettings, teardown, fail) : undefined;
    let hasBeenReady = false;
    let serving: RunningNode | undefined = undefined;
    const http = await startHttpServer({
      address: settings['http.listener'],
      certificates: security.forHttp,
      isReady: () => hasBeenReady && !teardown.hasBegun,
      metricsToken: settings['metrics.token'],
      adminToken,
      metrics: further ? { expose: () => further.exposeMetrics(metrics) } : metrics,
      services: () => (teardown.hasBegun ? undefined : serving?.services),
      authenticator: () => serving?.authenticator,
      settings,
      clock: systemClock,
      counters: metrics,
      logger,
    });
    teardown.add(() => http.close());

    const opening = openNode({
      ...realParts(further?.settings ?? ownSettings),
      ...security.forNode,
      async openStore(disk, failStore) {
        if (storeKindOf(settings) === 'etcd') return openEtcd(settings, logger, security);
        const store = await EmbeddedStore.open(disk, failStore);
        return further?.share(store) ?? store;
      },
      objectStore: await openObjectStore(settings),
      allCoresJoined: further?.joined,
      onRestore: () => further?.open(),
      metrics,
      logger,
      teardown,
      fail,
    });
    const node = await Promise.race([opening, failed]);
    if (node instanceof Error) throw node;
    await removeRetiredDirectories(settings, node.clusterId, logger);
    if (storeKindOf(settings) === 'etcd') keepOutline(node.view, dataDir, teardown, logger);
    // All cores stop at the same time.
    teardown.add(() => void further?.stop());
    further?.open();
    const failure = await Promise.race([failed, further?.joined]);
    if (failure) throw failure;
    node.services.connectionSurvey.sources.push(http.connections);
    serving = node;
    void failed.then(stopQuietly);
    return {
      nodeId: settings['node.id'],
      clusterId: node.clusterId,
      listeners: settings.listeners.map(({ scheme }, index) => ({ scheme, ...node.listeners[index]! })),
      http: http.address,
      adminToken,
      ready: Promise.all([node.ready, further?.ready]).then(() => {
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

async function startFurtherCores(
  settings: Settings,
  teardown: Teardown,
  fail: (error: unknown) => void,
): Promise<FurtherCores> {
  const { FurtherCores } = await import('./cores/further-cores.js');
  const further = new FurtherCores(settings, fail);
  teardown.add(async () => {
    const failure = await further.stop();
    if (failure) throw failure;
  });
  return further;
}
