// Links over TLS. Loaded only by a node that uses it.
import { isIP, type OnReadOpts, Socket, type SocketConstructorOpts } from 'node:net';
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
        const link = new TlsLink(accepted.remoteAddress ?? '', (onread) =>
          withReadBuffer(new TLSSocket(accepted, { ...options, secureContext }), onread),
        );
        link.socket.once('secure', () => link.admit(clientAuth));
        if (pacer !== undefined) link.socket.once('close', pacer.enqueue(link.remoteHost, holdInput(link.socket)));
        return link;
      }),

    connect({ host, port }, handler) {
      const options = { host, port, ...(isIP(host) === 0 && { servername: host }), rejectUnauthorized: true };
      const secureContext = certificates.current.context;
      const link = new TlsLink(host, (onread) => connect({ ...options, secureContext, ...{ onread } }).setNoDelay());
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

/**
 * Node ignores `onread` for a socket that it is asked to wrap. Without it, each 16 KiB gets a buffer of its own, and
 * collecting those takes a third of the CPU. So the socket is given the private fields in which another keeps it.
 */
function withReadBuffer(socket: TLSSocket, onread: OnReadOpts): TLSSocket {
  const model = new Socket({ onread } as SocketConstructorOpts);
  const first = (onread.buffer as () => Buffer)();
  for (const field of Object.getOwnPropertySymbols(model)) {
    const value: unknown = Reflect.get(model, field);
    if (value === onread.buffer || value === onread.callback) Reflect.set(socket, field, value);
    else if (value === true && field.description === 'kBuffer') Reflect.set(socket, field, first);
  }
  (socket as TLSSocket & { _handle: { useUserBuffer(buffer: Buffer): void } })._handle.useUserBuffer(first);
  return socket;
}

class TlsLink extends TcpLink {
  /** No byte reaches the handler before this is set. */
  isTrusted = false;

  constructor(remoteHost: string, openSocket: (onread: OnReadOpts) => TLSSocket) {
    super(remoteHost, openSocket);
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

  /** What was decrypted already still arrives after a pause or a close. */
  protected override read(length: number, buffer: Uint8Array): boolean {
    if (!this.isTrusted) this.close('data arrived before the TLS handshake was over');
    return this.open && super.read(length, buffer);
  }

  protected override failed(error: NodeJS.ErrnoException & { reason?: string }): void {
    const isOfNetwork = error.syscall !== undefined || error.code === 'ECONNRESET';
    if (this.open && !isOfNetwork) this.handler.badFrame(`TLS: ${error.reason ?? error.message}`);
    super.failed(error);
  }
}
