// Finds out who a client is. Everything comes from this node's view, so no login waits for the metadata store.
import { parsePrincipalRules, type PrincipalRule } from '../config/principal-rules.js';
import type { Settings } from '../config/settings.js';
import type { TenantDirectory } from '../control/tenant-directory.js';
import type { Random } from '../platform/random.js';
import { SCRAM_MECHANISMS, type ScramCredential, type ScramMechanism } from '../tenancy/credentials.js';
import type { Requester } from '../tenancy/crypto-lane.js';
import { LoginRefusal } from '../tenancy/login-refusal.js';
import { decoyCredential, PasswordChecker } from '../tenancy/passwords.js';
import { readBearer, readPlain, readScramFinal, readScramFirst } from '../tenancy/sasl-messages.js';
import { isValidProof, serverSignature } from '../tenancy/scram.js';
import type { TokenClaims, TokenVerifier } from '../tenancy/tokens.js';
import { Identity } from './identities.js';

export type Mechanism = Settings['sasl.enabled.mechanisms'][number];

/** The reply to one SASL message, with either the next step or the outcome. */
export type SaslOutcome = { readonly reply: Buffer } & (
  { readonly next: SaslStep } | { readonly identity: Identity; /** In Unix time. */ readonly expiresAtMs?: number }
);

/** Takes a client's next message. It rejects with LoginRefusal. */
export type SaslStep = (message: Buffer) => Promise<SaslOutcome>;

export interface AuthenticatorParts {
  readonly settings: Settings;
  readonly tenants: TenantDirectory;
  readonly random: Random;
  /** The cluster's secret for decoys. */
  readonly loginKey: string;
  readonly tokens?: Pick<TokenVerifier, 'verify'> | undefined;
  readonly holdsLease: () => boolean;
}

/** Whom a client claims to be. An unknown user has no identity, and a decoy for a credential. */
interface Claim {
  readonly identity: Identity | undefined;
  readonly mechanism: ScramMechanism;
  readonly credential: ScramCredential;
}

const NO_REPLY = Buffer.alloc(0);
/** Above any tenant and user together. */
const LOGIN_LENGTH_MAX = 1024;
const NONCE_BYTES = 24;

export class Authenticator {
  private readonly passwords = new PasswordChecker();
  private readonly rules: readonly PrincipalRule[];

  constructor(private readonly parts: AuthenticatorParts) {
    this.rules = parsePrincipalRules(parts.settings['ssl.principal.mapping.rules'])!;
  }

  /** `mechanism` is one that is enabled. */
  firstStep(mechanism: Mechanism, requester: Requester): SaslStep {
    return async (message) => {
      this.checkLease();
      if (mechanism === 'PLAIN') return this.plain(message, requester);
      if (mechanism === 'OAUTHBEARER') return this.bearer(message, requester);
      return this.scram(mechanism, message);
    };
  }

  /** For the subject of a certificate that TLS has verified. Throws LoginRefusal. */
  certified(subject: string): Identity {
    this.checkLease();
    for (const rule of this.rules) {
      const login = rule(subject);
      if (login === undefined) continue;
      const identity = Identity.ofLogin(this.parts.tenants, login);
      if (identity !== undefined) return identity;
      throw new LoginRefusal('unknown_user', `the certificate maps to ${login}, which names no tenant or bare user`);
    }
    throw new LoginRefusal('unknown_user', `none of ssl.principal.mapping.rules matches ${subject}`);
  }

  /** For a password that was sent in the clear. Rejects with LoginRefusal. */
  async byPassword(login: string, password: string, requester: Requester): Promise<Identity> {
    this.checkLease();
    if (this.parts.settings['sasl.enabled.mechanisms'].every((mechanism) => mechanism === 'OAUTHBEARER'))
      throw new LoginRefusal('unknown_mechanism', 'sasl.enabled.mechanisms allows no passwords');
    const claim = this.claimOf(login, SCRAM_MECHANISMS);
    return confirmed(claim, await this.passwords.fits(claim.mechanism, claim.credential, password, requester));
  }

  /** Rejects with LoginRefusal. */
  async verifyToken(token: string, requester: Requester): Promise<TokenClaims> {
    const { tokens } = this.parts;
    if (tokens === undefined) throw new LoginRefusal('bad_token', 'the token is wrong, and JWTs are not enabled');
    return tokens.verify(token, requester);
  }

  /** For a token that has been verified. Throws LoginRefusal. */
  byClaims({ subject, tenant }: TokenClaims): Identity {
    this.checkLease();
    const { tenants } = this.parts;
    // People often choose their own subject, so a slash in it never names a tenant.
    const identity =
      tenant === undefined ? Identity.ofBareName(tenants, subject) : Identity.of(tenants, tenant, subject);
    if (identity !== undefined) return identity;
    const named = tenant === undefined ? subject : `${tenant}/${subject}`;
    throw new LoginRefusal('unknown_user', `the token is for ${named}, which names no tenant or bare user`);
  }

  /** A view that is older than the lease may hold users who were removed long ago. */
  private checkLease(): void {
    if (!this.parts.holdsLease()) throw new LoginRefusal('lease_expired', 'the metadata lease has run out');
  }

  private async plain(message: Buffer, requester: Requester): Promise<SaslOutcome> {
    const { login, password } = readPlain(message);
    return { reply: NO_REPLY, identity: await this.byPassword(login, password, requester) };
  }

  private scram(mechanism: ScramMechanism, firstMessage: Buffer): SaslOutcome {
    const first = readScramFirst(firstMessage);
    const claim = this.claimOf(first.login, [mechanism]);
    const { credential } = claim;
    const nonce = first.nonce + this.parts.random.bytes(NONCE_BYTES).toString('hex');
    const challenge = `r=${nonce},s=${credential.salt},i=${credential.iterations}`;
    const next: SaslStep = async (finalMessage) => {
      this.checkLease();
      const { unproved, proof } = readScramFinal(finalMessage, first, nonce);
      const transcript = `${first.bare},${challenge},${unproved}`;
      const identity = confirmed(claim, isValidProof(mechanism, credential, transcript, proof));
      const signature = serverSignature(mechanism, credential, transcript).toString('base64');
      return { reply: Buffer.from(`v=${signature}`), identity };
    };
    return { reply: Buffer.from(challenge), next };
  }

  /** A bad token fails at once, without the RFC's challenge, which kafkajs would take for success. */
  private async bearer(message: Buffer, requester: Requester): Promise<SaslOutcome> {
    const { token, authorizationId } = readBearer(message);
    const claims = await this.verifyToken(token, requester);
    if (authorizationId !== '' && authorizationId !== claims.subject) {
      throw new LoginRefusal('malformed', "the authorization id differs from the token's subject");
    }
    return { reply: NO_REPLY, identity: this.byClaims(claims), expiresAtMs: claims.expiresAtMs };
  }

  /** Takes the first of the mechanisms for which the user has a credential. */
  private claimOf(login: string, mechanisms: readonly ScramMechanism[]): Claim {
    if (login.length > LOGIN_LENGTH_MAX) {
      throw new LoginRefusal('malformed', `the user name is longer than ${LOGIN_LENGTH_MAX} characters`);
    }
    // Made for every user, so that it costs an unknown one no more time.
    const decoy = decoyCredential(this.parts.loginKey, mechanisms[0]!, login);
    const identity = Identity.ofLogin(this.parts.tenants, login);
    for (const mechanism of mechanisms) {
      const credential = identity?.record?.credentials[mechanism];
      if (credential !== undefined) return { identity, mechanism, credential };
    }
    return { identity: undefined, mechanism: mechanisms[0]!, credential: decoy };
  }
}

function confirmed({ identity, mechanism, credential }: Claim, isRight: boolean): Identity {
  // The name is left out of the message: it may be a password, typed into the wrong field.
  if (identity === undefined) throw new LoginRefusal('unknown_user', 'no such user has a password for this mechanism');
  identity.needsCredentials = true;
  // The user may have been removed, or given a new password, since the claim was looked up.
  if (isRight && identity.refresh() && identity.record?.credentials[mechanism]?.storedKey === credential.storedKey) {
    return identity;
  }
  throw new LoginRefusal('wrong_password', `the password of ${identity.user} is wrong`, identity.tenant);
}
