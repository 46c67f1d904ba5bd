import type { Random } from '../../src/platform/random.js';

/** Every choice of a run, drawn from its seed. The generator is a Weyl sequence through a 32-bit mixer. */
export class Dice implements Random {
  private state: number;
  private readonly stride: number;

  constructor(seed: number) {
    this.state = mix(seed + 1);
    // With a stride of its own, a seed never replays another's numbers at an offset.
    this.stride = mix(this.state ^ 0x9e3779b9) | 1;
  }

  /** From 0 up to, but not including, 1. */
  fraction(): number {
    this.state = (this.state + this.stride) | 0;
    return (mix(this.state) >>> 0) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return probability > 0 && this.fraction() < probability;
  }

  /** Both ends are included. */
  integer(min: number, max: number): number {
    return min + Math.floor(this.fraction() * (max - min + 1));
  }

  /** Every order of magnitude between the two is equally likely. */
  scale(min: number, max: number): number {
    return min * (max / min) ** this.fraction();
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[Math.floor(this.fraction() * items.length)]!;
  }

  /** Keeps each item with the given probability. */
  some<Item>(items: readonly Item[], probability: number): Item[] {
    return items.filter(() => this.chance(probability));
  }

  bytes(length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    for (let at = 0; at < length; at++) bytes[at] = this.fraction() * 256;
    return bytes;
  }
}

function mix(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}
