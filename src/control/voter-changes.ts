// How a partition's voters follow its wanted placement, as pure functions from one record to the next.
import type { Assignment, Voter } from '../replication/assignment.js';
import type { Progress } from '../replication/progress.js';
import { openEpoch } from './election.js';

/** Whether the voters are not yet on exactly the wanted nodes. */
export function isMoving({ nodeIds, voters, nextVoters }: Assignment): boolean {
  return nextVoters !== null || (voters.length > 0 && !areOn(voters, nodeIds));
}

/** Sets the wanted placement. A change of voters that is heading elsewhere is abandoned. */
export function retarget(assignment: Assignment, nodeIds: readonly number[]): Assignment {
  const { nextVoters } = assignment;
  return {
    ...(nextVoters === null || areOn(nextVoters, nodeIds) ? assignment : abandonVoterChange(assignment)),
    nodeIds,
  };
}

/** Safe because everything that committed meanwhile is on a majority of the old voters too. */
export function abandonVoterChange(assignment: Assignment): Assignment {
  return { ...openEpoch(assignment), nextVoters: null };
}

/** An unclean election: whatever the wanted nodes hold now becomes the vote, and what only the lost voters had is lost. */
export function forgetVoters(assignment: Assignment): Assignment {
  return { ...openEpoch(assignment), voters: [], nextVoters: null };
}

/**
 * The next step towards the voters being the wanted copies, as the leader of an established epoch sees them. Copies
 * that have caught up enter a new epoch together with the old voters. Once that epoch's marker has committed under
 * both sets, the old set is dropped.
 */
export function nextVoterStep(assignment: Assignment, copies: readonly Progress[]): Assignment | undefined {
  const { nodeIds, voters, nextVoters, leader } = assignment;
  if (nextVoters !== null) {
    const changed = { ...assignment, voters: nextVoters, nextVoters: null };
    return nextVoters.some(({ nodeId }) => nodeId === leader?.nodeId) ? changed : openEpoch(changed);
  }
  const wanted: Voter[] = [];
  for (const nodeId of nodeIds) {
    const copy = copies.find((candidate) => candidate.nodeId === nodeId);
    const isReady = copy?.replicaId !== undefined && copy.connected && copy.caughtUp && copy.matchedOffset >= 0;
    const voter = isReady
      ? { nodeId, replicaId: copy.replicaId! }
      : voters.find((candidate) => candidate.nodeId === nodeId);
    if (voter === undefined) return undefined;
    wanted.push(voter);
  }
  const isSame =
    areOn(voters, nodeIds) && wanted.every(({ replicaId }) => voters.some((voter) => voter.replicaId === replicaId));
  return isSame ? undefined : { ...openEpoch(assignment), nextVoters: wanted };
}

function areOn(voters: readonly Voter[], nodeIds: readonly number[]): boolean {
  return voters.length === nodeIds.length && voters.every(({ nodeId }) => nodeIds.includes(nodeId));
}
