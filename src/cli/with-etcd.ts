import { readConfigFile } from '../config/file.js';
import { defaultSettings, givenSettings, SettingError, type Settings } from '../config/settings.js';
import { StoreFiller } from '../control/restore/filler.js';
import { openEtcd } from '../cores/real-parts.js';
import { openSecurity } from '../cores/real-security.js';
import { systemClock } from '../platform/clock.js';
import { Teardown } from '../platform/teardown.js';
import { silentLogger as logger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { splitAssignment } from './arguments.js';

export interface EtcdOptions {
  readonly config?: string;
  readonly dataDir?: string;
  readonly etcd?: string;
  readonly set?: string[];
}

/** Reaches etcd as a node with the same flags, variables and file would. */
export async function withEtcd<Result>(
  { config, dataDir, etcd, set = [] }: EtcdOptions,
  act: (filler: StoreFiller, settings: Settings, teardown: Teardown) => Promise<Result>,
): Promise<Result> {
  const flags = Object.fromEntries(set.map((text) => splitAssignment(text, 'etcd.prefix=/quorate/')));
  const given = givenSettings({
    flags: {
      ...flags,
      ...(dataDir !== undefined && { 'data.dir': dataDir }),
      ...(etcd !== undefined && { 'etcd.endpoints': etcd }),
    },
    environment: process.env,
    file: config === undefined ? undefined : await readConfigFile(config),
  });
  // The listeners' keys need not be on this machine.
  const isNeeded = ([name]: [string, unknown]): boolean =>
    /^(etcd\.|object\.store\.|data\.dir$|ssl\.key\.password$)/.test(name);
  const settings = defaultSettings(Object.fromEntries(Object.entries(given).filter(isNeeded)));
  if (settings['etcd.endpoints'].length === 0) throw new SettingError('give --etcd, or a --config with etcd.endpoints');
  const teardown = new Teardown();
  try {
    const security = await openSecurity({ settings, logger, metrics: new Metrics(), teardown, fail: () => {} });
    const store = await openEtcd(settings, logger, security);
    teardown.add(() => store.close());
    return await act(new StoreFiller(store, systemClock), settings, teardown);
  } finally {
    await teardown.run();
  }
}
