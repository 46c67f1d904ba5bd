import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { REPLY_BYTES_HELD_MAX, type Share } from '../tenancy/scheduling/share.js';
import { problem, type Reply } from './reply.js';

export const PIPELINED_READS_MAX = 64;
/** A client that takes none of its reply for this long loses its connection. */
const UNREAD_MS_MAX = 60_000;

/** Bounds the memory of replies that carry messages, for clients that do not read them. */
export class UnreadReplies {
  private readonly pipelined = new WeakMap<Socket, number>();

  async pass(
    share: Pick<Share, 'isClogged' | 'replyBytes'>,
    response: ServerResponse,
    serve: () => Promise<Reply>,
  ): Promise<Reply> {
    const { socket } = response.req;
    // Node hands over pipelined requests all at once. A response gets the socket when the one before it has left.
    if (response.socket === null) {
      if ((this.pipelined.get(socket) ?? 0) >= PIPELINED_READS_MAX)
        return problem(429, `A connection can pipeline at most ${PIPELINED_READS_MAX} reads.`);
      this.countPipelined(socket, 1);
      await new Promise((resolve) => response.once('socket', resolve));
      this.countPipelined(socket, -1);
    }
    if (share.isClogged)
      return problem(
        429,
        `The tenant's clients have left ${REPLY_BYTES_HELD_MAX} bytes of replies unread on this node.`,
      );
    const reply = await serve();
    if (typeof reply.body === 'string' || socket.destroyed) return reply;
    const sizeBytes = reply.body.reduce((sum, { length }) => sum + length, 0);
    share.replyBytes += sizeBytes;
    response.setTimeout(UNREAD_MS_MAX).once('close', () => (share.replyBytes -= sizeBytes));
    return reply;
  }

  private countPipelined(socket: Socket, change: number): void {
    this.pipelined.set(socket, (this.pipelined.get(socket) ?? 0) + change);
  }
}
