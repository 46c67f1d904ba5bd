import type { World } from '../fakes/world.js';

/** A time for which a member worked on a partition. */
export interface Tenure {
  readonly memberId: string;
  readonly partition: number;
  readonly fromMs: number;
  toMs: number;
}

/**
 * Checks that a partition never has two owners. A member that the group has dropped cannot know it yet, so a tenure
 * counts only as far as a later heartbeat shows that its member still belonged.
 */
export class Ownership {
  private readonly confirmed = new Map<Tenure, number>();

  constructor(private readonly world: World) {}

  /** A heartbeat that the tenure's member sent at `sentMs` has succeeded. */
  confirm(tenure: Tenure, sentMs: number): void {
    const { memberId, partition, fromMs } = tenure;
    const toMs = Math.min(tenure.toMs, sentMs);
    this.confirmed.set(tenure, toMs);
    for (const [other, otherToMs] of this.confirmed) {
      if (other.partition !== partition || other.memberId === memberId) continue;
      this.world.reach('a partition changed owners');
      if (Math.max(fromMs, other.fromMs) < Math.min(toMs, otherToMs))
        this.world.violate('one owner per partition', `${memberId} and ${other.memberId} both had ${partition}`);
    }
  }
}
