import { constants } from 'node:os';
import { setTimeout } from 'node:timers/promises';
import type { Broker } from '../broker.js';
import { formatAddress } from '../config/address.js';
import type { Logger } from '../telemetry/logger.js';

type ServedBroker = Pick<Broker, 'nodeId' | 'clusterId' | 'listeners' | 'http' | 'ready' | 'failed' | 'stop'>;

/** How long a signal waits for a start-up in progress, which may be waiting for etcd without end. */
const OPENING_GRACE_MS = 2000;

/** How long a failed broker gets to stop. Its disk may never answer again. */
const FAILURE_GRACE_MS = 10_000;

/** One Ctrl-C can arrive twice: from the terminal, and from a parent such as npm that passes it on. */
const SIGNAL_ECHO_MS = 200;

/** Resolves at the first SIGTERM or SIGINT. A second one ends the process at once. */
export function stopSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    let firstAtMs: number | undefined;
    for (const signal of ['SIGTERM', 'SIGINT'] as const) {
      process.on(signal, () => {
        firstAtMs ??= performance.now();
        // By convention, the status of a process that a signal ended.
        if (performance.now() - firstAtMs > SIGNAL_ECHO_MS) process.exit(128 + constants.signals[signal]);
        resolve(signal);
      });
    }
  });
}

/** Runs a broker until it is signalled, or throws what made it fail. The process must exit afterwards. */
export async function serve(
  opening: Promise<ServedBroker>,
  signalled: Promise<NodeJS.Signals>,
  logger: Logger,
): Promise<void> {
  const broker = await Promise.race([opening, signalled.then(() => setTimeout(OPENING_GRACE_MS))]);
  if (broker === undefined) {
    // Safe to abandon: no client has been served, and recovery survives being cut short.
    logger.info({ signal: await signalled }, 'stopped while starting');
    return;
  }
  const { nodeId, clusterId, listeners, http } = broker;
  logger.info({ nodeId, clusterId, kafka: listeners.map(formatAddress), http: formatAddress(http) }, 'listening');

  const ended = Promise.race([signalled, broker.failed]);
  let outcome = await Promise.race([ended, broker.ready]).catch((error: Error) => error);
  if (!outcome) {
    logger.info('ready');
    outcome = await ended;
  }

  if (outcome instanceof Error) {
    logger.fatal({ err: outcome }, 'the broker failed');
    const stopped = broker.stop().catch((error: unknown) => logger.error({ err: error }, 'cannot stop cleanly'));
    await Promise.race([stopped, setTimeout(FAILURE_GRACE_MS)]);
    throw outcome;
  }
  logger.info({ signal: outcome }, 'stopping');
  await broker.stop();
  logger.info('stopped');
}
