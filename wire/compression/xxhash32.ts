// The checksum of LZ4 frames: xxHash32 with a seed of zero.

const PRIME_1 = 0x9e3779b1;
const PRIME_2 = 0x85ebca77;
const PRIME_3 = 0xc2b2ae3d;
const PRIME_4 = 0x27d4eb2f;
const PRIME_5 = 0x165667b1;

export function xxhash32(bytes: Buffer): number {
  const end = bytes.length;
  let at = 0;
  let hash = PRIME_5 | 0;
  if (end >= 16) {
    let a = (PRIME_1 + PRIME_2) | 0;
    let b = PRIME_2 | 0;
    let c = 0;
    let d = -PRIME_1 | 0;
    for (; at + 16 <= end; at += 16) {
      a = mix(a, word(bytes, at), PRIME_2, 13, PRIME_1);
      b = mix(b, word(bytes, at + 4), PRIME_2, 13, PRIME_1);
      c = mix(c, word(bytes, at + 8), PRIME_2, 13, PRIME_1);
      d = mix(d, word(bytes, at + 12), PRIME_2, 13, PRIME_1);
    }
    hash = (rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18)) | 0;
  }
  hash = (hash + end) | 0;
  for (; at + 4 <= end; at += 4) hash = mix(hash, word(bytes, at), PRIME_3, 17, PRIME_4);
  for (; at < end; at++) hash = mix(hash, bytes[at]!, PRIME_5, 11, PRIME_1);
  hash = Math.imul(hash ^ (hash >>> 15), PRIME_2);
  hash = Math.imul(hash ^ (hash >>> 13), PRIME_3);
  return (hash ^ (hash >>> 16)) >>> 0;
}

function mix(state: number, input: number, inputPrime: number, bits: number, statePrime: number): number {
  return Math.imul(rotate((state + Math.imul(input, inputPrime)) | 0, bits), statePrime);
}

function rotate(value: number, bits: number): number {
  return (value << bits) | (value >>> (32 - bits));
}

function word(bytes: Buffer, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
}
