import { type Assignment, majorityOf, NO_REPLICA } from '../../replication/assignment.js';
import { comparePositions } from '../../storage/epochs.js';
import type { Copy } from './snapshot.js';

/** A node that did not report may have promised epochs that no other has heard of. */
const EPOCH_MARGIN = 1000;

export interface HeldCopy extends Copy {
  readonly nodeId: number;
}

export interface Remembered {
  /** The latest that is known of where the partition should be. */
  readonly wanted: Pick<Assignment, 'nodeIds' | 'pinned'>;
  readonly backedUp: Assignment | undefined;
}

/**
 * The recorded voters cannot be trusted: after a move they may be nodes that have lost their copies, or worse, that
 * have kept stale ones. So the partition goes to the nodes that are furthest ahead, which hold all that was committed.
 */
export function restorePartition(
  { wanted, backedUp }: Remembered,
  copies: readonly HeldCopy[],
  reportedIds: ReadonlySet<number>,
): { assignment: Assignment; lacksMajority: boolean } {
  const { length: count } = wanted.nodeIds;
  const rank = (nodeId: number): number => (wanted.nodeIds.includes(nodeId) ? wanted.nodeIds.indexOf(nodeId) : count);
  // They stay holders, so that they delete nothing if they do come back.
  const absentIds = wanted.nodeIds.filter((nodeId) => !reportedIds.has(nodeId));
  const best = copies
    .toSorted((a, b) => comparePositions(b.end, a.end) || rank(a.nodeId) - rank(b.nodeId))
    .slice(0, Math.max(1, count - absentIds.length));
  const chosen = new Set([...absentIds, ...best.map(({ nodeId }) => nodeId)]);
  for (const nodeId of wanted.nodeIds) if (chosen.size < count) chosen.add(nodeId);
  const nodeIds = [...chosen].sort((a, b) => rank(a) - rank(b));

  const epoch = Math.max(backedUp?.epoch ?? 0, ...copies.map(({ promisedEpoch }) => promisedEpoch)) + EPOCH_MARGIN;
  const wasWritten = copies.some(({ end }) => end.offset > 0) || (backedUp?.voters.length ?? 0) > 0;
  const lacksMajority = best.length < majorityOf(nodeIds.length) && (wasWritten || absentIds.length > 0);
  const replicaIdOn = (nodeId: number): number =>
    (reportedIds.has(nodeId) ? best : backedUp?.voters)?.find((each) => each.nodeId === nodeId)?.replicaId ??
    NO_REPLICA;
  // Without voters, the election waits for every node and takes the longest log. That would never end with one absent,
  // and where most copies are gone it would accept a loss that only an operator may accept.
  const namesVoters = absentIds.length > 0 || lacksMajority;
  const voters = namesVoters ? nodeIds.map((nodeId) => ({ nodeId, replicaId: replicaIdOn(nodeId) })) : [];
  const pinned = wanted.pinned === true && { pinned: true };
  return { assignment: { epoch, leader: null, nodeIds, voters, nextVoters: null, ...pinned }, lacksMajority };
}
