import { createHash } from 'node:crypto';

/** The choices of a run. A seed repeats them, though not the timing of real processes. */
export class Dice {
  #rollCount = 0;

  constructor(private readonly seed: string) {}

  below(bound: number): number {
    return createHash('sha256').update(`${this.seed}/${this.#rollCount++}`).digest().readUIntBE(0, 6) % bound;
  }

  pick<T>(items: readonly T[]): T {
    return items[this.below(items.length)]!;
  }

  shuffle<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.below(left.length), 1));
  }
}
