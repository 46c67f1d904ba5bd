import type { Settings } from '../config/settings.js';
import type { Membership } from '../control/membership.js';
import type { ClusterView } from '../control/view.js';
import type { Clock } from '../platform/clock.js';
import type { Logger } from '../telemetry/logger.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { OFFSETS_TOPIC } from './group-router.js';
import type { TopicService } from './topics.js';

const LOOK_AGAIN_MS = 25;
/** A node that returns to a cluster waits this long for its peers, and is then ready without them. */
const PATIENCE_MS = 2000;

export interface ReadinessParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly topics: TopicService;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly logger: Logger;
  /** A rolling deployment of a wrong secret must stop at its first node. */
  readonly isAtOdds: () => boolean;
  readonly isStopped: () => boolean;
}

/** Resolves once groups have coordinators, which in a new cluster takes all three zones. Never, if the node stops first. */
export async function untilReady({
  view,
  membership,
  topics,
  settings,
  clock,
  logger,
  isAtOdds,
  isStopped,
}: ReadinessParts): Promise<void> {
  const patienceEndsMs = clock.monotonicMs() + PATIENCE_MS;
  const isImpatient = (): boolean => clock.monotonicMs() > patienceEndsMs;
  const hearsEveryone = (): boolean => membership.liveNodes().length === view.nodes.size;
  const isReady = (): boolean => {
    const partitions = view.topic(SYSTEM_TENANT, OFFSETS_TOPIC)?.partitions;
    if (partitions === undefined || partitions.some(({ revision }) => revision === 0)) return false;
    const isWhole = hearsEveryone() && partitions.every((partition) => membership.leaderOf(partition));
    return isWhole || (isImpatient() && !isAtOdds());
  };
  let reported: string | undefined;
  while (!isStopped()) {
    try {
      // A node that has registered but is not connected yet would be given no coordinator to lead.
      if (hearsEveryone() || isImpatient())
        await topics.ensureInternal(OFFSETS_TOPIC, settings['offsets.topic.num.partitions']);
    } catch (error) {
      const reason = (error as Error).message;
      if (isImpatient() && reason !== reported)
        logger.info({ reason: (reported = reason) }, 'waiting for the rest of the cluster');
    }
    if (!isStopped() && (await view.until(isReady, LOOK_AGAIN_MS))) return;
  }
  return new Promise(() => {});
}
