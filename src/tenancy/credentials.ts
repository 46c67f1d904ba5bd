export const SCRAM_MECHANISMS = ['SCRAM-SHA-256', 'SCRAM-SHA-512'] as const;
export type ScramMechanism = (typeof SCRAM_MECHANISMS)[number];

/** Of a credential that a node makes from a password, and so also of a decoy for an unknown user. */
export const SALT_BYTES = 32;
export const ITERATIONS_DEFAULT = 4096;

/** What RFC 5802 has a server keep, in base64. A password can be checked against it, and cannot be read from it. */
export interface ScramCredential {
  readonly salt: string;
  readonly iterations: number;
  readonly storedKey: string;
  readonly serverKey: string;
}

/** Empty for a user who logs in with a certificate or a token. */
export type Credentials = Readonly<Partial<Record<ScramMechanism, ScramCredential>>>;
