// Turns an Authorization header into a user. Every request is judged by the present view, so a user who is removed, or
// a password that is replaced, is refused from the next request on, also on an open connection.
import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import type { Settings } from '../config/settings.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { Authenticator } from '../service/authentication.js';
import type { Identity } from '../service/identities.js';
import type { Logger } from '../telemetry/logger.js';
import type { CounterFamily, Metrics } from '../telemetry/metrics.js';
import { LoginRefusal } from '../tenancy/login-refusal.js';
import type { TokenClaims } from '../tenancy/tokens.js';
import { addressOf, bearerOf, isSameSecret } from './access.js';

/** A failure keeps its place until its delay is over, which bounds both a host's guesses and the hashes that they cost. */
export const CHECKS_PER_HOST_MAX = 64;
/** How long a connection's token may outlive its signing key. */
const TOKEN_TRUST_MS = 60_000;
const WARNING_GAP_MS = 100;

export interface LoginParts {
  readonly settings: Settings;
  readonly clock: Clock;
  readonly counters: Pick<Metrics, 'counter'>;
  readonly logger: Logger;
}

interface Proof {
  readonly header: string;
  readonly identity: Identity;
  /** Of a token, with the Unix time until which its signature need not be checked again. */
  readonly token?: { readonly claims: TokenClaims; readonly untilMs: number };
}

export class Logins {
  private readonly proofs = new WeakMap<Socket, Proof>();
  /** By host, then by header, so that a storm of one user's requests is one check. */
  private readonly checks = new Map<string, Map<string, Promise<Proof | LoginRefusal>>>();
  private readonly failures: CounterFamily;
  private warnedAtMs = -Infinity;

  constructor(private readonly parts: LoginParts) {
    const labels = ['tenant', 'mechanism', 'reason'];
    this.failures = parts.counters.counter('quorate_failed_logins_total', 'Logins that failed.', labels);
  }

  async identify(request: IncomingMessage, authenticator: Authenticator): Promise<Identity | LoginRefusal | 'crowded'> {
    const { socket } = request;
    const header = request.headers.authorization ?? '';
    const host = addressOf(socket, 'remoteAddress');
    const earlier = this.proofs.get(socket);
    const known = earlier !== undefined && isSameSecret(earlier.header, header) ? earlier : undefined;
    const checks = this.checks.get(host) ?? new Map<string, Promise<Proof | LoginRefusal>>();
    let check = checks.get(header);
    if (check === undefined) {
      // A connection that has proved itself is not turned away because of a neighbour's guesses.
      if (known === undefined && checks.size >= CHECKS_PER_HOST_MAX) return 'crowded';
      check = this.check(request, authenticator, known).finally(() => {
        checks.delete(header);
        if (checks.size === 0) this.checks.delete(host);
      });
      this.checks.set(host, checks.set(header, check));
    }
    const outcome = await check;
    if (outcome instanceof LoginRefusal) {
      this.proofs.delete(socket);
      return outcome;
    }
    this.proofs.set(socket, outcome);
    return outcome.identity;
  }

  private async check(
    request: IncomingMessage,
    authenticator: Authenticator,
    known: Proof | undefined,
  ): Promise<Proof | LoginRefusal> {
    const { clock, settings } = this.parts;
    const startMs = clock.monotonicMs();
    const header = request.headers.authorization ?? '';
    const requester = { host: addressOf(request.socket, 'remoteAddress') };
    const bearer = bearerOf(request);
    try {
      if (bearer === undefined) {
        const { login, password } = readBasic(header);
        return { header, identity: await authenticator.byPassword(login, password, requester) };
      }
      let token = known?.token;
      if (token === undefined || clock.wallMs() >= token.untilMs) {
        const claims = await authenticator.verifyToken(bearer, requester);
        token = { claims, untilMs: Math.min(claims.expiresAtMs, clock.wallMs() + TOKEN_TRUST_MS) };
      }
      return { header, token, identity: authenticator.byClaims(token.claims) };
    } catch (error) {
      if (!(error instanceof LoginRefusal)) throw error;
      this.report(error, bearer === undefined ? 'HTTP-BASIC' : 'HTTP-BEARER', requester.host);
      // Counted from the start, so that how long the check took does not show.
      const restMs = startMs + settings['connection.failed.authentication.delay.ms'] - clock.monotonicMs();
      if (restMs > 0) await sleep(clock, restMs);
      return error;
    }
  }

  private report({ tenant, reason, message }: LoginRefusal, mechanism: string, host: string): void {
    const { clock, logger } = this.parts;
    this.failures.cell(tenant, mechanism, reason).value++;
    if (clock.monotonicMs() - this.warnedAtMs < WARNING_GAP_MS) return;
    this.warnedAtMs = clock.monotonicMs();
    logger.warn({ host, tenant, mechanism, reason: message }, 'refused a login');
  }
}

function readBasic(header: string): { login: string; password: string } {
  const bytes = Buffer.from(/^Basic +([A-Za-z0-9+/]+={0,2})$/i.exec(header)?.[1] ?? '', 'base64');
  const colonAt = bytes.indexOf(':');
  if (colonAt < 0 || !isUtf8(bytes))
    throw new LoginRefusal('malformed', 'the header is neither a bearer token nor Basic with LOGIN:PASSWORD in UTF-8');
  return { login: bytes.toString('utf8', 0, colonAt), password: bytes.toString('utf8', colonAt + 1) };
}
