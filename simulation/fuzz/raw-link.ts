import type { Link, LinkHandler } from '../../src/platform/network.js';
import type { Cluster } from '../cluster.js';
import type { Machine } from '../machine.js';

/** A connection that sends whatever it is given, and keeps what comes back. */
export class RawLink implements LinkHandler {
  readonly link: Link;
  readonly frames: Buffer[] = [];
  isClosed = false;

  constructor(cluster: Cluster, { host }: Machine, port: number) {
    this.link = cluster.clientNetwork.connect({ host, port }, this);
    this.link.frameBytesMax = 2 ** 30;
  }

  frame(buffer: Buffer, start: number, end: number): boolean {
    this.frames.push(Buffer.from(buffer.subarray(start, end)));
    return true;
  }

  badFrame(reason: string): void {
    throw new Error(`the node sent a bad frame: ${reason}`);
  }

  drained(): void {}

  closed(): void {
    this.isClosed = true;
  }
}
