import type { Address } from '../platform/network.js';
import type { Channel } from './channel.js';
import type { Lane } from './handshake.js';
import type { Heartbeat } from './messages.js';

/** The connections with one other node, and what its heartbeats have said. */
export class Peer {
  /** Unknown until the node's registration has reached us. */
  address: Address | undefined;
  readonly dialed: Record<Lane, Channel | undefined> = { control: undefined, data: undefined, bulk: undefined };
  readonly accepted: Record<Lane, Channel | undefined> = { control: undefined, data: undefined, bulk: undefined };
  /** Those who wait for the handshake of the bulk connection. */
  readonly bulkWaiters: ((channel: Channel | undefined) => void)[] = [];
  /** The latest on the present control connection. */
  heartbeat: Heartbeat | undefined;
  /** Counted in our own ticks, so that a pause of ours is not taken for the peer's silence. */
  silentTicks = 0;
  /** The process that we are in touch with in both directions, if any. */
  heardProcessId: number | undefined;

  constructor(readonly nodeId: number) {}

  /** Returns whether `heardProcessId` changed. */
  reassess(): boolean {
    const processId = this.heartbeat === undefined ? undefined : this.accepted.control?.other?.processId;
    const isWhole =
      this.dialed.control?.other?.processId === processId && this.dialed.data?.other?.processId === processId;
    const before = this.heardProcessId;
    this.heardProcessId = isWhole ? processId : undefined;
    return this.heardProcessId !== before;
  }

  /** Closes every connection but those with the given process. */
  disconnect(reason: string, exceptProcessId?: number): void {
    for (const channel of [...Object.values(this.dialed), ...Object.values(this.accepted)]) {
      if (channel?.other !== undefined && channel.other.processId !== exceptProcessId) channel.close(reason);
    }
  }
}
