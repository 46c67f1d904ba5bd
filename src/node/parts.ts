import type { Settings } from '../config/settings.js';
import type { MetadataStore } from '../control/store/store.js';
import type { ObjectStore } from '../objects/store.js';
import { Chore } from '../platform/chore.js';
import type { Clock } from '../platform/clock.js';
import type { Disk } from '../platform/disk.js';
import type { Network } from '../platform/network.js';
import type { Random } from '../platform/random.js';
import type { Scratch } from '../platform/scratch.js';
import type { Teardown } from '../platform/teardown.js';
import type { StorageLimits } from '../storage/limits.js';
import type { Logger } from '../telemetry/logger.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { TokenVerifier } from '../tenancy/tokens.js';

/** Everything that a node takes from the world outside. */
export interface NodeParts {
  readonly settings: Settings;
  readonly storageLimits: StorageLimits;
  readonly clock: Clock;
  readonly random: Random;
  readonly disk: Disk;
  readonly network: Network;
  /** These three are needed only where the settings ask for TLS or tokens. */
  readonly tlsNetworks?: Readonly<Record<'ssl' | 'sasl_ssl', Network>> | undefined;
  readonly peerNetwork?: Network | undefined;
  readonly tokens?: TokenVerifier | undefined;
  /** An embedded store keeps its files on the given disk. The node closes the store. */
  readonly openStore: (disk: Disk, fail: (error: unknown) => void) => Promise<MetadataStore>;
  /** Absent on a cluster node that has been given none. The node closes it. */
  readonly objectStore?: ObjectStore | undefined;
  /** Where large requests wait. Without it, no value goes by reference. */
  readonly scratch?: Scratch | undefined;
  /** On a host's further cores, the node id of its first. */
  readonly hostId?: number;
  /** On a host with several cores. Until then no topic is created, as it would be placed on only some of them. */
  readonly allCoresJoined?: Promise<void> | undefined;
  /** The node has found its cluster's metadata being restored, which waits to hear from every core. */
  readonly onRestore?: (() => void) | undefined;
  readonly metrics: Metrics;
  readonly logger: Logger;
  /** Gains a step for everything that is started, so it also undoes a start that fails half way. */
  readonly teardown: Teardown;
  /** The node cannot go on. The caller runs the teardown. */
  readonly fail: (error: unknown) => void;
}

/** The pace of the node's housekeeping. */
export const REVIEW_MS = 250;

export function storeKindOf(settings: Settings): 'embedded' | 'etcd' {
  return settings['etcd.endpoints'].length === 0 ? 'embedded' : 'etcd';
}

export function every({ clock, teardown, fail }: NodeParts, periodMs: number, work: () => void | Promise<void>): Chore {
  const chore = new Chore(clock, periodMs, work, fail);
  teardown.add(() => chore.stop());
  return chore;
}
