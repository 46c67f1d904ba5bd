import type { World } from '../fakes/world.js';

export interface Commit {
  /** Unique, so that a read names the commit that it saw. */
  readonly offset: number;
  readonly generation: number;
  readonly sentMs: number;
  /** The newest generation that was known to have begun when it was sent. */
  readonly knownGeneration: number;
  /** When it was first known to have taken effect. */
  seenMs: number;
  isRefused: boolean;
}

/** Checks that a group's committed offset behaves as one register, which only the current generation may write. */
export class GroupHistory {
  private readonly commits: Commit[] = [];
  /** Counts only generations that have committed, because a group without offsets may be forgotten and start over. */
  private generation = -1;

  constructor(private readonly world: World) {}

  /** `joinedGeneration` is the newest that the sender's member id has been in. */
  begin(generation: number, joinedGeneration: number): Commit {
    const commit: Commit = {
      offset: this.commits.length,
      generation,
      sentMs: this.world.nowMs,
      knownGeneration: Math.max(this.generation, joinedGeneration),
      seenMs: Infinity,
      isRefused: false,
    };
    this.commits.push(commit);
    return commit;
  }

  tookEffect(commit: Commit): void {
    const { world } = this;
    const { offset, generation, knownGeneration } = commit;
    commit.seenMs = Math.min(commit.seenMs, world.nowMs);
    this.generation = Math.max(this.generation, generation);
    if (generation < knownGeneration)
      world.violate('stale generations are refused', `generation ${generation} committed after ${knownGeneration}`);
    if (commit.isRefused) world.violate('refused means absent', `the refused commit of offset ${offset} took effect`);
  }

  refused(commit: Commit): void {
    commit.isRefused = true;
    if (commit.seenMs < Infinity) this.tookEffect(commit);
  }

  /** A read that was sent at `sentMs` answered with `offset`, or with -1 for none. */
  read(offset: number, sentMs: number): void {
    const commit = this.commits[offset];
    if (commit === undefined && offset !== -1) return this.world.violate('reads are committed', `offset ${offset}`);
    const isNewer = (other: Commit): boolean =>
      commit === undefined || other.sentMs > commit.seenMs || other.generation > commit.generation;
    const missed = this.commits.find((other) => other.seenMs < sentMs && isNewer(other));
    if (missed !== undefined)
      this.world.violate('committed offsets hold', `offset ${offset} was read after ${missed.offset} was committed`);
    if (commit !== undefined) this.tookEffect(commit);
  }
}
