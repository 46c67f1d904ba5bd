import { ErrorCode } from '../../wire/errors.js';
import type { Settings } from '../config/settings.js';
import type { Partition } from '../partition/partition.js';
import type { Locator, LocatorParts } from './locator.js';
import type { Read } from './read-set.js';

/** The node that a consumer should read a partition from instead. */
export interface Redirect {
  readonly toNodeId: number;
}

export interface ZoneRouteParts extends LocatorParts {
  readonly locator: Locator;
  readonly settings: Pick<Settings, 'broker.rack' | 'follower.fetch.clients'>;
}

/** Lets a consumer that names its zone read from the replica there (KIP-392), which saves traffic between zones. */
export class ZoneRoutes {
  constructor(private readonly parts: ZoneRouteParts) {}

  /** The zone to serve a consumer for, or an empty one. */
  zoneOf(namedZone: string, isCurrentClient: boolean): string {
    const clients = this.parts.settings['follower.fetch.clients'];
    return clients === 'all' || (clients === 'current' && isCurrentClient) ? namedZone : '';
  }

  /** Revises what was found for a consumer without a zone. */
  route(
    tenant: string,
    read: Read,
    found: Partition | ErrorCode,
    clientZone: string,
  ): Partition | ErrorCode | Redirect {
    const isHere = clientZone === this.parts.settings['broker.rack'];
    if (typeof found !== 'number') return (isHere ? undefined : this.nearer(found, read.offset, clientZone)) ?? found;
    return (isHere && found === ErrorCode.NotLeaderOrFollower ? this.asFollower(tenant, read) : undefined) ?? found;
  }

  private nearer({ leader, log }: Partition, offset: number, clientZone: string): Redirect | undefined {
    if (offset < log.state.firstOffset) return undefined;
    const near = leader!.followers.find(
      (follower) =>
        this.parts.view.nodes.get(follower.nodeId)?.value.zone === clientZone &&
        follower.caughtUp &&
        follower.matchedOffset >= offset &&
        leader!.isVoter(follower),
    );
    return near && { toNodeId: near.nodeId };
  }

  /**
   * A follower serves only what it knows to be committed, and never says that an offset is out of range. When in
   * doubt it names the leader, because an error would not make librdkafka leave the follower.
   */
  private asFollower(tenant: string, read: Read): Partition | Redirect | undefined {
    const { nodeId, locator, partitions, membership, mayServe } = this.parts;
    const info = locator.infoOf(tenant, read)!;
    const leaderId = info.assignment.leader?.nodeId;
    if (leaderId === undefined || leaderId === nodeId) return undefined;
    const partition = partitions.byLogId.get(info.logId);
    const mayRead =
      partition !== undefined &&
      partition.replica.isLed &&
      read.offset >= partition.log.state.firstOffset &&
      read.offset <= partition.log.state.endOffset &&
      mayServe() &&
      membership.inSyncNodeIds(info).includes(nodeId);
    if (!mayRead) return { toNodeId: leaderId };
    partition.replica.noteReader();
    return partition;
  }
}
