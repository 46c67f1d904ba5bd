import { randomBytes } from 'node:crypto';

/** All randomness reaches the broker through this, so that a simulation can seed it. */
export interface Random {
  bytes(length: number): Buffer;
}

export const systemRandom: Random = { bytes: (length) => randomBytes(length) };

/** A positive 48-bit id. Zero is left free to mean "nobody". */
export function randomId(random: Random): number {
  return random.bytes(6).readUIntBE(0, 6) || 1;
}

/** 128 bits in Kafka's text form. A leading dash is avoided because command lines would read it as a flag. */
export function randomUuid(random: Random): string {
  for (;;) {
    const uuid = random.bytes(16).toString('base64url');
    if (!uuid.startsWith('-')) return uuid;
  }
}
