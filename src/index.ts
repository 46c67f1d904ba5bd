import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { openBroker, type Broker } from './broker.js';
import { formatAddress } from './config/address.js';
import type { AliasName, SettingName } from './config/schema.js';
import { SettingError } from './config/setting-error.js';
import { resolveSettings } from './config/settings.js';
import type { GivenValue } from './config/sources.js';
import { createLogger } from './telemetry/logger.js';

export { SettingError };

export interface BrokerOptions {
  /** Kept after `stop`. The default is a temporary directory, which `stop` removes. */
  readonly dataDir?: string;
  /** The Kafka port on 127.0.0.1. The default is a free one. */
  readonly port?: number;
  /** Any setting, such as `{ 'num.partitions': 6, 'log.retention.ms': '1h' }`. */
  readonly settings?: { readonly [Name in SettingName | AliasName]?: GivenValue };
}

export interface RunningBroker {
  /** As `host:port`. */
  readonly bootstrapServers: string[];
  /** Where /healthz, /readyz and /metrics are, without a trailing slash. */
  readonly httpUrl: string;
  readonly adminToken: string;
  readonly clusterId: string;
  readonly dataDir: string;
  /** Resolves if the broker has to stop itself, as after a disk error. `stop` must still be called. */
  readonly failed: Promise<Error>;
  /** May be called more than once. */
  stop(): Promise<void>;
}

/**
 * Runs a broker in this process, and resolves once topics can be created and groups joined. The defaults suit tests:
 * free ports, no wait before a group's first assignment, only errors logged. QUORATE_* variables are not read.
 */
export async function startBroker({
  dataDir,
  port,
  settings: given = {},
  ...unknown
}: BrokerOptions = {}): Promise<RunningBroker> {
  const [unknownName] = Object.keys(unknown);
  if (unknownName !== undefined)
    throw new SettingError(`startBroker has no option "${unknownName}"; allowed: dataDir, port, settings`);
  const chosenDir = dataDir ?? given['data.dir'];
  const resolved = resolveSettings({
    flags: {
      ...given,
      'data.dir': chosenDir,
      listeners: port === undefined ? (given.listeners ?? '127.0.0.1:0') : `127.0.0.1:${port}`,
      'http.listener': given['http.listener'] ?? '127.0.0.1:0',
      'group.initial.rebalance.delay.ms': given['group.initial.rebalance.delay.ms'] ?? 0,
      'log.level': given['log.level'] ?? 'error',
      'audit.always.enable': given['audit.always.enable'] ?? false,
    },
  });
  const temporaryDir = chosenDir === undefined ? await mkdtemp(join(tmpdir(), 'quorate-')) : undefined;
  const settings = { ...resolved, 'data.dir': temporaryDir ?? resolved['data.dir'] };

  let broker: Broker | undefined;
  let stopping: Promise<void> | undefined;
  async function stopAndClean(): Promise<void> {
    try {
      await broker?.stop();
    } finally {
      if (temporaryDir !== undefined) await rm(temporaryDir, { recursive: true, force: true });
    }
  }

  try {
    broker = await openBroker(settings, createLogger(settings['log.level']));
    const failure = await Promise.race([broker.failed, broker.ready]);
    if (failure) throw failure;
  } catch (error) {
    // What stopped the start matters more than whatever it then does to the stop.
    await stopAndClean().catch(() => {});
    throw error;
  }
  return {
    bootstrapServers: broker.listeners.map(formatAddress),
    httpUrl: `${settings['http.ssl.enable'] ? 'https' : 'http'}://${formatAddress(broker.http)}`,
    adminToken: broker.adminToken,
    clusterId: broker.clusterId,
    dataDir: settings['data.dir'],
    failed: broker.failed,
    stop: () => (stopping ??= stopAndClean()),
  };
}
