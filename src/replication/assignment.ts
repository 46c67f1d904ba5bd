/** A node together with the random id of its data, so that a node that lost its disk is a stranger. */
export interface Voter {
  readonly nodeId: number;
  readonly replicaId: number;
}

/** The id of a voter that was absent at the first election. No replica has it. */
export const NO_REPLICA = 0;

/** Who may lead a partition and whose copies count. Decided in the metadata store, enforced by the replicas. */
export interface Assignment {
  readonly epoch: number;
  /** Null while the epoch's election is open. The process id keeps a restarted leader from resuming its epoch. */
  readonly leader: { readonly nodeId: number; readonly processId: number } | null;
  /** The nodes that should hold a copy, preferred leader first. One that is not a voter is a learner. */
  readonly nodeIds: readonly number[];
  /** Empty before the first election, and during an unclean one. */
  readonly voters: readonly Voter[];
  /** Set while the voters change: electing and committing then need a majority of both sets. */
  readonly nextVoters: readonly Voter[] | null;
  /** An operator chose the nodes, so balancing leaves them alone. */
  readonly pinned?: boolean;
  /** That of the latest unclean election, if there has been one. */
  readonly uncleanEpoch?: number;
}

export function initialAssignment(nodeIds: readonly number[]): Assignment {
  return { epoch: 0, leader: null, nodeIds, voters: [], nextVoters: null };
}

export function majorityOf(count: number): number {
  return (count >> 1) + 1;
}

export function voterSets(assignment: Assignment): (readonly Voter[])[] {
  return assignment.nextVoters === null ? [assignment.voters] : [assignment.voters, assignment.nextVoters];
}

/** Whether `test` holds for a majority of every set of voters. */
export function isQuorum(assignment: Assignment, test: (voter: Voter) => boolean): boolean {
  return voterSets(assignment).every((voters) => voters.filter(test).length >= majorityOf(voters.length));
}

export function isVoter(assignment: Assignment, nodeId: number, replicaId: number): boolean {
  return voterSets(assignment).some((set) => set.some((v) => v.nodeId === nodeId && v.replicaId === replicaId));
}

/** Every node that must keep a copy: voters of both sets, and learners. */
export function holdersOf(assignment: Assignment): number[] {
  const holders = [...assignment.nodeIds];
  for (const voters of voterSets(assignment))
    for (const { nodeId } of voters) if (!holders.includes(nodeId)) holders.push(nodeId);
  return holders;
}
