import { once } from 'node:events';
import {
  Agent,
  createServer,
  type IncomingHttpHeaders,
  type IncomingMessage,
  request,
  type ServerResponse,
} from 'node:http';
import { freePort, LOOPBACK } from './ports.js';

export interface S3Request {
  readonly method: string;
  /** Without the bucket. */
  readonly key: string;
  readonly headers: IncomingHttpHeaders;
}

export type S3Fault =
  /** The request never reaches the server. */
  | { readonly status: number; readonly code: string; readonly message?: string }
  | 'reset'
  /** It does, and its reply is lost, stops after its first bytes, or has one bit flipped. */
  | 'lose reply'
  | 'cut reply'
  | 'stall reply'
  | 'corrupt reply';

export const SLOW_DOWN: S3Fault = { status: 503, code: 'SlowDown' };

/** Stands between nodes and an S3 server. It passes the Host header on, so signatures stay good. */
export class S3Proxy {
  /** Decides each request's fate. A promise holds the request back meanwhile. */
  fault: ((request: S3Request) => S3Fault | undefined | Promise<S3Fault | undefined>) | undefined;
  /** Called once the server has carried a request out, before its reply goes on. */
  afterwards: ((request: S3Request) => Promise<unknown> | undefined) | undefined;
  readonly endpoint: string;
  readonly #agent = new Agent({ keepAlive: true });
  readonly #server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (incoming, outgoing) => {
    this.#serve(incoming, outgoing).catch(() => outgoing.destroy());
  });

  static async start(serverPort: number): Promise<S3Proxy> {
    const port = await freePort();
    const proxy = new S3Proxy(serverPort, port);
    await once(proxy.#server.listen(port, LOOPBACK), 'listening');
    return proxy;
  }

  private constructor(
    private readonly serverPort: number,
    port: number,
  ) {
    this.endpoint = `http://${LOOPBACK}:${port}`;
  }

  heal(): void {
    this.fault = this.afterwards = undefined;
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
    this.#agent.destroy();
  }

  async #serve(incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const { method = '', url: path = '', headers } = incoming;
    const seen = { method, key: path.replace(/^\/[^/?]*\/?|\?.*$/g, ''), headers };
    const fault = await this.fault?.(seen);
    if (fault === 'reset' || incoming.socket.destroyed) return void outgoing.destroy();
    if (typeof fault === 'object') {
      await once(incoming.resume(), 'end');
      outgoing.writeHead(fault.status, { 'content-type': 'application/xml' });
      return void outgoing.end(`<Error><Code>${fault.code}</Code><Message>${fault.message ?? ''}</Message></Error>`);
    }
    const { expect: _, ...passed } = headers;
    const onward = request({
      host: LOOPBACK,
      port: this.serverPort,
      method,
      path,
      headers: passed,
      agent: this.#agent,
    });
    onward.on('error', () => outgoing.destroy());
    outgoing.on('close', () => outgoing.writableFinished || onward.destroy());
    incoming.pipe(onward);
    const [reply] = (await once(onward, 'response')) as [IncomingMessage];
    reply.on('error', () => outgoing.destroy());
    await this.afterwards?.(seen);
    if (fault === 'lose reply') return void outgoing.destroy();
    outgoing.writeHead(reply.statusCode!, reply.headers);
    if (fault !== undefined && Number(reply.headers['content-length']) > 1 && method === 'GET') {
      await once(reply, 'readable');
      const first = reply.read(1) as Buffer;
      if (fault === 'corrupt reply') first[0]! ^= 1;
      outgoing.write(first, () => fault === 'cut reply' && outgoing.destroy());
      if (fault !== 'corrupt reply') return;
    }
    reply.pipe(outgoing);
  }
}
