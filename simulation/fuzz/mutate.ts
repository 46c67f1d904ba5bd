import type { Dice } from '../fakes/dice.js';

const EDGES = [0, 1, -1, -2, 127, 128, 255, 32_767, 65_536, 2 ** 31 - 1, -(2 ** 31)];

/** A copy with a few bits, bytes or integers changed, or with its end cut off or added to. */
export function mutate(original: Buffer, dice: Dice): Buffer {
  let bytes = Buffer.from(original);
  for (let count = dice.pick([1, 1, 1, 2, 5]); count > 0 && bytes.length > 0; count--) {
    const at = dice.integer(0, bytes.length - 1);
    const roll = dice.fraction();
    if (roll < 0.3) bytes[at]! ^= 1 << dice.integer(0, 7);
    else if (roll < 0.5) bytes[at] = dice.pick(EDGES);
    else if (roll < 0.75 && at + 4 <= bytes.length) bytes.writeInt32BE(dice.pick(EDGES), at);
    else if (roll < 0.85) dice.bytes(16).copy(bytes, at);
    else if (roll < 0.95) bytes = bytes.subarray(0, at);
    else bytes = Buffer.concat([bytes, dice.bytes(dice.integer(1, 40))]);
  }
  return bytes;
}

export function framed(body: Buffer): Buffer {
  const frame = Buffer.concat([Buffer.alloc(4), body]);
  frame.writeInt32BE(body.length, 0);
  return frame;
}
