// The client's side of SASL.
import { randomUUID } from 'node:crypto';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { SaslAuthenticate } from '../../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../../wire/generated/sasl-handshake.js';
import type { SourceLogin } from '../../control/mirror-records.js';
import type { ScramMechanism } from '../../tenancy/credentials.js';
import { inCryptoLane } from '../../tenancy/crypto-lane.js';
import { clientProof, credentialFromSalted, saltPassword, serverSignature } from '../../tenancy/scram.js';
import { type SourceConnection, SourceError } from './connection.js';

/** Fewer would make the proof easy to attack, and more would let a source occupy a thread. */
const ITERATIONS = { min: 4096, max: 100_000 };
const TOKEN_TIMEOUT_MS = 10_000;

type Say = (text: string) => Promise<string>;

/** Resolves to how long the login lasts, or to 0 if it has no end. */
export async function logIn(connection: SourceConnection, login: SourceLogin): Promise<number> {
  const { mechanism } = login;
  const handshake = await connection.send(SaslHandshake, { mechanism }, { min: 1 });
  if (handshake.errorCode !== ErrorCode.None)
    throw new SourceError(`the source does not offer ${mechanism} here`, handshake.errorCode);
  let lifetimeMs = 0;
  const say: Say = async (text) => {
    const reply = await connection.send(SaslAuthenticate, { authBytes: Buffer.from(text) });
    // The source's own message is left out, as it may quote what it was sent.
    if (reply.errorCode !== ErrorCode.None) throw refused(reply.errorCode);
    lifetimeMs = reply.sessionLifetimeMs;
    return String(reply.authBytes);
  };
  if (login.mechanism === 'OAUTHBEARER') {
    const token = 'token' in login ? login.token : await fetchToken(login);
    if ((await say(`n,,\u0001auth=Bearer ${token}\u0001\u0001`)) !== '') throw refused();
  } else if (login.mechanism === 'PLAIN') await say(`\0${login.username}\0${login.password}`);
  else await scram(say, login.mechanism, login.username, login.password);
  return lifetimeMs;
}

function refused(errorCode: number = ErrorCode.SaslAuthenticationFailed): SourceError {
  return new SourceError(`the source refused the login: ${errorName(errorCode)}`, errorCode);
}

async function scram(say: Say, mechanism: ScramMechanism, username: string, password: string): Promise<void> {
  const ownNonce = randomUUID();
  const first = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${ownNonce}`;
  const challenge = await say(`n,,${first}`);
  const [, nonce = '', saltText = '', count] = /^r=([^,]+),s=([^,]+),i=(\d+)/.exec(challenge) ?? [];
  const iterations = Number(count);
  if (!nonce.startsWith(ownNonce) || !(iterations >= ITERATIONS.min && iterations <= ITERATIONS.max))
    throw new SourceError("the source's SCRAM challenge is not valid");
  const salt = Buffer.from(saltText, 'base64');
  const salted = await inCryptoLane(() => saltPassword(mechanism, password, salt, iterations));
  const final = `c=biws,r=${nonce}`;
  const transcript = `${first},${challenge},${final}`;
  const verdict = await say(`${final},p=${clientProof(mechanism, salted, transcript).toString('base64')}`);
  const signature = serverSignature(mechanism, credentialFromSalted(mechanism, salted, salt, iterations), transcript);
  if (verdict.split(',')[0] !== `v=${signature.toString('base64')}`)
    throw new SourceError('the source could not prove that it knows the password');
}

async function fetchToken(grant: Extract<SourceLogin, { tokenUrl: string }>): Promise<string> {
  const { tokenUrl, clientId, clientSecret, scope } = grant;
  const basic = Buffer.from(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`).toString('base64');
  const reply = await fetch(tokenUrl, {
    method: 'POST',
    headers: { authorization: `Basic ${basic}` },
    body: new URLSearchParams({ grant_type: 'client_credentials', ...(scope !== undefined && { scope }) }),
    redirect: 'error',
    signal: AbortSignal.timeout(TOKEN_TIMEOUT_MS),
  }).catch(() => undefined);
  if (reply === undefined) throw new SourceError('the token endpoint cannot be reached');
  const body = (await reply.json().catch(() => null)) as { access_token?: unknown } | null;
  if (reply.ok && typeof body?.access_token === 'string') return body.access_token;
  throw new SourceError(`the token endpoint gave no token (status ${reply.status})`);
}
