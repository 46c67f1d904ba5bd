import type { Liveness } from '../control/liveness.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { Partition } from './partition.js';
import type { Steward } from './steward.js';

const POLL_MS = 10;
const CATCH_UP_MS_MAX = 5000;
const HANDOVER_MS_MAX = 5000;
const LAST_COMMITS_MS_MAX = 500;
/** For clients to be told where the partitions went. */
const LINGER_MS = 50;

export interface DepartureParts {
  readonly nodeId: number;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly liveness: Liveness;
  readonly steward: Steward;
  readonly clock: Clock;
  /** Tells the other nodes not to choose this one. */
  readonly announce: () => void;
}

/** What a node does before a clean stop, so that clients hardly notice. Every step has a deadline. */
export async function depart({
  nodeId,
  partitions,
  liveness,
  steward,
  clock,
  announce,
}: DepartureParts): Promise<void> {
  const whileAny = async (
    test: (partition: Partition) => boolean,
    limitMs: number,
    act = (): void => {},
  ): Promise<void> => {
    const deadlineMs = clock.monotonicMs() + limitMs;
    while ([...partitions.values()].some(test) && clock.monotonicMs() < deadlineMs) {
      act();
      await sleep(clock, POLL_MS);
    }
  };

  if (liveness.liveNodes().length > 1) {
    // In a rolling restart, the node that went before may still be catching up, and is about to be needed.
    const hasLaggard = ({ info }: Partition): boolean => {
      const inSync = liveness.inSyncNodeIds(info);
      return info.assignment.voters.some(
        (voter) => voter.nodeId !== nodeId && liveness.isFit(voter.nodeId) && !inSync.includes(voter.nodeId),
      );
    };
    await whileAny(hasLaggard, CATCH_UP_MS_MAX);
    announce();
    const leaving = new Set([...partitions.values()].filter((partition) => steward.canGiveWay(partition)));
    const isUnsettled = (partition: Partition): boolean =>
      leaving.has(partition) &&
      liveness.reachesStore(nodeId) &&
      (partition.info.assignment.leader === null || steward.canGiveWay(partition));
    await whileAny(isUnsettled, HANDOVER_MS_MAX, () => steward.review());
    await sleep(clock, LINGER_MS);
  }
  for (const partition of partitions.values()) partition.isHandingOver = true;
  await whileAny(({ isWritable, log }) => isWritable && log.commitOffset < log.state.endOffset, LAST_COMMITS_MS_MAX);
}
