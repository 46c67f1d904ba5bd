// The process of a further core: one node, started and stopped by the first core.
import { formatAddress } from '../config/address.js';
import { settingsOfCore } from '../config/cores.js';
import type { Settings } from '../config/settings.js';
import { openNode } from '../node.js';
import { storeKindOf } from '../node/parts.js';
import { systemClock } from '../platform/clock.js';
import { openObjectStore } from '../objects/open-store.js';
import { lockDirectory } from '../platform/directory-lock.js';
import { Latch } from '../platform/latch.js';
import { Teardown } from '../platform/teardown.js';
import { watchEventLoop } from '../telemetry/event-loop.js';
import { createLogger, silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import type { FromCore, ToCore } from './messages.js';
import { openEtcd, realParts } from './real-parts.js';
import { openSecurity } from './real-security.js';
import { RemoteStore } from './remote-store.js';

const teardown = new Teardown();
const metrics = new Metrics();
const allJoined = new Latch();
const firstCoreStore = new RemoteStore((request) => void send({ kind: 'store', request }));
let logger = silentLogger;

/** Resolves once the message has left. If it cannot, the first core is gone, and this one is about to be. */
function send(message: FromCore): Promise<unknown> {
  return new Promise((resolve) => process.send?.(message, undefined, undefined, resolve));
}

function report(error: unknown): Promise<unknown> {
  logger.debug({ err: error }, 'the core failed');
  return send({ kind: 'failed', message: error instanceof Error ? error.message : String(error) });
}

function fail(error: unknown): void {
  void report(error);
  // The failure is what gets reported, whatever it then does to the stop.
  teardown.run().catch(() => {});
}

async function open(hostSettings: Settings, core: number): Promise<void> {
  const settings = settingsOfCore(hostSettings, core);
  logger = createLogger(settings['log.level']).child({ core });
  const lock = await lockDirectory(settings['data.dir']);
  teardown.add(() => lock.release());
  const loopWatch = watchEventLoop(metrics, systemClock);
  teardown.add(() => loopWatch.cancel());
  const security = await openSecurity({ settings, logger, metrics, teardown, fail });
  const node = await openNode({
    ...realParts(settings),
    ...security.forNode,
    openStore: async () => (storeKindOf(settings) === 'etcd' ? openEtcd(settings, logger, security) : firstCoreStore),
    objectStore: await openObjectStore(hostSettings),
    hostId: hostSettings['node.id'],
    allCoresJoined: allJoined.opened,
    metrics,
    logger,
    teardown,
    fail,
  });
  logger.info({ nodeId: settings['node.id'], kafka: node.listeners.map(formatAddress) }, 'a further core is listening');
  await send({ kind: 'joined' });
  await node.ready;
  await send({ kind: 'ready' });
}

async function stop(): Promise<void> {
  await teardown.run().catch(report);
  process.exit(0);
}

function receive(message: ToCore): void {
  if (message.kind === 'store') firstCoreStore.receive(message.news);
  else if (message.kind === 'scrape')
    void metrics.snapshot({ core: String(message.core) }).then((families) => send({ kind: 'metrics', families }));
  else if (message.kind === 'allJoined') allJoined.open();
  else if (message.kind === 'stop') void stop();
  else {
    open(message.hostSettings, message.core).catch((error: unknown) => {
      // A stop that overtakes the start makes it fail.
      if (!teardown.hasBegun) fail(error);
    });
  }
}

/** Unlike `exit`, this does not wait for a disk that hangs. */
function die(): void {
  process.kill(process.pid, 'SIGKILL');
}

if (process.send === undefined) {
  process.stderr.write('quorate: this file is run by "quorate start --cores N", not by hand\n');
  process.exit(2);
}
// The channel closes however the first core ends, so killing it kills the host.
process.on('disconnect', die);
if (!process.connected) die();
// A terminal or a service manager signals every process of the group. The first core leads the stop.
for (const signal of ['SIGTERM', 'SIGINT']) process.on(signal, () => {});
process.on('uncaughtExceptionMonitor', (error) => void report(error));
process.on('message', (message) => receive(message as ToCore));
