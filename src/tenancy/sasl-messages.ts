// What clients send in PLAIN (RFC 4616), SCRAM (RFC 5802) and OAUTHBEARER (RFC 7628). Each reader throws LoginRefusal.
import { isUtf8 } from 'node:buffer';
import { LoginRefusal } from './login-refusal.js';

function malformed(problem: string): never {
  throw new LoginRefusal('malformed', problem);
}

function textOf(message: Buffer): string {
  return isUtf8(message) ? message.toString() : malformed('the SASL message is not UTF-8');
}

function refuseImpersonation(authorizationId: string, login: string): void {
  if (authorizationId !== '' && authorizationId !== login) malformed('the authorization id differs from the user name');
}

export function readPlain(message: Buffer): { login: string; password: string } {
  const [authorizationId = '', login, password, surplus] = textOf(message).split('\0', 4);
  if (!login || !password || surplus !== undefined) malformed('PLAIN needs a user name and a password');
  refuseImpersonation(authorizationId, login);
  return { login, password };
}

function unescapeName(name: string): string {
  if (/=(?!2C|3D)/.test(name)) malformed('a name holds a = that is not written as =3D');
  return name.replaceAll(/=2C|=3D/g, (escape) => (escape === '=2C' ? ',' : '='));
}

export interface ScramFirst {
  readonly login: string;
  readonly nonce: string;
  /** The final message repeats this. */
  readonly header: string;
  /** The rest, with which the transcript begins. */
  readonly bare: string;
}

/** `y` says that the client could bind the channel if we offered it. Extensions after the nonce are ignored. */
const SCRAM_FIRST = /^([ny],(?:a=([^,]*))?,)(n=([^,]+),r=([!-+\--~]+)(?:,.*)?)$/s;

export function readScramFirst(message: Buffer): ScramFirst {
  const [, header = '', authorizationId = '', bare = '', name = '', nonce = ''] =
    SCRAM_FIRST.exec(textOf(message)) ?? malformed('this is not a first SCRAM message without channel binding');
  const login = unescapeName(name);
  refuseImpersonation(unescapeName(authorizationId), login);
  return { login, nonce, header, bare };
}

const SCRAM_FINAL = /^(c=([^,]*),r=([^,]+)(?:,.*)?),p=([^,]+)$/s;

/** `unproved` is the message without its proof, with which the transcript ends. */
export function readScramFinal(
  message: Buffer,
  first: ScramFirst,
  combinedNonce: string,
): { unproved: string; proof: Buffer } {
  const [, unproved = '', binding, nonce, proof = ''] =
    SCRAM_FINAL.exec(textOf(message)) ?? malformed('this is not a final SCRAM message');
  if (binding !== Buffer.from(first.header).toString('base64')) malformed('the SCRAM header has changed');
  // librdkafka before 2.6.1 puts its own nonce in front once more.
  if (nonce !== combinedNonce && nonce !== first.nonce + combinedNonce) malformed('the SCRAM nonce has changed');
  return { unproved, proof: Buffer.from(proof, 'base64') };
}

/** kafkajs puts a stray quotation mark before the authorization id. */
const BEARER_HEADER = /^[ny],(?:"?a=([^,]*))?,$/;

/** Extensions are ignored. */
export function readBearer(message: Buffer): { token: string; authorizationId: string } {
  const [header = '', ...pairs] = textOf(message).split('\u0001');
  const [, authorizationId = ''] = BEARER_HEADER.exec(header) ?? malformed('this is not an OAUTHBEARER message');
  const credentials = pairs.find((pair) => pair.startsWith('auth=')) ?? '';
  const [, token = ''] = /^auth=bearer +(\S+)$/i.exec(credentials) ?? malformed('the message holds no bearer token');
  return { token, authorizationId: unescapeName(authorizationId) };
}
