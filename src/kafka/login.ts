import { ErrorCode } from '../../wire/errors.js';
import { ApiVersions } from '../../wire/generated/api-versions.js';
import { SaslAuthenticate, type SaslAuthenticateResponseInput } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake, type SaslHandshakeResponseInput } from '../../wire/generated/sasl-handshake.js';
import { type Listener, usesSasl, usesTls } from '../config/address.js';
import type { Settings } from '../config/settings.js';
import { type Clock, sleep } from '../platform/clock.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { Authenticator, Mechanism, SaslOutcome, SaslStep } from '../service/authentication.js';
import type { Identity } from '../service/identities.js';
import { LoginRefusal } from '../tenancy/login-refusal.js';

const KEYS_BEFORE_LOGIN: readonly number[] = [ApiVersions.key, SaslHandshake.key, SaslAuthenticate.key];
/** The longest login takes five: ApiVersions twice, the handshake, and SCRAM's two. */
const FRAMES_BEFORE_LOGIN_MAX = 16;
/** RFC 7628's verdict on a token. It is Kafka's whole message, so programs look for it there. */
const INVALID_TOKEN_STATUS = '{"status":"invalid_token"}';

const CLOSED = new LoginRefusal('out_of_order', 'the connection has closed');

export interface LoginHost {
  readonly settings: Settings;
  readonly clock: Clock;
  /** Undefined until the node is ready. */
  authenticator(): Authenticator | undefined;
  /** Comes again with each re-authentication. */
  succeeded(login: Login): void;
  refused(login: Login, refusal: LoginRefusal): void;
  /** Closes the connection. */
  expired(login: Login): void;
  broke(login: Login, error: unknown): void;
}

/** How one connection proves who it is, at first and again. A plaintext listener's connections have none. */
export class Login {
  /** Whether requests of any kind may pass. Otherwise each goes through `screen`. */
  isOpen = false;
  /** Until it has first been open. */
  isStranger = true;
  /** No request is read meanwhile. */
  isPaused = false;
  /** The connection closes once it has sent the reply that says so. */
  hasFailed = false;
  /** Stays undefined for an anonymous client over TLS. */
  identity: Identity | undefined;
  mechanism: Mechanism | 'TLS' | undefined;
  /** By the monotonic clock. */
  private expiresAtMs = Infinity;
  private awaitsTls: boolean;
  private certifiedSubject: string | undefined;
  private step: SaslStep | undefined;
  /** After version 0 of the handshake, SASL's messages are whole frames, not requests. */
  private isUnwrapped = false;
  private frameCount = 0;
  private readonly closing = new AbortController();

  constructor(
    readonly link: Link,
    private readonly listener: Listener,
    private readonly host: LoginHost,
  ) {
    this.awaitsTls = usesTls(listener);
    link.frameBytesMax = host.settings['sasl.server.max.receive.size'];
  }

  /** The TLS handshake is over. */
  secured(subject: string | undefined): void {
    this.awaitsTls = false;
    if (usesSasl(this.listener)) return;
    this.mechanism = 'TLS';
    this.link.frameBytesMax = this.host.settings['socket.request.max.bytes'];
    this.certifiedSubject = subject;
    if (subject === undefined) this.open(undefined);
    else this.admitCertificate();
  }

  /** Has no effect unless a certificate waits and the node is ready. */
  admitCertificate(): void {
    const { certifiedSubject: subject, host } = this;
    const authenticator = host.authenticator();
    if (subject === undefined || authenticator === undefined) return;
    this.certifiedSubject = undefined;
    try {
      this.open(authenticator.certified(subject));
    } catch (error) {
      if (!(error instanceof LoginRefusal)) throw error;
      this.hangUp(error);
    }
  }

  /** Says whether the frame may go on to be handled as a request. If not, it has been dealt with here. */
  screen(frame: Buffer): boolean {
    const apiKey = frame.length >= 2 ? frame.readInt16BE(0) : -1;
    const isForLogin = usesSasl(this.listener) && KEYS_BEFORE_LOGIN.includes(apiKey);
    if (this.isStranger && ++this.frameCount > FRAMES_BEFORE_LOGIN_MAX) {
      this.hangUp(new LoginRefusal('out_of_order', `more than ${FRAMES_BEFORE_LOGIN_MAX} requests before a login`));
    } else if (this.isUnwrapped) void this.takeUnwrapped(Buffer.from(frame));
    else if (isForLogin) return true;
    else if (!this.isStranger) this.host.expired(this);
    else this.hangUp(new LoginRefusal('out_of_order', `a request of API ${apiKey} came before a login`));
    return false;
  }

  /** Says whether this was a fault of the login, which has then been dealt with. */
  takesBlameFor(problem: string): boolean {
    if (!this.isStranger) return false;
    this.hangUp(new LoginRefusal(this.awaitsTls ? 'tls_handshake' : 'malformed', problem));
    return true;
  }

  /** As in Kafka, an expired connection stays until it is used: clients log in again only when they have a request. */
  review(nowMs: number): void {
    if (nowMs >= this.expiresAtMs) this.isOpen = false;
  }

  closed(): void {
    // With no reason given, it would build an error and its stack for every connection.
    this.closing.abort(CLOSED);
  }

  handshake(named: string, version: number): SaslHandshakeResponseInput {
    const mechanisms = [...this.host.settings['sasl.enabled.mechanisms']];
    if (!usesSasl(this.listener) || (!this.isStranger && (this.expiresAtMs === Infinity || version === 0))) {
      return { errorCode: ErrorCode.IllegalSaslState };
    }
    if (this.step !== undefined) {
      this.fail(new LoginRefusal('out_of_order', 'a second handshake came during a login'));
      return { errorCode: ErrorCode.IllegalSaslState };
    }
    const mechanism = mechanisms.find((enabled) => enabled === named);
    if (mechanism === undefined) {
      this.fail(new LoginRefusal('unknown_mechanism', `the mechanism is none of ${mechanisms.join(', ')}`));
      return { errorCode: ErrorCode.UnsupportedSaslMechanism, mechanisms };
    }
    const requester = { host: this.link.remoteHost, signal: this.closing.signal };
    this.step = this.host.authenticator()!.firstStep(mechanism, requester);
    this.mechanism = mechanism;
    this.isUnwrapped = version === 0;
    return { mechanisms };
  }

  async authenticate(message: Buffer): Promise<SaslAuthenticateResponseInput> {
    if (this.step === undefined) {
      if (!this.isOpen) this.hangUp(new LoginRefusal('out_of_order', 'SaslAuthenticate came before SaslHandshake'));
      return NO_LOGIN_UNDER_WAY;
    }
    const outcome = await this.advance(this.step, message);
    if (outcome instanceof LoginRefusal) {
      return { errorCode: ErrorCode.SaslAuthenticationFailed, errorMessage: this.explain(outcome) };
    }
    const remainingMs = 'identity' in outcome ? this.expiresAtMs - this.host.clock.monotonicMs() : Infinity;
    const sessionLifetimeMs = remainingMs === Infinity ? 0 : Math.max(1, Math.ceil(remainingMs));
    return { authBytes: outcome.reply, sessionLifetimeMs };
  }

  private explain(refusal: LoginRefusal): string {
    const cause = refusal.isConfidential ? 'invalid credentials' : refusal.message;
    const message = `Authentication failed with SASL mechanism ${this.mechanism}: ${cause}`;
    const isTokenAtFault = refusal.reason === 'bad_token' || refusal.reason === 'unknown_user';
    return this.mechanism === 'OAUTHBEARER' && isTokenAtFault ? `${message} ${INVALID_TOKEN_STATUS}` : message;
  }

  private async takeUnwrapped(message: Buffer): Promise<void> {
    const { link } = this;
    this.isPaused = true;
    try {
      const outcome = await this.advance(this.step!, message);
      if (outcome instanceof LoginRefusal) return link.close('the login failed');
      const prefix = Buffer.alloc(FRAME_PREFIX_BYTES);
      prefix.writeInt32BE(outcome.reply.length);
      link.send(Buffer.concat([prefix, outcome.reply]));
    } catch (error) {
      return this.host.broke(this, error);
    }
    this.isPaused = false;
    link.resume();
  }

  private async advance(step: SaslStep, message: Buffer): Promise<SaslOutcome | LoginRefusal> {
    const { clock, settings } = this.host;
    const startMs = clock.monotonicMs();
    try {
      // The link's own limit is higher by the time of a re-authentication.
      if (message.length > settings['sasl.server.max.receive.size']) {
        throw new LoginRefusal('malformed', 'the SASL message is larger than sasl.server.max.receive.size');
      }
      const outcome = await step(message);
      this.closing.signal.throwIfAborted();
      if ('next' in outcome) this.step = outcome.next;
      else this.complete(outcome.identity, outcome.expiresAtMs);
      return outcome;
    } catch (error) {
      if (this.closing.signal.aborted) return CLOSED;
      if (!(error instanceof LoginRefusal)) throw error;
      if (error.isPassing) this.hangUp(error);
      else this.fail(error);
      // Counted from the start, so that how long the check took does not show.
      const restMs = startMs + settings['connection.failed.authentication.delay.ms'] - clock.monotonicMs();
      if (restMs > 0) await sleep(clock, restMs);
      return error;
    }
  }

  private complete(identity: Identity, credentialEndMs = Infinity): void {
    const { clock, settings } = this.host;
    const earlier = this.identity;
    if (earlier !== undefined && (earlier.tenant !== identity.tenant || earlier.user !== identity.user)) {
      throw new LoginRefusal('changed_identity', 'a connection cannot change its user', earlier.tenant);
    }
    const lifetimeMs = Math.min(settings['connections.max.reauth.ms'] || Infinity, credentialEndMs - clock.wallMs());
    this.expiresAtMs = clock.monotonicMs() + lifetimeMs;
    this.step = undefined;
    this.isUnwrapped = false;
    this.link.frameBytesMax = settings['socket.request.max.bytes'];
    this.open(identity);
  }

  private open(identity: Identity | undefined): void {
    this.identity = identity;
    this.isOpen = true;
    this.isStranger = false;
    this.host.succeeded(this);
  }

  private fail(refusal: LoginRefusal): void {
    if (!this.hasFailed) this.host.refused(this, refusal);
    this.isOpen = false;
    this.isPaused = this.hasFailed = true;
  }

  private hangUp(refusal: LoginRefusal): void {
    this.fail(refusal);
    this.link.close('the login failed');
  }
}

export const NO_LOGIN_UNDER_WAY: SaslAuthenticateResponseInput = {
  errorCode: ErrorCode.IllegalSaslState,
  errorMessage: 'No login is under way: the listener does not use SASL, or the connection has logged in.',
};
