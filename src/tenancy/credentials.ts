export const SCRAM_MECHANISMS = ['SCRAM-SHA-256', 'SCRAM-SHA-512'] as const;
export type ScramMechanism = (typeof SCRAM_MECHANISMS)[number];

/** Of a credential that a node makes from a password, and so also of a decoy for an unknown user. */
export const ITERATIONS_DEFAULT = 4096;

export const SALT_SEED_BYTES = 17;

/** 130 bits in base 36, as Kafka's tools write a salt, so that a SCRAM challenge does not show who made it. */
export function saltOf(seed: Buffer): Buffer {
  return Buffer.from(BigInt.asUintN(130, BigInt(`0x${seed.toString('hex')}`)).toString(36));
}

/** What RFC 5802 has a server keep, in base64. A password can be checked against it, and cannot be read from it. */
export interface ScramCredential {
  readonly salt: string;
  readonly iterations: number;
  readonly storedKey: string;
  readonly serverKey: string;
}

/** Empty for a user who logs in with a certificate or a token. */
export type Credentials = Readonly<Partial<Record<ScramMechanism, ScramCredential>>>;
