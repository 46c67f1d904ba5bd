// The client's side of SASL, for a WireClient.
import { randomUUID } from 'node:crypto';
import type { ScramMechanism } from '../../src/tenancy/credentials.js';
import { clientProof, saltPassword } from '../../src/tenancy/scram.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { SaslAuthenticate, type SaslAuthenticateResponse } from '../../wire/generated/sasl-authenticate.js';
import { SaslHandshake } from '../../wire/generated/sasl-handshake.js';
import type { WireClient } from './wire-client.js';

/** `username` is `tenant/user`, or a bare name. The mechanism is PLAIN unless it is given. */
export type SaslLogin =
  { username: string; password: string; mechanism?: 'PLAIN' | ScramMechanism } | { token: string };

/** Resolves to the last reply, which says whether the login succeeded. */
export async function tryLogIn(client: WireClient, login: SaslLogin): Promise<SaslAuthenticateResponse> {
  const mechanism = 'token' in login ? 'OAUTHBEARER' : (login.mechanism ?? 'PLAIN');
  const { errorCode } = await client.send(SaslHandshake, 1, { mechanism });
  if (errorCode !== ErrorCode.None) throw new Error(`the handshake was answered with ${errorName(errorCode)}`);
  const say = (text: string) => client.send(SaslAuthenticate, 2, { authBytes: Buffer.from(text) });
  if ('token' in login) return say(`n,,\u0001auth=Bearer ${login.token}\u0001\u0001`);
  const { username, password } = login;
  if (login.mechanism === undefined || login.mechanism === 'PLAIN') return say(`\0${username}\0${password}`);

  const first = `n=${username.replaceAll('=', '=3D').replaceAll(',', '=2C')},r=${randomUUID()}`;
  const challenge = await say(`n,,${first}`);
  if (challenge.errorCode !== ErrorCode.None) return challenge;
  const [nonce, salt = '', iterations] = String(challenge.authBytes)
    .split(',')
    .map((pair) => pair.slice(2));
  const salted = await saltPassword(login.mechanism, password, Buffer.from(salt, 'base64'), Number(iterations));
  const final = `c=biws,r=${nonce}`;
  const proof = clientProof(login.mechanism, salted, `${first},${String(challenge.authBytes)},${final}`);
  return say(`${final},p=${proof.toString('base64')}`);
}

export async function logIn(client: WireClient, login: SaslLogin): Promise<WireClient> {
  const { errorCode, errorMessage } = await tryLogIn(client, login);
  if (errorCode !== ErrorCode.None) throw new Error(`${errorName(errorCode)}: ${errorMessage}`);
  return client;
}
