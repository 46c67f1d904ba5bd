// The rules of an election, as pure functions. Any number of controllers may apply them at once: each outcome is
// written by compare-and-swap on the record that it was derived from.
import { type Assignment, isQuorum, NO_REPLICA } from '../replication/assignment.js';
import type { Process } from '../replication/handshake.js';
import { comparePositions, type Position } from '../storage/epochs.js';

/** A replica's answer to the fence of the open epoch. */
export interface Ballot extends Process {
  readonly replicaId: number;
  readonly position: Position;
  /** False for one that is leaving, out of space, damaged or out of the store's reach. It leads only if it must. */
  readonly isFit: boolean;
}

export function openEpoch(assignment: Assignment): Assignment {
  return { ...assignment, epoch: assignment.epoch + 1, leader: null };
}

/** The record that names the winner, or undefined while the ballots are not from a majority of the voters. */
export function decide(open: Assignment, ballots: readonly Ballot[]): Assignment | undefined {
  // After an unclean election, an absent copy could turn out to hold committed records that the winner lacks.
  const isUnclean = open.voters.length === 0 && open.epoch > 0;
  if (isUnclean && open.nodeIds.some((nodeId) => !ballots.some((ballot) => ballot.nodeId === nodeId))) return undefined;
  const assignment = open.voters.length > 0 ? open : withFirstVoters(open, ballots);
  const fit = isUnclean ? [] : ballots.filter((ballot) => ballot.isFit);
  const winner = chooseLeader(assignment, fit) ?? chooseLeader(assignment, ballots);
  if (winner === undefined) return undefined;
  const leader = { nodeId: winner.nodeId, processId: winner.processId };
  return { ...assignment, leader, ...(isUnclean && { uncleanEpoch: open.epoch }) };
}

/** A replica that is absent now counts as a lost disk, and joins later by a change of voters. */
function withFirstVoters(assignment: Assignment, ballots: readonly Ballot[]): Assignment {
  const voters = assignment.nodeIds.map((nodeId) => ({
    nodeId,
    replicaId: ballots.find((ballot) => ballot.nodeId === nodeId)?.replicaId ?? NO_REPLICA,
  }));
  return { ...assignment, voters };
}

/** Any majority includes a copy of everything committed, and the highest position among them has it. */
function chooseLeader(assignment: Assignment, ballots: readonly Ballot[]): Ballot | undefined {
  const counted = new Set<Ballot>();
  const hasMajority = isQuorum(assignment, ({ nodeId, replicaId }) => {
    const ballot = ballots.find((candidate) => candidate.nodeId === nodeId && candidate.replicaId === replicaId);
    if (ballot !== undefined) counted.add(ballot);
    return ballot !== undefined;
  });
  if (!hasMajority) return undefined;
  const rank = ({ nodeId }: Ballot): number => {
    const index = assignment.nodeIds.indexOf(nodeId);
    return index === -1 ? assignment.nodeIds.length : index;
  };
  return [...counted].sort(
    (a, b) => comparePositions(b.position, a.position) || Number(b.isFit) - Number(a.isFit) || rank(a) - rank(b),
  )[0];
}
