import type { Substitution } from './bundle.js';

export interface PlantedBug {
  readonly substitutions: readonly Substitution[];
  /** The rules by which it may be caught. Any other failure would not show that the checks see this bug. */
  readonly breaks: readonly string[];
  /** At least ten times as many seeds as it takes on average. */
  readonly seedsMax: number;
  /** Where its test starts, to spare a long search. If this seed stops catching the bug, the test only takes longer. */
  readonly firstSeed?: number;
}

const DATA_LOSS = ['leaders have everything', 'committed prefixes agree', 'logs match'];
const WRONG_OUTCOME = ['transactions are atomic', 'aborted means invisible', 'fenced means powerless'];

/** Each takes away one rule that the contract rests on. */
export const PLANTED_BUGS = {
  'ack-before-sync': {
    substitutions: [
      {
        path: 'src/storage/group-commit.ts',
        from: 'committer.writeStarted();',
        to: 'committer.writeStarted(); committer.writeFinished();',
      },
    ],
    breaks: ['committed means durable'],
    seedsMax: 1000,
  },
  'ack-at-one-copy': {
    substitutions: [
      {
        path: 'src/replication/leader.ts',
        from: 'const offset = this.offsetHeldBy(0);',
        to: 'const offset = this.isEstablished ? this.self.matchedOffset : this.offsetHeldBy(0);',
      },
    ],
    breaks: ['committed means durable'],
    seedsMax: 1000,
  },
  'trim-before-upload': {
    substitutions: [
      {
        path: 'src/partition/tiers/decisions.ts',
        from: 'unwanted(Math.min(remoteEnd, decidedOffset))',
        to: 'unwanted(decidedOffset)',
      },
    ],
    breaks: ['local goes after remote'],
    seedsMax: 1000,
  },
  // Nothing heeds the marker: copies count without it, and a log's position is that of its last record.
  'no-epoch-marker': {
    substitutions: [
      {
        path: 'src/replication/replica.ts',
        from: 'position: durable',
        to: 'position: { ...durable, epoch: state.markers.findLast((m) => m.offset < durable.offset)?.epoch ?? -1 }',
      },
      { path: 'src/replication/follower.ts', from: 'durable.epoch === this.lead.epoch', to: 'true' },
      { path: 'src/replication/leader.ts', from: 'durable.epoch !== this.epoch', to: 'false' },
    ],
    breaks: [...DATA_LOSS, 'offsets only grow'],
    seedsMax: 1000,
  },
  'elect-shorter-log': {
    substitutions: [
      {
        path: 'src/control/election.ts',
        from: 'comparePositions(b.position, a.position)',
        to: '(b.position.epoch - a.position.epoch)',
      },
    ],
    breaks: DATA_LOSS,
    seedsMax: 1000,
  },
  'wiped-replica-votes': {
    substitutions: [{ path: 'src/control/election.ts', from: ' && candidate.replicaId === replicaId', to: '' }],
    breaks: DATA_LOSS,
    seedsMax: 3000,
  },
  'leader-resumes-epoch': {
    substitutions: [
      {
        path: 'src/replication/replica.ts',
        from: 'assignment.leader?.processId !== this.host.processId',
        to: 'assignment.leader?.nodeId !== this.host.nodeId',
      },
      {
        path: 'src/replication/leader.ts',
        from: 'log.appendMarker(this.epoch);',
        to: 'if (log.state.lastEpoch < this.epoch) log.appendMarker(this.epoch);',
      },
    ],
    breaks: ['one leader per epoch'],
    seedsMax: 1000,
  },
  'early-tombstone-removal': {
    substitutions: [
      {
        path: 'src/replication/leader.ts',
        from: ', ...this.followers.map(({ cleanOffset }) => cleanOffset)',
        to: '',
      },
    ],
    breaks: ['deleted keys stay deleted', 'clean means clean'],
    seedsMax: 3000,
    firstSeed: 231,
  },
  'stale-generation': {
    substitutions: [
      {
        path: 'src/coordinator/groups/group.ts',
        from: 'claim.generationId === this.generationId',
        to: 'claim.generationId <= this.generationId',
      },
    ],
    // The stale commit may be read back before its own reply arrives.
    breaks: ['stale generations are refused', 'committed offsets hold'],
    seedsMax: 1000,
  },
  'assign-before-release': {
    substitutions: [
      { path: 'src/coordinator/groups/consumer/reconcile.ts', from: 'if (mayRead(revoking)) return;', to: '' },
    ],
    breaks: ['one owner per partition'],
    seedsMax: 3000,
  },
  'marker-before-decision': {
    substitutions: [
      {
        path: 'src/coordinator/transactions/machine.ts',
        from: 'host.whenCommitted(',
        to: '((run: (isCommitted: boolean) => void) => run(true))(',
      },
    ],
    breaks: ['markers follow decisions'],
    seedsMax: 1000,
  },
  'write-after-marker': {
    substitutions: [
      { path: 'src/service/transactional-writes.ts', from: 'admission.errorCode !== ErrorCode.None', to: 'false' },
      { path: 'src/service/transactional-writes.ts', from: '.serial >= admission.serial', to: '.serial < -1' },
    ],
    breaks: [...WRONG_OUTCOME, 'no transaction hangs', 'errors are true'],
    seedsMax: 1000,
  },
  'aborted-offsets-apply': {
    substitutions: [{ path: 'src/coordinator/groups/offsets-machine.ts', from: '!isCommit || ', to: '' }],
    breaks: WRONG_OUTCOME,
    seedsMax: 1000,
  },
  'forgotten-abort-page': {
    substitutions: [
      { path: 'src/partition/aborted-index.ts', from: 'found.pageOffsets.push(pageOffsets[page]!)', to: '{}' },
    ],
    breaks: ['reads are isolated', 'clean means clean', 'compaction keeps the latest'],
    seedsMax: 1000,
  },
} as const satisfies Record<string, PlantedBug>;
