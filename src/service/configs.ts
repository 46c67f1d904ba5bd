import { ErrorCode } from '../../wire/errors.js';
import { applyEdits, type ConfigEdit } from '../config/config-edits.js';
import { checkBrokerOverrides, DYNAMIC_SCHEMA, type Overrides } from '../config/dynamic.js';
import { describeClusterDefaults } from '../config/description.js';
import { checkGroupOverrides, describeGroupConfig, GROUP_SCHEMA } from '../config/group-config.js';
import { bare } from '../config/setting-error.js';
import { type ConfigDescription, describeSettings, type Settings } from '../config/settings.js';
import { isVisibleToTenants } from '../config/tenant-visible.js';
import { checkTopicOverrides, describeTopicConfig } from '../config/topic-config.js';
import { TOPIC_SCHEMA } from '../config/topic-schema.js';
import { isFollowed } from '../config/mirrored-config.js';
import { dynamicConfigsOf, settingsInForce } from '../control/dynamic-configs.js';
import { isCopy } from '../control/mirror-records.js';
import { keys, type TopicRecord } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import type { Reconfiguration } from '../control/topics.js';
import { fitsIdLimit, ID_BYTES_MAX } from '../coordinator/groups/limits.js';
import type { Metrics } from '../telemetry/metrics.js';
import type { Principal } from '../tenancy/principal.js';
import { AdminRefusals, RESOURCES_PER_REQUEST_MAX, TOO_MANY_RESOURCES } from './admin-refusals.js';
import { carryOut, distinct } from './bulk-requests.js';
import {
  type ConfigAlteration,
  type ConfigResource,
  ConfigResourceType,
  invalidRequest,
  toEdits,
  unknownTopic,
  unlessInvalid,
} from './config-requests.js';
import { type FenceParts, obeyFenceOrders } from './fence-orders.js';
import { fenceOrderIn } from './mirror-terms.js';
import { checkTopicName } from './topic-requests.js';

/** The requests carry no timeout, and clients give up after 30 s. */
const ALTER_TIMEOUT_MS = 15_000;
/** A tenth of the cluster's limit, so that one tenant cannot leave the others none. */
export const GROUP_CONFIGS_PER_TENANT_MAX = 10_000;

const TOO_MANY_GROUP_CONFIGS = new Refusal(
  ErrorCode.PolicyViolation,
  `At most ${GROUP_CONFIGS_PER_TENANT_MAX} groups of a tenant can have configs.`,
);

export interface ConfigServiceParts extends FenceParts {
  readonly settings: Settings;
  readonly metrics: Metrics;
}

/** Describes and changes configs. Each call first catches up with the store, so it sees changes made through any node. */
export class ConfigService {
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: ConfigServiceParts) {
    this.refusals = new AdminRefusals(parts.metrics);
  }

  /** One answer for each resource, in order. */
  async describe<Resource extends ConfigResource>(
    principal: Principal,
    resources: readonly Resource[],
  ): Promise<{ resource: Resource; outcome: ConfigDescription[] | Refusal }[]> {
    await this.parts.syncView();
    const descriptions = new Map<string, ConfigDescription[]>();
    // Most topics have the same few configs.
    const once = (key: string, describe: () => ConfigDescription[]): ConfigDescription[] =>
      descriptions.get(key) ?? descriptions.set(key, describe()).get(key)!;
    const { access, view, settings } = this.parts;
    const dynamic = dynamicConfigsOf(view, settings);
    const configsOf = ({ resourceType, resourceName }: ConfigResource): ConfigDescription[] | Refusal => {
      if (resources.length > RESOURCES_PER_REQUEST_MAX) return TOO_MANY_RESOURCES;
      const denial = this.authorize(principal, 'DescribeConfigs', { resourceType, resourceName });
      if (denial !== undefined) return denial;
      if (resourceType === ConfigResourceType.Topic) {
        const config = view.topic(principal.tenant, resourceName)?.record.config;
        if (config === undefined) return checkTopicName(resourceName) ?? unknownTopic(resourceName);
        return once(JSON.stringify(config), () => describeTopicConfig(config, settings, dynamic));
      }
      if (resourceType === ConfigResourceType.Group) {
        const key = groupKey(principal.tenant, resourceName);
        return key instanceof Refusal ? key : describeGroupConfig(view.config(key).value, settings);
      }
      if (resourceType !== ConfigResourceType.Broker) return unsupported(resourceType);
      const key = this.brokerKey(resourceName);
      if (key instanceof Refusal) return key;
      return once(key, () => {
        const all =
          key === keys.clusterConfig ? describeClusterDefaults(dynamic.cluster) : describeSettings(settings, dynamic);
        return access.isOperator(principal) ? all : all.filter(({ name }) => isVisibleToTenants(name));
      });
    };
    return resources.map((resource) => ({ resource, outcome: this.refusals.count(principal, configsOf(resource)) }));
  }

  /** How a topic that the caller may describe is tied to another cluster. */
  linkageOf({ tenant }: Principal, { resourceType, resourceName }: ConfigResource): TopicRecord | undefined {
    return resourceType === ConfigResourceType.Topic ? this.parts.view.topic(tenant, resourceName)?.record : undefined;
  }

  /** One answer for each resource, in order. With `replaces`, the configs that a resource does not name are deleted. */
  async alter(
    principal: Principal,
    resources: readonly ConfigAlteration[],
    options: { validateOnly: boolean; replaces: boolean },
  ): Promise<(Refusal | undefined)[]> {
    if (resources.length > RESOURCES_PER_REQUEST_MAX)
      return resources.map(() => this.refusals.count(principal, TOO_MANY_RESOURCES));
    const { validateOnly, replaces } = options;
    const kinds = resources.map((resource) => fenceOrderIn(resource, replaces));
    const orders = kinds.flatMap((order, at) => (order ? { topic: resources[at]!.resourceName, order } : []));
    const others = resources.filter((_, at) => kinds[at] === undefined);
    const fenced = await obeyFenceOrders(this.parts, principal, orders, { validateOnly, timeoutMs: ALTER_TIMEOUT_MS });
    const altered = others.length > 0 ? await this.reconfigure(principal, others, options) : [];
    let [fencedAt, alteredAt] = [0, 0];
    return kinds.map((order) => (order ? this.refusals.count(principal, fenced[fencedAt++]) : altered[alteredAt++]));
  }

  private async reconfigure(
    principal: Principal,
    resources: readonly ConfigAlteration[],
    { validateOnly, replaces }: { validateOnly: boolean; replaces: boolean },
  ): Promise<(Refusal | undefined)[]> {
    const { catalog, audit, syncView } = this.parts;
    await syncView();
    const keyOf = ({ resourceType, resourceName }: ConfigResource): string => `${resourceType}/${resourceName}`;
    const repeats = new Set(distinct(resources, keyOf).flatMap(({ item, repeated }) => (repeated ? keyOf(item) : [])));
    const inForce = settingsInForce(this.parts.view, this.parts.settings);
    let groupCount: number | undefined;
    const isSurplus = ({ resourceType, resourceName }: ConfigResource): boolean => {
      if (resourceType !== ConfigResourceType.Group) return false;
      if (this.parts.view.config(keys.groupConfig(principal.tenant, resourceName)).revision > 0) return false;
      groupCount ??= this.groupConfigsOf(principal).length;
      return groupCount++ >= GROUP_CONFIGS_PER_TENANT_MAX;
    };
    const changes = resources.map((resource) => {
      if (repeats.has(keyOf(resource))) return invalidRequest('Each resource must appear at most once.');
      const edits =
        this.authorize(principal, 'AlterConfigs', resource) ??
        (isSurplus(resource) ? TOO_MANY_GROUP_CONFIGS : toEdits(resource));
      return edits instanceof Refusal ? edits : this.toChange(principal, resource, edits, replaces, inForce);
    });
    const outcomes = await carryOut(changes, (valid) =>
      catalog.reconfigure(valid, validateOnly ? 'rehearse' : ALTER_TIMEOUT_MS),
    );
    return resources.map(({ resourceType, resourceName }, at) => {
      const outcome = this.refusals.count(principal, outcomes(at));
      if (outcome instanceof Refusal) return outcome;
      if (!validateOnly) audit.record(principal, 'configs altered', { resourceType, resourceName, configs: outcome });
      return undefined;
    });
  }

  /** With no types, the resources of every type. */
  async list(principal: Principal, types: readonly number[]): Promise<ConfigResource[] | Refusal> {
    const { access, view, syncView } = this.parts;
    await syncView();
    const denial = access.check(principal, 'DescribeConfigs', 'Cluster');
    if (denial !== undefined) return this.refusals.count(principal, denial);
    const known: readonly number[] = Object.values(ConfigResourceType);
    const unknown = types.find((type) => !known.includes(type));
    if (unknown !== undefined)
      return this.refusals.count(principal, new Refusal(ErrorCode.UnsupportedVersion, `Unknown type ${unknown}.`));
    const listed = (resourceType: number, names: Iterable<string>): ConfigResource[] =>
      types.length > 0 && !types.includes(resourceType)
        ? []
        : Array.from(names, (resourceName) => ({ resourceType, resourceName }));
    const groupIds = this.groupConfigsOf(principal).flatMap(({ groupId, config }) =>
      Object.keys(config).length > 0 ? groupId : [],
    );
    return [
      ...listed(ConfigResourceType.Group, groupIds),
      ...listed(ConfigResourceType.Broker, Array.from(view.nodes.keys(), String)),
      ...listed(
        ConfigResourceType.Topic,
        Array.from(view.topicsOf(principal.tenant), ({ name }) => name),
      ),
    ];
  }

  private authorize(
    principal: Principal,
    operation: 'DescribeConfigs' | 'AlterConfigs',
    { resourceType, resourceName }: ConfigResource,
  ): Refusal | undefined {
    const { access } = this.parts;
    if (resourceType === ConfigResourceType.Topic) return access.check(principal, operation, 'Topic', resourceName);
    if (resourceType === ConfigResourceType.Group) return access.check(principal, operation, 'Group', resourceName);
    return operation === 'AlterConfigs'
      ? access.checkOperator(principal, operation)
      : access.check(principal, operation, 'Cluster');
  }

  private groupConfigsOf({ tenant }: Principal): { groupId: string; config: Overrides }[] {
    const prefix = keys.groupConfigsOf(tenant);
    const found = [];
    for (const [key, { value }] of this.parts.view.configs)
      if (key.startsWith(prefix)) found.push({ groupId: key.slice(prefix.length), config: value });
    return found;
  }

  private toChange(
    { tenant }: Principal,
    { resourceType, resourceName }: ConfigResource,
    edits: readonly ConfigEdit[],
    replaces: boolean,
    settings: Settings,
  ): Reconfiguration | Refusal {
    const revising =
      (
        errorCode: ErrorCode,
        schema: typeof DYNAMIC_SCHEMA,
        check: (config: Overrides, settings: Settings, before: Overrides) => void,
        inherited = settings,
      ) =>
      (before: Overrides): Overrides | Refusal => {
        const after = unlessInvalid(ErrorCode.InvalidConfig, () =>
          applyEdits(replaces ? {} : before, edits, schema, inherited),
        );
        if (after instanceof Refusal) return after;
        return unlessInvalid(errorCode, () => {
          check(after, settings, before);
          return after;
        });
      };
    if (resourceType === ConfigResourceType.Topic) {
      if (resourceName === '') return invalidRequest('Default topic resources are not allowed.');
      const target =
        checkTopicName(resourceName) ?? this.parts.view.topic(tenant, resourceName) ?? unknownTopic(resourceName);
      if (target instanceof Refusal) return target;
      const revise = revising(ErrorCode.InvalidConfig, TOPIC_SCHEMA, checkTopicOverrides);
      return { target, revise: (before) => keepingFollowed(target.record, before, revise(before)) };
    }
    if (resourceType === ConfigResourceType.Group) {
      const target = groupKey(tenant, resourceName);
      if (target instanceof Refusal) return target;
      return { target, revise: revising(ErrorCode.InvalidConfig, GROUP_SCHEMA, checkGroupOverrides) };
    }
    const target =
      resourceType === ConfigResourceType.Broker ? this.brokerKey(resourceName) : unsupported(resourceType);
    if (target instanceof Refusal) return target;
    // The cluster's defaults inherit nothing from the dynamic configs of the node that happens to be asked.
    const inherited = target === keys.clusterConfig ? this.parts.settings : settings;
    return { target, revise: revising(ErrorCode.InvalidRequest, DYNAMIC_SCHEMA, checkBrokerOverrides, inherited) };
  }

  /** The empty name stands for the defaults of all nodes. Only a node itself knows its settings. */
  private brokerKey(name: string): string | Refusal {
    const nodeId = this.parts.settings['node.id'];
    if (name === '') return keys.clusterConfig;
    if (name === String(nodeId)) return keys.brokerConfig(nodeId);
    return invalidRequest(`Unexpected broker id, expected ${nodeId} or empty string, but received ${bare(name)}`);
  }
}

function keepingFollowed(record: TopicRecord, before: Overrides, after: Overrides | Refusal): Overrides | Refusal {
  if (after instanceof Refusal || !isCopy(record)) return after;
  const name = Object.keys({ ...before, ...after }).find((each) => isFollowed(each) && before[each] !== after[each]);
  if (name === undefined) return after;
  return new Refusal(ErrorCode.PolicyViolation, `${name} follows the source until the topic's mirror is promoted.`);
}

/** As in Kafka, a group need not exist to have configs, and they outlast it. */
function groupKey(tenant: string, groupId: string): string | Refusal {
  if (groupId === '') return invalidRequest('Default group resources are not allowed.');
  return fitsIdLimit(groupId)
    ? keys.groupConfig(tenant, groupId)
    : invalidRequest(`A group id can take at most ${ID_BYTES_MAX} bytes.`);
}

function unsupported(resourceType: number): Refusal {
  const name = Object.entries(ConfigResourceType).find(([, type]) => type === resourceType)?.[0] ?? 'unknown';
  return invalidRequest(
    `Resource type ${resourceType} (${name}) is not supported: only topics, brokers and groups have configs.`,
  );
}
