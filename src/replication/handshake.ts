// Both ends prove that they know the cluster secret without sending it. The dialer proves first, so that a stranger
// who connects learns nothing that it could guess the secret from.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { BadFrameError } from '../platform/network.js';
import type { Random } from '../platform/random.js';
import { PEER_PROTOCOL_VERSION } from './messages.js';

/** Heartbeats and elections have a connection of their own, so that they never queue behind records. So have forwarded requests. */
export type Lane = 'control' | 'data' | 'bulk';

export interface Process {
  readonly nodeId: number;
  readonly processId: number;
}

export interface Credentials extends Process {
  readonly clusterId: string;
  readonly secret: string;
}

export interface Greeting extends Process {
  readonly lane: Lane;
}

interface Claim extends Greeting {
  readonly version: number;
  readonly clusterId: string;
  readonly nonce: string;
}

/** Is given each message that arrives, and returns who is at the other end. */
export type Handshake = Generator<undefined, Greeting, unknown>;

type Send = (message: object) => void;

export function* dial(self: Credentials, lane: Lane, random: Random, send: Send): Handshake {
  const challenge = field(yield, 'challenge');
  const nonce = newNonce(random);
  send(sign(self, lane, nonce, `dial ${challenge}`));
  return verify(self, yield, `accept ${nonce}`);
}

export function* accept(self: Credentials, random: Random, send: Send): Handshake {
  const challenge = newNonce(random);
  send({ challenge });
  const claim = verify(self, yield, `dial ${challenge}`);
  send(sign(self, claim.lane, challenge, `accept ${claim.nonce}`));
  return claim;
}

function newNonce(random: Random): string {
  return random.bytes(16).toString('hex');
}

function sign({ nodeId, processId, clusterId, secret }: Credentials, lane: Lane, nonce: string, context: string) {
  const claim = JSON.stringify({
    version: PEER_PROTOCOL_VERSION,
    clusterId,
    nodeId,
    processId,
    lane,
    nonce,
  } satisfies Claim);
  return { claim, proof: proofOf(secret, context, claim).toString('hex') };
}

function verify(self: Credentials, message: unknown, context: string): Claim {
  const text = field(message, 'claim');
  const proof = Buffer.from(field(message, 'proof'), 'hex');
  const expected = proofOf(self.secret, context, text);
  if (proof.length !== expected.length || !timingSafeEqual(proof, expected)) {
    throw new BadFrameError('the other node has a different cluster secret');
  }
  const claim = JSON.parse(text) as Claim;
  if (claim.version !== PEER_PROTOCOL_VERSION) {
    throw new BadFrameError(`the other node speaks peer protocol ${claim.version}, not ${PEER_PROTOCOL_VERSION}`);
  }
  if (claim.clusterId !== self.clusterId) throw new BadFrameError(`the other node is in cluster ${claim.clusterId}`);
  if (claim.nodeId === self.nodeId) throw new BadFrameError(`the other node also has id ${self.nodeId}`);
  return claim;
}

function proofOf(secret: string, context: string, claim: string): Buffer {
  return createHmac('sha256', secret)
    .update(JSON.stringify([context, claim]))
    .digest();
}

function field(message: unknown, name: string): string {
  const value = (message as Record<string, unknown> | null)?.[name];
  if (typeof value !== 'string') throw new BadFrameError('the other side is not a Quorate node');
  return value;
}
