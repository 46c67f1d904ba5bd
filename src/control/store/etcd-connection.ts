import { isIP } from 'node:net';
import { checkServerIdentity } from 'node:tls';
import { Channel, ChannelCredentials, type ClientOptions } from '@grpc/grpc-js';
import {
  Etcd3,
  type IOptions,
  type IRangeRequest,
  type IRangeResponse,
  type ITxnRequest,
  type ITxnResponse,
  type IWatchCreateRequest,
  type IWatchResponse,
  type IDuplexStream,
  type IWatchRequest,
} from 'etcd3';
import type { Certificates } from '../../platform/certificates.js';
import { StoreUnavailableError } from './store.js';

interface Call {
  cancel(): void;
}

type Unary<Request, Response> = (
  request: Request,
  options: { deadline: number },
  done: (error: Error | null, response: Response) => void,
) => Call;

interface Stubs {
  KV: { range: Unary<IRangeRequest, IRangeResponse>; txn: Unary<ITxnRequest, ITxnResponse>; close(): void };
  Watch: { watch(): IDuplexStream<IWatchRequest, IWatchResponse>; close(): void };
}

const GRPC_OPTIONS = {
  // A transaction that ran twice would report its own first run as a conflict.
  'grpc.enable_retries': 0,
  // The proxy variables are meant for the internet, and etcd is a neighbour.
  'grpc.enable_http_proxy': 0,
  // A shared pool would hand a new connection the dead socket, or the long backoff, of the one that it replaces.
  'grpc.use_local_subchannel_pool': 1,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_channelz': 0,
  // etcd sends up to 1,000 revisions in one watch reply, whatever their size. The default limit is 4 MB.
  'grpc.max_receive_message_length': -1,
};

/** etcd3's own calls retry, trip a circuit breaker and cannot be cancelled, so we use the gRPC stubs beneath them. */
class Client extends Etcd3 {
  stub<Name extends keyof Stubs>(name: Name): Promise<Stubs[Name]> {
    return this.pool.withConnection(name, ({ client }) => client as unknown as Stubs[Name]);
  }
}

function credentialsOf({ options: { ca, key, cert } }: Certificates): IOptions['credentials'] {
  const bytesOf = (pem: string | undefined) => (pem === undefined ? undefined : Buffer.from(pem));
  // The type demands a root certificate, but gRPC falls back on the public authorities.
  return { rootCertificate: bytesOf(ca)!, privateKey: bytesOf(key), certChain: bytesOf(cert) };
}

/**
 * gRPC sends the host as TLS's server name, where an IP address is not allowed, and Node warns of one. So another name
 * is sent, and the certificate must still name the address.
 */
function optionsForAddress(endpoint: string, pem: IOptions['credentials']): ClientOptions {
  const { protocol, hostname } = new URL(endpoint);
  const address = hostname.replaceAll(/[[\]]/g, '');
  if (protocol !== 'https:' || isIP(address) === 0) return {};
  const credentials = ChannelCredentials.createSsl(pem?.rootCertificate, pem?.privateKey, pem?.certChain, {
    checkServerIdentity: (_, certificate) => checkServerIdentity(address, certificate),
  });
  return {
    channelFactoryOverride: (target, _, options) =>
      new Channel(target, credentials, { ...options, 'grpc.ssl_target_name_override': 'etcd.invalid' }),
  };
}

/** A connection to one etcd member. It is never repaired: after any trouble it is closed and another is opened. */
export class EtcdConnection {
  /** Why the connection was closed. */
  failure: StoreUnavailableError | undefined;
  private readonly calls = new Set<Call>();

  private constructor(
    readonly endpoint: string,
    private readonly stubs: Stubs,
  ) {}

  /** Nothing is sent until the first call. */
  static async open(endpoint: string, tls: Certificates | undefined): Promise<EtcdConnection> {
    const credentials = tls && credentialsOf(tls);
    const grpcOptions = { ...GRPC_OPTIONS, ...optionsForAddress(endpoint, credentials) };
    const client = new Client({ hosts: endpoint, grpcOptions, credentials });
    return new EtcdConnection(endpoint, { KV: await client.stub('KV'), Watch: await client.stub('Watch') });
  }

  range(request: IRangeRequest, timeoutMs: number): Promise<IRangeResponse> {
    return this.call((options, done) => this.stubs.KV.range(request, options, done), timeoutMs);
  }

  txn(request: ITxnRequest, timeoutMs: number): Promise<ITxnResponse> {
    return this.call((options, done) => this.stubs.KV.txn(request, options, done), timeoutMs);
  }

  /** If the stream breaks, the connection closes itself and calls `onBroken`. */
  watch(request: IWatchCreateRequest, onReply: (reply: IWatchResponse) => void, onBroken: () => void): void {
    if (this.failure !== undefined) throw this.failure;
    const stream = this.stubs.Watch.watch();
    this.calls.add(stream);
    const broken = (reason: string): void => {
      this.close(reason);
      onBroken();
    };
    stream.on('data', (reply) => {
      if (this.failure === undefined) onReply(reply);
    });
    stream.on('error', (error) => broken(error.message));
    stream.on('end', () => broken('the watch ended'));
    stream.write({ create_request: request });
  }

  /** Fails the calls that are in flight. */
  close(reason: string): void {
    if (this.failure !== undefined) return;
    this.failure = this.unavailable(reason);
    for (const call of this.calls) call.cancel();
    this.stubs.KV.close();
    this.stubs.Watch.close();
  }

  private call<Response>(
    start: (options: { deadline: number }, done: (error: Error | null, response: Response) => void) => Call,
    timeoutMs: number,
  ): Promise<Response> {
    if (this.failure !== undefined) return Promise.reject(this.failure);
    return new Promise((resolve, reject) => {
      const call = start({ deadline: Date.now() + timeoutMs }, (error, response) => {
        this.calls.delete(call);
        if (error === null) resolve(response);
        else reject(this.failure ?? this.unavailable(error.message));
      });
      this.calls.add(call);
    });
  }

  private unavailable(reason: string): StoreUnavailableError {
    return new StoreUnavailableError(`etcd at ${this.endpoint}: ${reason}`);
  }
}
