// What all the mirrors on a node share.
import type { Settings } from '../config/settings.js';
import type { Clock } from '../platform/clock.js';
import { Budget } from '../service/payloads/budget.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import { Faults } from './faults.js';
import { OTHER_REPLY_BYTES_MAX } from './source/connection.js';
import { Seal } from './source/seal.js';

const RECORD_MEMORY_BYTES = 128 * 1024 * 1024;

export interface CommonsParts {
  readonly settings: Settings;
  readonly identity: { readonly clusterId: string };
  readonly clock: Clock;
  readonly metrics: Metrics;
  readonly logger: Logger;
}

export interface Commons {
  readonly seal: Seal;
  readonly faults: Faults;
  /** For fetched records, until they are in the log. */
  readonly recordMemory: Budget;
  /** For any other reply, while it arrives. It is apart because those who hold records may wait for such a reply. */
  readonly replyMemory: Budget;
}

export function openCommons(parts: CommonsParts): Commons {
  const { settings, identity, clock, metrics } = parts;
  const recordMemory = new Budget(RECORD_MEMORY_BYTES, clock);
  const replyMemory = new Budget(OTHER_REPLY_BYTES_MAX, clock);
  const help = "The part of their budgets that the large replies of all mirrors' sources hold.";
  metrics.gauge('quorate_mirror_memory_bytes', help, [], (emit) =>
    emit(recordMemory.usedBytes + replyMemory.usedBytes),
  );
  return { seal: new Seal(settings, identity.clusterId), faults: new Faults(parts), recordMemory, replyMemory };
}
