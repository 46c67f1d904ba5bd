import { majorityOf } from '../replication/assignment.js';
import type { Logger } from '../telemetry/logger.js';
import type { Liveness } from './liveness.js';
import type { ClusterView, PartitionInfo } from './view.js';

/** The store is probed once a second. */
const STORE_SILENCE_MS = 1500;

export interface IsolationParts {
  readonly view: ClusterView;
  readonly liveness: Pick<Liveness, 'processOf'>;
  readonly storeSilentMs: () => number;
  readonly logger: Logger;
}

/**
 * Tells a node that is cut off from one whose peers are dead. Both hear no majority of the zones, but only the second
 * still reaches a store in which nobody else is being elected. What a node that is cut off says about leaders would keep
 * clients from the rest of the cluster, so it says nothing.
 */
export class Isolation {
  isCutOff = false;
  isInMinority = true;
  private othersCarryOn = false;

  constructor(private readonly parts: IsolationParts) {}

  /** Call when peers come or go, with the partitions whose records change, and a few times a second. */
  reassess(changed: Iterable<PartitionInfo> = []): void {
    const { view, liveness, storeSilentMs, logger } = this.parts;
    const nodes = [...view.nodes.values()].map(({ value }) => value);
    const heard = nodes.filter(({ nodeId }) => liveness.processOf(nodeId) !== undefined);
    const isInMinority =
      new Set(heard.map(({ zone }) => zone)).size < majorityOf(new Set(nodes.map(({ zone }) => zone)).size);
    const isUnheard = ({ assignment: { leader } }: PartitionInfo): boolean =>
      leader !== null && liveness.processOf(leader.nodeId) === undefined;
    this.othersCarryOn = isInMinority && (this.othersCarryOn || [...changed].some(isUnheard));
    const isCutOff = this.othersCarryOn || (isInMinority && storeSilentMs() > STORE_SILENCE_MS);
    if (isCutOff && !this.isCutOff) logger.warn('cut off from the cluster; clients are sent elsewhere');
    if (!isCutOff && this.isCutOff) logger.info('no longer cut off from the cluster');
    this.isCutOff = isCutOff;
    this.isInMinority = isInMinority;
  }
}
