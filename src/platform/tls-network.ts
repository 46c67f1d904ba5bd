// Links over TLS. Loaded only by a node that uses it.
import { isIP, type Socket } from 'node:net';
import { connect, TLSSocket } from 'node:tls';
import { type Certificates, subjectOf } from './certificates.js';
import type { HandshakePacer } from './handshake-pacer.js';
import type { Network } from './network.js';
import { listenForLinks, TcpLink } from './tcp-network.js';

export type ClientAuth = 'none' | 'requested' | 'required';

/** Each new link takes the certificates that are current then. A dialed host must be named by its certificate. */
export function tlsNetwork(
  certificates: { readonly current: Certificates },
  clientAuth: ClientAuth,
  pacer?: HandshakePacer,
): Network {
  return {
    listen: (address, accept) =>
      listenForLinks(address, accept, (accepted) => {
        const options = { isServer: true, requestCert: clientAuth !== 'none', rejectUnauthorized: false };
        const secureContext = certificates.current.context;
        const link = new TlsLink(accepted.remoteAddress ?? '', new TLSSocket(accepted, { ...options, secureContext }));
        link.socket.once('secure', () => link.admit(clientAuth));
        if (pacer !== undefined) link.socket.once('close', pacer.enqueue(link.remoteHost, holdInput(link.socket)));
        return link;
      }),

    connect({ host, port }, handler) {
      const options = { host, port, ...(isIP(host) === 0 && { servername: host }), rejectUnauthorized: true };
      const secureContext = certificates.current.context;
      const link = new TlsLink(host, connect({ ...options, secureContext }).setNoDelay());
      link.socket.once('secureConnect', () => (link.isTrusted = true));
      link.handler = handler;
      return link;
    },
  };
}

/**
 * `tls.createServer` hides a socket until its handshake is over, and so from every limit. We make the sockets ourselves,
 * and must then do as it does: ask OpenSSL for its verdict, and listen for the errors of the protocol. Node has only
 * private names for both.
 */
function verdictOn(socket: Socket): Error | null {
  return (socket as Socket & { _handle: { verifyError(): Error | null } })._handle.verifyError();
}
const PROTOCOL_ERROR_EVENT = '_tlsError';

/**
 * Leaves a new socket's input with the kernel until the result is called. Pausing the stream would not stop a handshake,
 * but Node starts no reading on a handle that claims to be reading.
 */
function holdInput(socket: Socket): () => void {
  const handle = (socket as Socket & { _handle: { reading: boolean; readStart(): number } })._handle;
  handle.reading = true;
  return () => {
    if (!socket.destroyed) handle.readStart();
  };
}

class TlsLink extends TcpLink {
  /** No byte reaches the handler before this is set. */
  isTrusted = false;

  constructor(remoteHost: string, socket: TLSSocket) {
    // Node cannot decrypt an accepted socket's bytes into our own memory, so they arrive as a stream's chunks.
    super(remoteHost, () => socket);
    socket.on('data', (chunk: Buffer) => this.take(chunk));
    this.socket.on(PROTOCOL_ERROR_EVENT, (error: Error) => this.failed(error));
  }

  admit(clientAuth: ClientAuth): void {
    if (!this.open) return;
    const certificate = (this.socket as TLSSocket).getPeerX509Certificate();
    const problem = certificate && verdictOn(this.socket);
    if (problem) return this.handler.badFrame(`TLS: the other side's certificate is refused: ${problem.message}`);
    if (certificate === undefined && clientAuth === 'required') {
      return this.handler.badFrame('TLS: the other side sent no certificate');
    }
    this.isTrusted = true;
    this.handler.secured?.(certificate && subjectOf(certificate));
  }

  /** Bytes written straight to the descriptor would bypass the encryption. Loans are therefore always copied. */
  protected override writeAtOnce(): number {
    return 0;
  }

  private take(chunk: Buffer): void {
    if (!this.isTrusted) this.close('data arrived before the TLS handshake was over');
    try {
      if (this.open) this.reader.push(chunk, chunk.length);
    } catch (error) {
      this.refuse(error);
    }
    if (this.reader.paused) this.socket.pause();
  }

  protected override failed(error: NodeJS.ErrnoException & { reason?: string }): void {
    const isOfNetwork = error.syscall !== undefined || error.code === 'ECONNRESET';
    if (this.open && !isOfNetwork) this.handler.badFrame(`TLS: ${error.reason ?? error.message}`);
    super.failed(error);
  }
}
