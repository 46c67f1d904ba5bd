import { defaultSettings } from '../../config/settings.js';
import { systemClock } from '../../platform/clock.js';
import { Authenticator } from '../../service/authentication.js';
import { TenantDirectory } from '../../control/tenant-directory.js';
import { systemRandom } from '../../platform/random.js';
import { silentLogger } from '../../telemetry/logger.js';
import { Metrics } from '../../telemetry/metrics.js';
import type { HttpServerOptions } from '../server.js';

/** For a server on loopback that has no users and no services. Its tokens are `admin` and `reader`. */
export function serverOptions(): HttpServerOptions {
  const metrics = new Metrics();
  const settings = defaultSettings({ 'connection.failed.authentication.delay.ms': 0 });
  const tenants = new TenantDirectory();
  const authenticator = new Authenticator({
    settings,
    tenants,
    random: systemRandom,
    loginKey: '',
    holdsLease: () => true,
  });
  return {
    address: { host: '127.0.0.1', port: 0 },
    settings,
    clock: systemClock,
    metrics,
    counters: metrics,
    logger: silentLogger,
    isReady: () => true,
    adminToken: 'admin',
    metricsToken: 'reader',
    authenticator: () => authenticator,
    services: () => undefined,
  };
}
