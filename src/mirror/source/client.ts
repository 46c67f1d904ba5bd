import type { ClientCodec } from '../../../wire/client-frames.js';
import type { VersionRange } from '../../../wire/codec.js';
import { Metadata, type MetadataResponse } from '../../../wire/generated/metadata.js';
import type { MirrorRecord, SourceAccess, SourceTls } from '../../control/mirror-records.js';
import type { Clock } from '../../platform/clock.js';
import type { Address, Network } from '../../platform/network.js';
import type { Commons } from '../commons.js';
import { type RequestFor, SourceConnection, SourceError } from './connection.js';
import { logIn } from './login.js';

const LOGIN_SHARE_USED = 0.7;
/** An earlier version would create the topics that it is asked about. */
const METADATA_VERSIONS = { min: 4 };

export interface SourceParts extends Pick<Commons, 'seal' | 'replyMemory'> {
  readonly network: Network;
  readonly clock: Clock;
}

export type SourceTopic = MetadataResponse['topics'][number];

/** An ordinary client of the source. It retries nothing, and every call rejects with SourceError. */
export class SourceClient {
  /** As of the last metadata. */
  brokers: ReadonlyMap<number, Address> = new Map();
  private readonly connections = new Map<string, Promise<SourceConnection>>();
  private readonly opened = new Set<SourceConnection>();
  private access: Promise<SourceAccess> | undefined;
  private network: Promise<Network> | undefined;
  private favourite: Address | undefined;
  private isClosed = false;

  constructor(
    private readonly parts: SourceParts,
    private readonly mirror: Pick<MirrorRecord, 'source' | 'sourceClusterId'>,
  ) {}

  /** Of the named topics, or with null of all. It also refreshes `brokers`. */
  async metadata(names: readonly string[] | null): Promise<MetadataResponse> {
    const request = { topics: names?.map((name) => ({ name })) ?? null, allowAutoTopicCreation: false };
    const reply = await this.sendToAny(Metadata, request, METADATA_VERSIONS);
    this.checkCluster(reply);
    const brokers = reply.brokers.filter(({ host, port }) => host !== '' && port > 0 && port < 2 ** 16);
    if (brokers.length > 0) this.brokers = new Map(brokers.map(({ nodeId, host, port }) => [nodeId, { host, port }]));
    return reply;
  }

  /** Tries the broker that answered last, then the others that are known, then the bootstrap addresses. */
  async sendToAny<Request, Response>(
    codec: ClientCodec<Request, Response>,
    request: RequestFor<NoInfer<Request>>,
    wanted?: Partial<VersionRange>,
  ): Promise<Response> {
    const { favourite, brokers, mirror } = this;
    const addresses = [...(favourite ? [favourite] : []), ...brokers.values(), ...mirror.source.bootstrap];
    let failure = new SourceError('the source has no address');
    for (const address of new Map(addresses.map((each) => [`${each.host}:${each.port}`, each])).values()) {
      try {
        const response = await (await this.connectTo(address, '')).send(codec, request, wanted);
        this.favourite = address;
        return response;
      } catch (error) {
        if (!(error instanceof SourceError) || error.errorCode !== undefined) throw error;
        failure = error;
      }
    }
    throw failure;
  }

  /** To a broker that the last metadata named. */
  async send<Request, Response>(
    nodeId: number,
    codec: ClientCodec<Request, Response>,
    request: RequestFor<NoInfer<Request>>,
    wanted?: Partial<VersionRange>,
  ): Promise<Response> {
    return (await this.connection(nodeId)).send(codec, request, wanted);
  }

  /** A broker answers one request at a time, so those that wait at it need a `lane` of their own. */
  async connection(nodeId: number, lane = ''): Promise<SourceConnection> {
    const address = this.brokers.get(nodeId);
    if (address === undefined) throw new SourceError(`the source's broker ${nodeId} is not known`);
    return this.connectTo(address, lane);
  }

  close(): void {
    this.isClosed = true;
    for (const connection of this.opened) connection.close('the client was closed');
  }

  private async connectTo(address: Address, lane: string): Promise<SourceConnection> {
    const key = `${lane}/${address.host}:${address.port}`;
    const known = this.connections.get(key);
    if (known !== undefined) {
      const connection = await known;
      if (connection.isOpen && this.parts.clock.monotonicMs() < connection.retiresAtMs) return connection;
      connection.retire();
      if (this.connections.get(key) !== known) return this.connectTo(address, lane);
    }
    const opening = this.open(address);
    this.connections.set(key, opening);
    opening.catch(() => this.connections.delete(key));
    return opening;
  }

  private async open(address: Address): Promise<SourceConnection> {
    const { clock, seal, replyMemory } = this.parts;
    const { sourceClusterId } = this.mirror;
    const source = await (this.access ??= seal.open(this.mirror.source));
    const network = source.tls === undefined ? this.parts.network : await (this.network ??= networkOver(source.tls));
    if (this.isClosed) throw new SourceError('the client was closed');
    for (const each of this.opened) if (!each.isOpen) this.opened.delete(each);
    const connection = new SourceConnection(address, network, clock, replyMemory);
    this.opened.add(connection);
    try {
      await connection.greet();
      const lifetimeMs = source.sasl === undefined ? 0 : await logIn(connection, source.sasl);
      if (lifetimeMs > 0) connection.retiresAtMs = clock.monotonicMs() + lifetimeMs * LOGIN_SHARE_USED;
      // At a cutover, the source's names are often pointed at the copy.
      if (sourceClusterId !== undefined)
        this.checkCluster(await connection.send(Metadata, { topics: [] }, METADATA_VERSIONS));
      return connection;
    } catch (error) {
      connection.close('the connection could not be set up');
      throw error;
    }
  }

  private checkCluster({ clusterId }: MetadataResponse): void {
    const { sourceClusterId = clusterId } = this.mirror;
    if (clusterId !== sourceClusterId)
      throw new SourceError(`the address leads to another cluster than ${String(sourceClusterId)}`);
  }
}

async function networkOver({ ca, cert, key }: SourceTls): Promise<Network> {
  const [{ createSecureContext }, { tlsNetwork }] = await Promise.all([
    import('node:tls'),
    import('../../platform/tls-network.js'),
  ]);
  const options = { minVersion: 'TLSv1.2', ca, cert, key } as const;
  try {
    const current = { options, context: createSecureContext(options), expiresAtMs: undefined, authorities: [] };
    return tlsNetwork({ current }, 'none');
  } catch {
    throw new SourceError("the mirror's certificate or key is not valid PEM, or they do not belong together");
  }
}
