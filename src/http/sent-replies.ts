// Tells from a connection's fate whether a reply reached its client, as far as TCP shows that.
import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

type OnSent = (wasSent: boolean) => void;

export class SentReplies {
  /** By connection, the reply that has left and that no further request has followed. */
  private readonly unconfirmed = new WeakMap<Socket, OnSent | undefined>();

  watch(socket: Socket, response: ServerResponse, onSent: OnSent): void {
    if (!socket.writable) return onSent(false);
    response.once('close', () => {
      const wasSent = response.writableFinished && socket.errored === null;
      onSent(wasSent);
      if (!wasSent) return;
      // A client that closes with bytes unread resets the connection. One that has read all ends it in order.
      if (!this.unconfirmed.has(socket))
        socket.once('error', () => socket.readableEnded || this.unconfirmed.get(socket)?.(false));
      this.unconfirmed.set(socket, onSent);
    });
  }

  /** For each request, since a client asks again on a connection only after it has read the last reply. */
  confirm(socket: Socket): void {
    if (this.unconfirmed.has(socket)) this.unconfirmed.set(socket, undefined);
  }
}
