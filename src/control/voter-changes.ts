import type { Assignment, Voter } from '../replication/assignment.js';
import type { Progress } from '../replication/progress.js';
import { openEpoch } from './election.js';

/**
 * The next step towards a partition's voters being its wanted copies, as the leader of an established epoch sees
 * them. A copy that has caught up enters a new epoch together with the old voters. Once that epoch's marker has
 * committed under both sets, the old set is dropped.
 */
export function nextVoterStep(assignment: Assignment, copies: readonly Progress[]): Assignment | undefined {
  const { nodeIds, voters, nextVoters } = assignment;
  if (nextVoters !== null) return { ...assignment, voters: nextVoters, nextVoters: null };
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
    wanted.length === voters.length &&
    wanted.every(({ nodeId, replicaId }) =>
      voters.some((voter) => voter.nodeId === nodeId && voter.replicaId === replicaId),
    );
  return isSame ? undefined : { ...openEpoch(assignment), nextVoters: wanted };
}
