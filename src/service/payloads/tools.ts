import type { Settings } from '../../config/settings.js';
import type { Clock } from '../../platform/clock.js';
import type { Random } from '../../platform/random.js';
import type { Logger } from '../../telemetry/logger.js';
import type { CounterFamily } from '../../telemetry/metrics.js';
import type { TenantMeter } from '../../tenancy/quotas/meter.js';
import type { Budget } from './budget.js';
import type { Links } from './links.js';
import type { Pace } from './pace.js';
import type { Registry } from './registry.js';
import type { Vault } from './vault.js';

/** What every transfer on a node shares. */
export interface PayloadTools {
  readonly vault: Vault;
  readonly registry: Registry;
  readonly links: Links;
  readonly pace: Pace;
  readonly memory: Budget;
  /** The keys of the objects that this node has claimed and may still append a reference to. */
  readonly inFlight: Set<string>;
  readonly meterOf: (tenant: string) => TenantMeter;
  /** By tenant. */
  readonly keptInline: CounterFamily;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly isStopped: () => boolean;
}
