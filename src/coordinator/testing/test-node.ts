import type { ApiCodec } from '../../../wire/codec.js';
import { Reader } from '../../../wire/reader.js';
import { Writer } from '../../../wire/writer.js';
import { defaultSettings, type Settings } from '../../config/settings.js';
import { keys, type NodeRecord, type TopicRecord } from '../../control/records.js';
import { ClusterView } from '../../control/view.js';
import type { Api } from '../../kafka/api.js';
import { type Random, randomUuid } from '../../platform/random.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { Access } from '../../service/access.js';
import { Audit } from '../../service/audit.js';
import { OFFSETS_TOPIC } from '../../service/group-router.js';
import { GroupService } from '../../service/groups.js';
import type { Services } from '../../service/services.js';
import { silentLogger } from '../../telemetry/logger.js';
import { Metrics } from '../../telemetry/metrics.js';
import { DEFAULT_TENANT, operatorIn, type Principal, SYSTEM_TENANT } from '../../tenancy/principal.js';
import { RUNTIME_LIMITS, type RuntimeLimits } from '../runtime-limits.js';
import { type FakeLeadership, FakeLog } from './fake-log.js';
import { type Pending, watch } from './pending.js';

export const THIS_NODE: NodeRecord = {
  nodeId: 0,
  processId: 1,
  zone: null,
  listeners: [{ host: '127.0.0.1', port: 19_092 }],
  peer: null,
};

export interface Caller {
  readonly version?: number;
  /** By default, one with every right in `tenant`. */
  readonly principal?: Principal;
  readonly tenant?: string;
  readonly clientId?: string;
}

/** The group service over one fake partition, with a topic `orders`, spoken to through handlers and codecs. */
export class TestNode {
  readonly clock = new ManualClock();
  readonly view = new ClusterView(this.clock);
  readonly access = new Access({ view: this.view, settings: defaultSettings() });
  readonly metrics = new Metrics();
  readonly log = new FakeLog();
  readonly service: GroupService;
  readonly ordersId: string;
  leadership: FakeLeadership;
  /** Whom this node takes for the leader of the offsets partition. */
  leader: NodeRecord | undefined = THIS_NODE;
  reachesStore = true;
  onSyncView = (): void => {};
  private drawCount = 0;
  private readonly random: Random = {
    bytes: (length) => {
      const bytes = Buffer.alloc(length);
      bytes.writeUInt32BE(++this.drawCount);
      return bytes;
    },
  };

  constructor(settings: Partial<Settings> = {}, limits: Partial<RuntimeLimits> = {}) {
    this.createTopic(OFFSETS_TOPIC, 1, SYSTEM_TENANT);
    this.ordersId = this.createTopic('orders', 4);
    this.service = new GroupService({
      access: this.access,
      view: this.view,
      membership: {
        leaderOf: () => this.leader,
        liveNodes: () => [THIS_NODE],
        controllerId: () => THIS_NODE.nodeId,
        hears: () => true,
        acceptsReplicas: () => true,
        inSyncNodeIds: () => [THIS_NODE.nodeId],
      },
      syncView: async () => this.onSyncView(),
      confirmView: async () => {
        if (this.reachesStore) this.onSyncView();
        return this.reachesStore;
      },
      settings: defaultSettings({ 'group.initial.rebalance.delay.ms': 0, ...settings }),
      clock: this.clock,
      random: this.random,
      metrics: this.metrics,
      logger: silentLogger,
      audit: new Audit(silentLogger),
      fail: (error) => {
        throw error;
      },
      limits: { ...RUNTIME_LIMITS, ...limits },
    });
    this.leadership = this.log.elect();
    this.service.leadershipListener.began(0, this.leadership);
  }

  createTopic(name: string, partitionCount: number, tenant = DEFAULT_TENANT): string {
    const topicId = randomUuid(this.random);
    const placement = Array.from({ length: partitionCount }, () => [0]);
    const record: TopicRecord = { topicId, tenant, name, config: {}, firstLogId: 0, placement };
    const revision = this.view.revision + 1;
    this.view.change([{ key: keys.topic(tenant, name), value: JSON.stringify(record), revision }]);
    return topicId;
  }

  deleteTopic(name: string): void {
    this.view.change([{ key: keys.topic(DEFAULT_TENANT, name), value: undefined, revision: this.view.revision + 1 }]);
  }

  /** Ends the epoch and begins the next, which has yet to load. */
  reelect(survivorCount = 0): void {
    this.leadership.end();
    this.service.leadershipListener.ended(0);
    this.leadership = this.log.elect(survivorCount);
    this.service.leadershipListener.began(0, this.leadership);
  }

  async failOver(survivorCount = 0): Promise<void> {
    this.reelect(survivorCount);
    await this.clock.settle();
  }

  send<Request, ResponseInput, RequestInput, Response>(
    api: Api<Request, ResponseInput>,
    codec: ApiCodec<Request, ResponseInput, RequestInput, Response>,
    request: NoInfer<RequestInput>,
    {
      version = codec.versions.max,
      tenant = DEFAULT_TENANT,
      principal = operatorIn(tenant),
      clientId = 'app',
    }: Caller = {},
  ): Pending<Response> {
    const frame = new Writer();
    codec.encodeRequest(frame, request, version);
    const handled = api.handle(codec.decodeRequest(new Reader(frame.finish()), version), {
      version,
      clientId,
      clientHost: '127.0.0.1',
      principal,
      listenerIndex: 0,
      services: { access: this.access, groups: this.service } as Services,
    });
    return watch(
      Promise.resolve(handled).then((response) => {
        const writer = new Writer();
        codec.encodeResponse(writer, response, version);
        // Whatever the coordinator kept of the request must have been copied.
        frame.finish().fill(0xff);
        return codec.decodeResponse(new Reader(writer.finish()), version);
      }),
    );
  }
}
