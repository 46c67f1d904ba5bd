// The arithmetic of RFC 5802. Like Kafka and its clients, it takes a password's UTF-8 bytes without normalising them.
import { createHash, createHmac, pbkdf2, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import type { ScramCredential, ScramMechanism } from './credentials.js';
import { inCryptoLane } from './crypto-lane.js';

const DIGESTS = {
  'SCRAM-SHA-256': { name: 'sha256', sizeBytes: 32 },
  'SCRAM-SHA-512': { name: 'sha512', sizeBytes: 64 },
} as const;

export function keyBytesOf(mechanism: ScramMechanism): number {
  return DIGESTS[mechanism].sizeBytes;
}

function hmac(mechanism: ScramMechanism, key: Uint8Array, text: string): Buffer {
  return createHmac(DIGESTS[mechanism].name, key).update(text).digest();
}

function hash(mechanism: ScramMechanism, bytes: Uint8Array): Buffer {
  return createHash(DIGESTS[mechanism].name).update(bytes).digest();
}

function xor(a: Uint8Array, b: Uint8Array): Buffer {
  return Buffer.from(a.map((byte, index) => byte ^ b[index]!));
}

/** The slow step. The caller runs it in the crypto lane. */
export function saltPassword(
  mechanism: ScramMechanism,
  password: string | Uint8Array,
  salt: Uint8Array,
  iterations: number,
): Promise<Buffer> {
  const { name, sizeBytes } = DIGESTS[mechanism];
  return promisify(pbkdf2)(password, salt, iterations, sizeBytes, name);
}

export async function deriveCredential(
  mechanism: ScramMechanism,
  password: string | Uint8Array,
  salt: Uint8Array,
  iterations: number,
): Promise<ScramCredential> {
  const saltedPassword = await inCryptoLane(() => saltPassword(mechanism, password, salt, iterations));
  return credentialFromSalted(mechanism, saltedPassword, salt, iterations);
}

export function credentialFromSalted(
  mechanism: ScramMechanism,
  saltedPassword: Uint8Array,
  salt: Uint8Array,
  iterations: number,
): ScramCredential {
  return {
    salt: Buffer.from(salt).toString('base64'),
    iterations,
    storedKey: hash(mechanism, hmac(mechanism, saltedPassword, 'Client Key')).toString('base64'),
    serverKey: hmac(mechanism, saltedPassword, 'Server Key').toString('base64'),
  };
}

/** What a client sends to show that it knows the password. `transcript` is the RFC's AuthMessage. */
export function clientProof(mechanism: ScramMechanism, saltedPassword: Uint8Array, transcript: string): Buffer {
  const clientKey = hmac(mechanism, saltedPassword, 'Client Key');
  return xor(clientKey, hmac(mechanism, hash(mechanism, clientKey), transcript));
}

export function isValidProof(
  mechanism: ScramMechanism,
  credential: ScramCredential,
  transcript: string,
  proof: Uint8Array,
): boolean {
  if (proof.length !== keyBytesOf(mechanism)) return false;
  const storedKey = Buffer.from(credential.storedKey, 'base64');
  return areEqual(hash(mechanism, xor(proof, hmac(mechanism, storedKey, transcript))), storedKey);
}

export function serverSignature(mechanism: ScramMechanism, credential: ScramCredential, transcript: string): Buffer {
  return hmac(mechanism, Buffer.from(credential.serverKey, 'base64'), transcript);
}

/** Takes the same time wherever the two differ. */
export function areEqual(a: Uint8Array, b: Uint8Array): boolean {
  return a.length === b.length && timingSafeEqual(a, b);
}
