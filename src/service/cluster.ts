import { ErrorCode } from '../../wire/errors.js';
import { quote } from '../config/setting-error.js';
import { type ConfigDescription, describeSettings, type Settings } from '../config/settings.js';
import { describeTopicConfig } from '../config/topic-config.js';
import type { Membership } from '../control/membership.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView } from '../control/view.js';
import { assert } from '../platform/assert.js';
import type { Clock } from '../platform/clock.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import { AdminRefusals, RESOURCES_PER_REQUEST_MAX, TOO_MANY_RESOURCES } from './admin-refusals.js';
import { checkTopicName, UNKNOWN_NAME } from './topic-requests.js';

/** Kafka's numbers for the things that have configs. */
export const ConfigResourceType = { Topic: 2, Broker: 4 } as const;

/**
 * librdkafka drops the new leaders of a reply that also omits the old leader's node, and takes up to two seconds to
 * ask again. So a node stays listed until clients have had time to move away from it.
 */
export const LISTED_AFTER_DEATH_MS = 3000;

export interface ConfigResource {
  readonly resourceType: number;
  readonly resourceName: string;
}

export interface ClusterServiceParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly metrics: Metrics;
  readonly clock: Clock;
}

export interface NodeDescription {
  readonly nodeId: number;
  readonly zone: string | null;
  readonly host: string;
  readonly port: number;
  readonly live: boolean;
  /** Whether Metadata names it. */
  readonly isListed: boolean;
}

export interface ClusterDescription {
  readonly clusterId: string;
  readonly controllerId: number;
  /** The registered nodes that have the caller's listener, by ascending id. */
  readonly nodes: readonly NodeDescription[];
}

/** Describes the cluster's nodes and the configs in force. */
export class ClusterService {
  private readonly refusals: AdminRefusals;
  private readonly lastLiveMs = new Map<number, number>();

  constructor(private readonly parts: ClusterServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** Call a few times a second. */
  review(): void {
    const { membership, clock } = this.parts;
    for (const { nodeId } of membership.liveNodes()) this.lastLiveMs.set(nodeId, clock.monotonicMs());
  }

  /** Every tenant sees the same nodes. */
  describe(_principal: Principal, listenerIndex: number): ClusterDescription {
    const { view, membership, clock } = this.parts;
    assert(view.cluster !== undefined, 'a client is served before the cluster has an id');
    const liveIds = new Set(membership.liveNodes().map((node) => node.nodeId));
    const nodes = [...view.nodes.values()].flatMap(({ value: { nodeId, zone, listeners } }) => {
      const address = listeners[listenerIndex];
      const live = liveIds.has(nodeId);
      const isListed = live || clock.monotonicMs() - (this.lastLiveMs.get(nodeId) ?? -Infinity) < LISTED_AFTER_DEATH_MS;
      return address === undefined ? [] : { nodeId, zone, host: address.host, port: address.port, live, isListed };
    });
    nodes.sort((a, b) => a.nodeId - b.nodeId);
    return { clusterId: view.cluster.clusterId, controllerId: membership.controllerId(), nodes };
  }

  /** One answer for each resource, in order. */
  async describeConfigs<Resource extends ConfigResource>(
    principal: Principal,
    resources: readonly Resource[],
  ): Promise<{ resource: Resource; outcome: ConfigDescription[] | Refusal }[]> {
    if (resources.some(({ resourceType }) => resourceType === ConfigResourceType.Topic)) await this.parts.syncView();
    return resources.map((resource) => {
      const outcome =
        resources.length > RESOURCES_PER_REQUEST_MAX ? TOO_MANY_RESOURCES : this.configsOf(principal, resource);
      return { resource, outcome: this.refusals.count(principal, outcome) };
    });
  }

  private configsOf(
    { tenant }: Principal,
    { resourceType, resourceName }: ConfigResource,
  ): ConfigDescription[] | Refusal {
    const { nodeId, view, settings } = this.parts;
    switch (resourceType) {
      case ConfigResourceType.Topic: {
        const topic = view.topic(tenant, resourceName);
        if (topic === undefined) return checkTopicName(resourceName) ?? UNKNOWN_NAME;
        return describeTopicConfig(topic.record.config, settings);
      }
      case ConfigResourceType.Broker:
        // The empty name asks for the defaults that were set while the cluster was running, and there are none.
        if (resourceName === '') return [];
        if (resourceName === String(nodeId)) return describeSettings(settings);
        return new Refusal(
          ErrorCode.InvalidRequest,
          `This is broker ${nodeId}, and it cannot describe broker ${quote(resourceName)}.`,
        );
      default:
        return new Refusal(
          ErrorCode.InvalidRequest,
          `Resource type ${resourceType} is not supported: only topics and brokers have configs.`,
        );
    }
  }
}
