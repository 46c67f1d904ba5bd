import type { Clock, Timer } from '../platform/clock.js';
import { type Address, BadFrameError, type Link, type Network } from '../platform/network.js';
import type { Random } from '../platform/random.js';
import type { Logger } from '../telemetry/logger.js';
import { Channel, type Endpoint } from './channel.js';
import { accept, type Credentials, dial, type Greeting, type Lane } from './handshake.js';
import type { ControlMessage, Notice, Standing } from './messages.js';
import { Peer } from './peer.js';

const TICK_MS = 100;
const HEARTBEAT_TICKS = 2;
const STANDING_LANES: readonly Lane[] = ['control', 'data'];
const LANES: readonly Lane[] = [...STANDING_LANES, 'bulk'];
/** Connections that have not proved anything yet. */
const STRANGERS_MAX = 256;

export interface MeshParts {
  readonly self: Credentials;
  readonly network: Network;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly timeoutMs: number;
  readonly standing: () => Standing;
}

export interface MeshListener {
  /** The endpoint for the data connection over which we lead the peer. */
  leading(nodeId: number, channel: Channel): Endpoint;
  /** The endpoint for the data connection over which the peer leads us. */
  following(channel: Channel): Endpoint;
  /** The endpoint for either end of a bulk connection. */
  forwarding(channel: Channel): Endpoint;
  received(nodeId: number, message: Notice): void;
  /** A peer came or went, or its heartbeat says something new. */
  changed(): void;
}

/** Keeps this node connected to every other, and tells the living from the dead. */
export class Mesh {
  readonly peers = new Map<number, Peer>();
  private readonly handshaking = new Set<Channel>();
  private flushScheduled = false;
  private ticks = 0;
  private readonly timer: Timer;
  private lastComplaint = '';
  private closed = false;

  constructor(
    private readonly parts: MeshParts,
    private readonly listener: MeshListener,
  ) {
    this.timer = parts.clock.every(TICK_MS, () => this.tick());
  }

  /** Whether a connection has been refused, as for a different cluster secret. */
  get hasRefused(): boolean {
    return this.lastComplaint !== '';
  }

  /** For the listener on the peer address. */
  accept(link: Link): Channel {
    const { self, random } = this.parts;
    const channel: Channel = new Channel({
      authenticated: (other) => this.acceptedFrom(channel, other),
      closed: (reason, byUs) => this.lost(channel, channel.other && this.peerOf(channel.other.nodeId), reason, byUs),
    });
    this.handshaking.add(channel);
    channel.start(link, (send) => accept(self, random, send));
    if (this.handshaking.size > STRANGERS_MAX) this.handshaking.values().next().value!.close('too many handshakes');
    return channel;
  }

  /** The address of every other registered node. One that is no longer among them is not dialed again. */
  introduce(addresses: ReadonlyMap<number, Address>): void {
    for (const nodeId of addresses.keys()) this.peerOf(nodeId);
    for (const peer of this.peers.values()) {
      peer.address = addresses.get(peer.nodeId);
      this.connect(peer);
    }
  }

  /** Lost if the peer is not connected: senders repeat what matters. */
  send(nodeId: number, message: ControlMessage): void {
    const channel = this.peers.get(nodeId)?.dialed.control;
    if (channel?.other === undefined) return;
    channel.post(message);
    if (this.flushScheduled) return;
    this.flushScheduled = true;
    this.parts.clock.defer(() => {
      this.flushScheduled = false;
      for (const peer of this.peers.values()) peer.dialed.control?.flush();
    });
  }

  /** It is dialed on first need. Undefined if the peer cannot be reached. */
  bulkChannelTo(nodeId: number): Promise<Channel | undefined> {
    const peer = this.peers.get(nodeId);
    if (peer?.heardProcessId === undefined) return Promise.resolve(undefined);
    this.connect(peer, ['bulk']);
    const channel = peer.dialed.bulk;
    if (channel === undefined || channel.other !== undefined) return Promise.resolve(channel);
    return new Promise((resolve) => peer.bulkWaiters.push(resolve));
  }

  close(): void {
    this.closed = true;
    this.timer.cancel();
    for (const channel of this.handshaking) channel.close('the node is stopping');
    for (const peer of this.peers.values()) peer.disconnect('the node is stopping');
  }

  private peerOf(nodeId: number): Peer {
    const peer = this.peers.get(nodeId) ?? new Peer(nodeId);
    this.peers.set(nodeId, peer);
    return peer;
  }

  private tick(): void {
    const timeoutTicks = this.parts.timeoutMs / TICK_MS;
    for (const channel of this.handshaking) {
      if (++channel.ageTicks > timeoutTicks) channel.close('no answer to the handshake');
    }
    for (const peer of this.peers.values()) {
      if (++peer.silentTicks > timeoutTicks) {
        peer.silentTicks = 0;
        peer.disconnect(`no heartbeat for ${this.parts.timeoutMs} ms`);
      }
      this.connect(peer);
    }
    if (++this.ticks % HEARTBEAT_TICKS !== 0) return;
    this.sendHeartbeats();
    for (const peer of this.peers.values()) {
      peer.dialed.data?.probe();
      peer.dialed.bulk?.probe();
    }
  }

  /** They go out by themselves, but news should not wait. */
  sendHeartbeats(): void {
    const standing = this.parts.standing();
    const hears = [...this.peers.values()].flatMap((peer) => peer.heardProcessId ?? []);
    for (const nodeId of this.peers.keys()) this.send(nodeId, { kind: 'heartbeat', hears, standing });
  }

  private connect(peer: Peer, lanes = STANDING_LANES): void {
    const { self, random, network } = this.parts;
    for (const lane of lanes) {
      if (peer.address === undefined || peer.dialed[lane] !== undefined || this.closed) continue;
      const channel: Channel = new Channel({
        authenticated: (other) => this.dialedTo(peer, channel, other),
        closed: (reason, byUs) => this.lost(channel, peer, reason, byUs),
      });
      peer.dialed[lane] = channel;
      this.handshaking.add(channel);
      channel.start(network.connect(peer.address, channel), (send) => dial(self, lane, random, send));
    }
  }

  private dialedTo(peer: Peer, channel: Channel, other: Greeting): Endpoint {
    if (other.nodeId !== peer.nodeId) throw new BadFrameError(`node ${other.nodeId} answers at this node's address`);
    this.handshaking.delete(channel);
    peer.disconnect('the peer has restarted', other.processId);
    if (other.lane === 'bulk') {
      for (const resolve of peer.bulkWaiters.splice(0)) resolve(channel);
      return this.listener.forwarding(channel);
    }
    const endpoint = other.lane === 'data' ? this.listener.leading(peer.nodeId, channel) : this.controlEndpoint(peer);
    this.sendHeartbeats();
    this.reassess(peer, 'connected');
    return endpoint;
  }

  private acceptedFrom(channel: Channel, other: Greeting): Endpoint {
    const peer = this.peerOf(other.nodeId);
    this.handshaking.delete(channel);
    peer.disconnect('the peer has restarted', other.processId);
    peer.accepted[other.lane]?.close('replaced by a new connection');
    peer.accepted[other.lane] = channel;
    peer.silentTicks = 0;
    this.connect(peer);
    if (other.lane === 'bulk') return this.listener.forwarding(channel);
    return other.lane === 'data' ? this.listener.following(channel) : this.controlEndpoint(peer);
  }

  private controlEndpoint(peer: Peer): Endpoint {
    return {
      message: (message) => this.received(peer, message as ControlMessage),
      entries() {
        throw new BadFrameError('records arrived on the control connection');
      },
      drained() {},
      closed() {},
    };
  }

  private received(peer: Peer, message: ControlMessage): void {
    peer.silentTicks = 0;
    if (message.kind !== 'heartbeat') {
      this.listener.received(peer.nodeId, message);
      return;
    }
    const isNews = JSON.stringify(message) !== JSON.stringify(peer.heartbeat);
    peer.heartbeat = message;
    if (!this.reassess(peer, 'connected') && isNews) this.listener.changed();
  }

  private lost(channel: Channel, peer: Peer | undefined, reason: string, byUs: boolean): void {
    this.handshaking.delete(channel);
    // A misconfigured node tries ten times a second, so each complaint is logged once.
    if (byUs && reason !== this.lastComplaint) {
      this.lastComplaint = reason;
      this.parts.logger.warn({ host: channel.link.remoteHost, reason }, 'refused a peer connection');
    }
    if (peer === undefined) return;
    if (peer.accepted.control === channel) peer.heartbeat = undefined;
    if (peer.dialed.bulk === channel) for (const resolve of peer.bulkWaiters.splice(0)) resolve(undefined);
    for (const lane of LANES) {
      if (peer.dialed[lane] === channel) peer.dialed[lane] = undefined;
      if (peer.accepted[lane] === channel) peer.accepted[lane] = undefined;
    }
    this.reassess(peer, reason);
  }

  private reassess(peer: Peer, reason: string): boolean {
    if (!peer.reassess() || this.closed) return false;
    if (peer.heardProcessId === undefined) this.parts.logger.warn({ peer: peer.nodeId, reason }, 'lost a peer');
    else this.parts.logger.info({ peer: peer.nodeId }, 'reached a peer');
    this.sendHeartbeats();
    this.listener.changed();
    return true;
  }
}
