// Checks signed JWTs. Loaded only by a node that offers OAUTHBEARER.
import { createLocalJWKSet, decodeProtectedHeader, errors, type JSONWebKeySet, type JWTPayload, jwtVerify } from 'jose';
import type { Settings } from '../config/settings.js';
import type { Clock } from '../platform/clock.js';
import { inCryptoLane, type Requester } from './crypto-lane.js';
import { LoginRefusal } from './login-refusal.js';

/** Yields public keys only, so a token that is unsigned, or signed with a shared secret, finds none. */
export type KeySet = ReturnType<typeof createLocalJWKSet>;

export interface KeySource {
  /** Undefined until the keys have been fetched. */
  readonly current: KeySet | undefined;
  /** A token names a key that is not in the set. Resolves once the source has had a chance to change. */
  missed?(): Promise<void>;
}

export function parseKeySet(text: string, origin: string): KeySet {
  try {
    const set = JSON.parse(text) as JSONWebKeySet;
    // Private and shared keys are never used, so a set of nothing else would refuse every token.
    if (set.keys.some(({ d, k }) => d === undefined && k === undefined)) return createLocalJWKSet(set);
  } catch {
    // The parser's message quotes the text, which may be a private key given by mistake.
  }
  throw new Error(`${origin} is not a JSON Web Key Set with at least one public key`);
}

export interface TokenClaims {
  readonly subject: string;
  /** Undefined if no claim is configured to name it. */
  readonly tenant: string | undefined;
  /** Unix time, with the allowed clock skew. */
  readonly expiresAtMs: number;
}

export class TokenVerifier {
  constructor(
    private readonly keys: KeySource,
    private readonly settings: Settings,
    private readonly clock: Clock,
  ) {}

  /** Throws LoginRefusal. */
  async verify(token: string, requester: Requester): Promise<TokenClaims> {
    const { settings, clock } = this;
    const skewSeconds = settings['sasl.oauthbearer.clock.skew.seconds'];
    const tenantClaim = settings['sasl.oauthbearer.tenant.claim.name'];
    try {
      // Outside the lane, as it may wait for the network.
      const key = await this.keyFor(token);
      const check = () =>
        jwtVerify(token, key, {
          issuer: settings['sasl.oauthbearer.expected.issuer'],
          audience: [...settings['sasl.oauthbearer.expected.audience']],
          requiredClaims: ['exp'],
          clockTolerance: skewSeconds,
          currentDate: new Date(clock.wallMs()),
        });
      const { payload } = await inCryptoLane(check, requester);
      return {
        subject: textClaim(payload, settings['sasl.oauthbearer.sub.claim.name']),
        tenant: tenantClaim === undefined ? undefined : textClaim(payload, tenantClaim),
        expiresAtMs: (payload.exp! + skewSeconds) * 1000,
      };
    } catch (error) {
      if (error instanceof LoginRefusal) throw error;
      // Some of the library's messages quote the token's header.
      const isAboutClaims = error instanceof errors.JWTClaimValidationFailed || error instanceof errors.JWTExpired;
      const problem = isAboutClaims ? error.message : 'it is not a JWT signed by a known key';
      throw new LoginRefusal('bad_token', `the token is not valid: ${problem}`);
    }
  }

  private async keyFor(token: string): Promise<Awaited<ReturnType<KeySet>>> {
    const { keys } = this;
    const header = decodeProtectedHeader(token);
    const known = await keys.current?.(header).catch(() => undefined);
    if (known !== undefined) return known;
    await keys.missed?.();
    if (keys.current === undefined) throw new LoginRefusal('no_token_keys', 'the signing keys have not been fetched');
    return keys.current(header);
  }
}

function textClaim(payload: JWTPayload, name: string): string {
  const value = payload[name];
  if (typeof value === 'string') return value;
  throw new LoginRefusal('bad_token', `the token is not valid: its "${name}" claim is missing or not text`);
}
