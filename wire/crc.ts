import { crc32c as hardwareCrc32c } from '@node-rs/crc32';

/** CRC-32C, unsigned. Pass an earlier result as `previous` to continue it over more bytes. */
export function crc32c(bytes: Uint8Array, previous?: number): number {
  return hardwareCrc32c(bytes, previous);
}

/** Bit-reversed, like every polynomial here: the top bit is the coefficient of x^0. */
const POLYNOMIAL = 0x82f63b78;
const X_TO_THE_8 = 0x00800000;

/** The CRC of two stretches of bytes in a row, from the CRC of each. */
export function joinCrcs(first: number, second: number, secondBytes: number): number {
  // Each byte that follows multiplies the first by x^8, so the factor is built by squaring.
  let shifted = first;
  for (let left = secondBytes, power = X_TO_THE_8; left > 0; left >>>= 1, power = multiply(power, power)) {
    if (left & 1) shifted = multiply(shifted, power);
  }
  return (shifted ^ second) >>> 0;
}

function multiply(a: number, b: number): number {
  let product = 0;
  for (let bits = a | 0, term = b; bits !== 0; bits <<= 1) {
    if (bits < 0) product ^= term;
    term = term & 1 ? (term >>> 1) ^ POLYNOMIAL : term >>> 1;
  }
  return product;
}
