import type { ApiCodec } from '../../../../wire/codec.js';
import { Reader } from '../../../../wire/reader.js';
import { Writer } from '../../../../wire/writer.js';
import { defaultSettings, type Settings } from '../../../config/settings.js';
import { AssignmentWriter } from '../../../control/assignment-writer.js';
import { MetadataRig } from '../../../control/testing/metadata-rig.js';
import { TopicCatalog } from '../../../control/topics.js';
import type { PartitionInfo } from '../../../control/view.js';
import { Access } from '../../../service/access.js';
import { Audit } from '../../../service/audit.js';
import { ClusterService } from '../../../service/cluster.js';
import { ConfigService } from '../../../service/configs.js';
import { MoveService } from '../../../service/moves.js';
import { NodeService } from '../../../service/nodes.js';
import { ProducerService } from '../../../service/producers.js';
import { TopicService } from '../../../service/topics.js';
import { silentLogger } from '../../../telemetry/logger.js';
import { Metrics } from '../../../telemetry/metrics.js';
import { ANONYMOUS, operatorIn } from '../../../tenancy/principal.js';
import type { Api, RequestContext } from '../../api.js';

export const ELECTION_MS = 50;

export function versionsOf({ versions: { min, max } }: { versions: { min: number; max: number } }): number[] {
  return Array.from({ length: max - min + 1 }, (_, at) => min + at);
}

/** By default three nodes in three zones. A first election, and a handover, take `ELECTION_MS`. */
export class AdminRig extends MetadataRig {
  elects = true;

  constructor(zones?: readonly string[]) {
    super(zones);
    this.connect().view.subscribe(({ partitions }) => {
      for (const partition of partitions) {
        if (partition.revision === 0) this.electSoon(partition);
      }
    });
  }

  private readonly electSoon = (partition: PartitionInfo): void => {
    if (this.elects) this.clock.after(ELECTION_MS, () => void this.elect(partition));
  };

  node(nodeId = 0, overrides: Partial<Settings> = {}) {
    const settings = defaultSettings({ 'etcd.endpoints': ['http://127.0.0.1:1'], 'node.id': nodeId, ...overrides });
    const connection = this.connect();
    const access = new Access({ view: connection.view, settings });
    const parts = {
      ...connection,
      access,
      nodeId,
      settings,
      metrics: new Metrics(),
      logger: silentLogger,
      audit: new Audit(silentLogger),
    };
    const writer = new AssignmentWriter(parts.store, parts.view, this.clock, (error) => {
      throw error;
    });
    const catalog = new TopicCatalog(parts);
    const services = {
      access,
      moves: new MoveService({ ...parts, writer, requestHandover: this.electSoon, isStopped: () => false }),
      nodes: new NodeService(parts),
      topics: new TopicService({ ...parts, catalog }),
      configs: new ConfigService({ ...parts, catalog, syncPeers: () => Promise.resolve() }),
      cluster: new ClusterService(parts),
      producers: new ProducerService(parts),
    };

    /** Returns a function that sends a request, and gets its reply, through the bytes of one version. */
    const client = <Request, ResponseInput, RequestInput, Response>(
      codec: ApiCodec<Request, ResponseInput, RequestInput, Response>,
      api: Api<Request, ResponseInput>,
      { version = codec.versions.max, principal = ANONYMOUS, listenerIndex = 0 } = {},
    ) => {
      const context = { version, principal, listenerIndex, clientId: 'test', clientHost: '127.0.0.1', services };
      return async (request: RequestInput): Promise<Response> => {
        const [sent, answered] = [new Writer(), new Writer()];
        codec.encodeRequest(sent, request, version);
        const decoded = codec.decodeRequest(new Reader(sent.finish()), version);
        codec.encodeResponse(answered, await this.finish(api.handle(decoded, context as RequestContext)), version);
        return codec.decodeResponse(new Reader(answered.finish()), version);
      };
    };

    const create = (name: string, numPartitions = 1, principal = ANONYMOUS, configs: Record<string, string> = {}) => {
      const entries = Object.entries(configs).map(([key, value]) => ({ name: key, value }));
      const topic = { name, numPartitions, replicationFactor: -1, assignments: [], configs: entries };
      return this.finish(services.topics.create(principal, [topic], { timeoutMs: 1000, validateOnly: false }));
    };
    return { ...parts, services, client, create };
  }
}

/** Has every right, but in another tenant. */
export const STRANGER = operatorIn('other');
