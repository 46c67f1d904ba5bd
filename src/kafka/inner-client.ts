import { type Loan, piecesOf } from '../../wire/loans.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { Principal } from '../tenancy/principal.js';
import { Connection, type ConnectionHost } from './connection.js';

/** Carries one request from within the cluster through a connection of its own, which has no socket and no login. */
export function exchangeWithin(
  host: ConnectionHost,
  principal: Principal,
  request: Buffer,
  timeoutMs: number,
): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    let isOpen = true;
    let isAccepted = false;
    const finish = (reply?: Buffer): void => {
      if (!isOpen) return;
      isOpen = false;
      timer.cancel();
      host.clock.defer(() => connection.closed());
      resolve(reply);
    };
    const link: Link = {
      remoteHost: '',
      frameBytesMax: request.length,
      backlogBytes: 0,
      receivedBytes: request.length,
      acceptedBytes: 0,
      send(frames: Buffer, owner?: Buffer, loans: readonly Loan[] = []): void {
        finish(Buffer.concat(piecesOf(frames, loans)).subarray(FRAME_PREFIX_BYTES));
        if (owner !== undefined) bufferPool.give(owner);
      },
      resume(): void {
        if (!isOpen || isAccepted) return;
        isAccepted = true;
        isAccepted = connection.frame(request, 0, request.length);
      },
      close: () => finish(),
    };
    const timer = host.clock.after(timeoutMs, finish);
    const connection = new Connection(link, host);
    connection.principal = principal;
    link.resume();
  });
}
