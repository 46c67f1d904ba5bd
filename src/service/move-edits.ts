// What each of the operator's requests does to one partition.
import { ErrorCode } from '../../wire/errors.js';
import type { Membership } from '../control/membership.js';
import type { Edit } from '../control/partition-edits.js';
import { checkReplicas, type PlacementNode } from '../control/placement.js';
import { Refusal } from '../control/refusal.js';
import type { PartitionInfo } from '../control/view.js';
import { forgetVoters, isMoving, retarget } from '../control/voter-changes.js';
import type { Clock } from '../platform/clock.js';
import { type Assignment, holdersOf, isQuorum } from '../replication/assignment.js';

const ASK_AGAIN_MS = 1000;
/** Longer than an ordinary election takes, which must be given its chance before anything is put at risk. */
export const UNCLEAN_GRACE_MS = 2000;

const NOT_MOVING = new Refusal(ErrorCode.NoReassignmentInProgress, 'The partition is not being reassigned.');
export const NOT_NEEDED = new Refusal(ErrorCode.ElectionNotNeeded, 'The partition needs no such election.');

export interface ElectionParts {
  readonly membership: Membership;
  readonly clock: Clock;
  /** Asks the partition's leader to hand over to the preferred node. The request may be lost. */
  readonly requestHandover: (partition: PartitionInfo) => void;
}

export function reassignment(
  partition: PartitionInfo,
  nodeIds: readonly number[],
  nodes: readonly PlacementNode[],
  allowResizing: boolean,
): Edit {
  return () => {
    const { assignment, index } = partition;
    if (isPinnedTo(assignment, nodeIds)) return 'done';
    const refusal = checkReplicas(nodes, index, nodeIds, holdersOf(assignment));
    if (refusal !== undefined) return refusal;
    // With no voters to keep the old copies, they would be deleted before anything was copied from them.
    const isElectingUncleanly = assignment.voters.length === 0 && assignment.epoch > 0;
    const droppedId = assignment.nodeIds.find((held) => !nodeIds.includes(held) && isLiveIn(nodes, held));
    if (isElectingUncleanly && droppedId !== undefined) {
      const message = `An unclean election is open. Broker ${droppedId} must keep its replica until it has ended.`;
      return new Refusal(ErrorCode.InvalidReplicaAssignment, message);
    }
    if (allowResizing || nodeIds.length === assignment.nodeIds.length) return pinTo(assignment, nodeIds);
    return new Refusal(
      ErrorCode.InvalidReplicationFactor,
      `The request forbids changing the replication factor, here from ${assignment.nodeIds.length} to ${nodeIds.length}.`,
    );
  };
}

/** It pins too, or the balancer would start a move of its own again at once. */
export function cancellation(partition: PartitionInfo): Edit {
  let nodeIds: number[] | undefined;
  return () => {
    const { assignment } = partition;
    if (nodeIds !== undefined && isPinnedTo(assignment, nodeIds)) return 'done';
    if (!isMoving(assignment)) return NOT_MOVING;
    // The old order is not recorded, so the leader stays where it is.
    const leads = (nodeId: number): number => Number(nodeId === assignment.leader?.nodeId);
    nodeIds = assignment.voters.map(({ nodeId }) => nodeId).sort((a, b) => leads(b) - leads(a));
    return pinTo(assignment, nodeIds);
  };
}

export function preferredElection(
  partition: PartitionInfo,
  { membership, clock, requestHandover }: ElectionParts,
): Edit {
  let askedMs: number | undefined;
  let hasWaited = false;
  return () => {
    const preferredId = partition.assignment.nodeIds[0]!;
    const leader = membership.leaderOf(partition);
    if (leader?.nodeId === preferredId) return hasWaited ? 'done' : NOT_NEEDED;
    if (!membership.inSyncNodeIds(partition).includes(preferredId) || !hasMajorityInSync(partition, membership)) {
      return new Refusal(
        ErrorCode.PreferredLeaderNotAvailable,
        `Broker ${preferredId} is not in sync, or a majority of the replicas is not.`,
      );
    }
    hasWaited = true;
    if (leader !== undefined && clock.monotonicMs() - (askedMs ?? -Infinity) >= ASK_AGAIN_MS) {
      askedMs = clock.monotonicMs();
      requestHandover(partition);
    }
    return 'wait';
  };
}

/** A leader whose followers have all lost their disks is alive but serves nothing, so it counts as none. */
export function uncleanElection(partition: PartitionInfo, { membership, clock }: ElectionParts): Edit {
  const graceEndsMs = clock.monotonicMs() + UNCLEAN_GRACE_MS;
  let forcedEpoch = Infinity;
  return () => {
    const { assignment } = partition;
    const isForced = assignment.epoch >= forcedEpoch;
    const isLed = membership.leaderOf(partition) !== undefined;
    if (isForced) return isLed ? 'done' : 'wait';
    if (isLed && hasMajorityInSync(partition, membership)) return NOT_NEEDED;
    const obstacle = findObstacle(assignment, membership);
    if (obstacle !== undefined) return new Refusal(ErrorCode.EligibleLeadersNotAvailable, obstacle);
    if (clock.monotonicMs() < graceEndsMs) return 'wait';
    const forced = forgetVoters(assignment);
    forcedEpoch = forced.epoch;
    return forced;
  };
}

/** An unclean election hears exactly the wanted nodes, and any other holder then deletes its copy. */
function findObstacle(assignment: Assignment, membership: Membership): string | undefined {
  const liveIds = membership.liveNodes().map(({ nodeId }) => nodeId);
  for (const nodeId of holdersOf(assignment)) {
    const isWanted = assignment.nodeIds.includes(nodeId);
    if (isWanted === liveIds.includes(nodeId)) continue;
    return isWanted
      ? `Broker ${nodeId} is down and may have the longest log. Start it, or reassign the partition without it.`
      : `Broker ${nodeId} is being moved away from, but may have the longest log. Reassign the partition to include it.`;
  }
  return undefined;
}

function isLiveIn(nodes: readonly PlacementNode[], nodeId: number): boolean {
  return nodes.some((node) => node.nodeId === nodeId && node.live);
}

function hasMajorityInSync(partition: PartitionInfo, membership: Membership): boolean {
  const inSync = membership.inSyncNodeIds(partition);
  return isQuorum({ ...partition.assignment, nextVoters: null }, ({ nodeId }) => inSync.includes(nodeId));
}

function isPinnedTo({ pinned, nodeIds }: Assignment, wanted: readonly number[]): boolean {
  return pinned === true && nodeIds.length === wanted.length && nodeIds.every((nodeId, at) => nodeId === wanted[at]);
}

function pinTo(assignment: Assignment, nodeIds: readonly number[]): Assignment {
  return { ...retarget(assignment, nodeIds), pinned: true };
}
