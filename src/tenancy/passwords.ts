import { createHmac, hkdfSync, randomBytes } from 'node:crypto';
import {
  ITERATIONS_DEFAULT,
  SALT_SEED_BYTES,
  saltOf,
  type ScramCredential,
  type ScramMechanism,
} from './credentials.js';
import { inCryptoLane, type Requester } from './crypto-lane.js';
import { areEqual, credentialFromSalted, keyBytesOf, saltPassword } from './scram.js';

/**
 * Stands in for a user who does not exist. No password fits it, and its salt is the same on every node and at every
 * attempt, as a real one is.
 */
export function decoyCredential(loginKey: string, mechanism: ScramMechanism, login: string): ScramCredential {
  const keyBytes = keyBytesOf(mechanism);
  const bytes = Buffer.from(hkdfSync('sha256', loginKey, login, mechanism, SALT_SEED_BYTES + keyBytes));
  const key = bytes.toString('base64', SALT_SEED_BYTES);
  const salt = saltOf(bytes.subarray(0, SALT_SEED_BYTES)).toString('base64');
  return { salt, iterations: ITERATIONS_DEFAULT, storedKey: key, serverKey: key };
}

/** Checks passwords that were sent in the clear. Only a user's first right one costs a hash. */
export class PasswordChecker {
  /** Never leaves the process, so a digest is of no use outside it. */
  private readonly digestKey = randomBytes(32);
  /** The view replaces a credential that changes, which empties its entry. */
  private readonly rightDigests = new WeakMap<ScramCredential, Buffer>();

  async fits(
    mechanism: ScramMechanism,
    credential: ScramCredential,
    password: string,
    requester: Requester,
  ): Promise<boolean> {
    const digest = createHmac('sha256', this.digestKey).update(credential.salt).update(password).digest();
    // A wrong password is hashed even if the right one is known, or it would be refused sooner than an unknown user.
    const isKnownRight = (): boolean => areEqual(digest, this.rightDigests.get(credential) ?? Buffer.alloc(0));
    const hashAndCompare = async (): Promise<boolean> => {
      const { iterations, storedKey } = credential;
      const salt = Buffer.from(credential.salt, 'base64');
      const salted = await saltPassword(mechanism, password, salt, iterations);
      const derived = credentialFromSalted(mechanism, salted, salt, iterations);
      const isRight = areEqual(Buffer.from(derived.storedKey), Buffer.from(storedKey));
      if (isRight) this.rightDigests.set(credential, digest);
      return isRight;
    };
    // In a storm, the first of a user's connections answers for those that queued behind it.
    return isKnownRight() || inCryptoLane(async () => isKnownRight() || hashAndCompare(), requester);
  }
}
