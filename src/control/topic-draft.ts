import { ErrorCode } from '../../wire/errors.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { PartitionQuotas, PARTITIONS_PER_CLUSTER_MAX } from './partition-quota.js';
import {
  checkPlacement,
  isInPool,
  Load,
  type Placement,
  type PlacementNode,
  placeTopic,
  seenFrom,
} from './placement.js';
import { type ConfigRecord, type CounterRecord, keys, type TombstoneRecord, type TopicRecord } from './records.js';
import { checkRoutingKept, type Cutover, openCutovers, withCutovers } from './cutovers.js';
import type { MirrorLink } from './mirror-records.js';
import { Refusal } from './refusal.js';
import { type StoreOperation, type StoreTransaction, TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import { collisionKey, type TopicIndex } from './topic-index.js';
import {
  checkAdded,
  checkConfigSize,
  checkGrowth,
  type GrowthSpec,
  PARTITIONS_PER_TOPIC_MAX,
  REPLICAS_PER_TOPIC_MAX,
  TOO_MANY_REPLICAS,
} from './topic-limits.js';
import type { Stored } from './stored.js';
import type { ClusterView, TopicInfo } from './view.js';

const CONFIG_RECORDS_MAX = 100_000;
const LOG_ID_LIMIT = 2 ** 32;

/** A topic's limits keep its record under 1 MiB, so one more always fits into a transaction of this size. */
const DRAFT_BYTES_MAX = 256 * 1024;
/** A deletion's three operations, and the counter. */
const SPARE_OPERATIONS = 4;

/** A topic, or the key of a record of dynamic configs. */
export type Subject = { readonly tenant: string; readonly name: string } | string;

export interface TopicSpec {
  readonly tenant: string;
  readonly name: string;
  readonly config: Readonly<Record<string, string>>;
  readonly partitionCount: number;
  readonly replicaCount: number;
  /** Only if the client chose the nodes itself. */
  readonly placement?: Placement;
  readonly mirror?: MirrorLink;
  readonly keySeed?: number | undefined;
}

/** What ties a topic to another cluster. What it leaves out stays as it is. */
export type Linkage = Pick<TopicRecord, 'mirror' | 'isFenced' | 'fencedBy'>;

/**
 * Changes to topics and configs, decided against the view and gathered into one transaction. Every new partition moves the
 * log id counter, so the transaction fails if the view had missed one: names, collisions and limits hold exactly.
 */
export class TopicDraft {
  private readonly expect: { key: string; revision: number }[] = [];
  private readonly apply: StoreOperation[] = [];
  private readonly touched = new Set<string>();
  private readonly load: Load;
  private readonly tenantLoads = new Map<string, Load>();
  private readonly logIds: Stored<number>;
  private readonly quotas: PartitionQuotas;
  private addedPartitions = 0;
  private sizeBytes = 0;

  constructor(
    private readonly view: ClusterView,
    private readonly index: TopicIndex,
    private readonly nodes: readonly PlacementNode[],
  ) {
    this.load = new Load(index.load);
    this.logIds = view.counter('log-id');
    this.quotas = new PartitionQuotas(view);
  }

  get isFull(): boolean {
    return this.apply.length + SPARE_OPERATIONS > TRANSACTION_OPERATIONS_MAX || this.sizeBytes > DRAFT_BYTES_MAX;
  }

  /** A second change to the same name has to wait for the outcome of the first. */
  touches(subject: Subject): boolean {
    return this.touched.has(typeof subject === 'string' ? subject : collisionKey(subject.tenant, subject.name));
  }

  create(spec: TopicSpec, topicId: string): TopicRecord | Refusal {
    const placement =
      this.checkName(spec) ??
      checkConfigSize(spec.config) ??
      this.checkLimits(spec, spec.partitionCount) ??
      this.place(spec);
    if (placement instanceof Refusal) return placement;
    const { tenant, name, config } = spec;
    const overQuota = this.quotas.reserve(tenant, placement.length, this.index.partitionCount + this.addedPartitions);
    if (overQuota !== undefined) return overQuota;
    const firstLogId = this.reserve(tenant, placement);
    const record: TopicRecord = {
      topicId,
      tenant,
      name,
      config,
      firstLogId,
      placement,
      ...(spec.placement && { pinned: true }),
      ...(spec.mirror && { mirror: spec.mirror }),
      ...(spec.keySeed !== undefined && { keySeed: spec.keySeed }),
    };
    this.claim(spec, 0);
    this.put(keys.topic(tenant, name), record);
    return record;
  }

  /** The added partitions have as many replicas as the first is meant to have. */
  grow(spec: GrowthSpec, id: number): TopicRecord | Refusal {
    const { topic, partitionCount } = spec;
    const { placement: before, growths = [] } = topic.record;
    const replicaCount = topic.partitions[0]!.assignment.nodeIds.length;
    const addedCount = partitionCount - before.length;
    const nodes = this.nodesOf(topic.tenant);
    const added =
      checkGrowth(spec) ??
      this.checkLimits({ partitionCount, replicaCount }, addedCount) ??
      checkAdded(nodes, spec.placement ?? [], before.length, replicaCount) ??
      spec.placement ??
      placeTopic(nodes, this.load, addedCount, replicaCount, {
        existing: topic.partitions.map(({ assignment }) => assignment.nodeIds),
        tenantLoad: this.loadOf(topic.tenant),
      });
    if (added instanceof Refusal) return added;
    const placement = [...before, ...added];
    // Partitions may have been given fewer replicas since they were placed, and the record keeps the first placement.
    if (placement.reduce((sum, nodeIds) => sum + nodeIds.length, 0) > REPLICAS_PER_TOPIC_MAX) return TOO_MANY_REPLICAS;
    const cutovers = openCutovers(topic.record);
    if (cutovers instanceof Refusal) return cutovers;
    const overQuota = this.quotas.reserve(topic.tenant, addedCount, this.index.partitionCount + this.addedPartitions);
    if (overQuota !== undefined) return overQuota;
    const growth = {
      id,
      firstIndex: before.length,
      firstLogId: this.reserve(topic.tenant, added),
      ...(spec.placement && { pinned: true }),
      ...cutovers,
    };
    return this.replace(topic, { ...topic.record, placement, growths: [...growths, growth] });
  }

  recordCutovers(topic: TopicInfo, found: readonly Cutover[]): TopicRecord {
    return this.replace(topic, withCutovers(topic.record, found));
  }

  relink(topic: TopicInfo, linkage: Linkage): TopicRecord {
    return this.replace(topic, { ...topic.record, ...linkage });
  }

  /** Even an unchanged config is written, which proves that the view it was derived from was current. */
  configure(target: TopicInfo | string, config: ConfigRecord): Refusal | undefined {
    const refusal = checkConfigSize(config);
    if (refusal !== undefined) return refusal;
    if (typeof target !== 'string') {
      const objection = checkRoutingKept(target.record.config, config);
      if (objection === undefined) this.replace(target, { ...target.record, config });
      return objection;
    }
    const { revision } = this.view.config(target);
    if (revision === 0 && this.view.configs.size >= CONFIG_RECORDS_MAX)
      return new Refusal(
        ErrorCode.PolicyViolation,
        `At most ${CONFIG_RECORDS_MAX} groups and brokers can have configs.`,
      );
    this.touched.add(target);
    this.expect.push({ key: target, revision });
    if (revision > 0 && Object.keys(config).length === 0) this.apply.push({ delete: target });
    else this.put(target, config);
    return undefined;
  }

  delete(topic: TopicInfo): void {
    const { topicId, tenant, name } = topic;
    this.claim(topic, topic.revision);
    this.apply.push({ delete: keys.topic(tenant, name) }, { deletePrefix: keys.partitionsOf(topicId) });
    this.put(keys.tombstone(topicId), { topicId, nodeIds: this.nodes.map(({ nodeId }) => nodeId) });
  }

  /** Undefined if nothing is to change. */
  transaction(): StoreTransaction | undefined {
    const { expect, apply } = this;
    if (this.addedPartitions === 0) return apply.length === 0 ? undefined : { expect, apply };
    const reserving = reservingLogIds(this.logIds, this.addedPartitions);
    return { expect: [...expect, ...reserving.expect], apply: [...apply, ...reserving.apply] };
  }

  private checkName({ tenant, name }: TopicSpec): Refusal | undefined {
    const occupant = this.index.occupant(tenant, name);
    if (occupant === undefined) return undefined;
    if (occupant.name === name) return alreadyExists(name);
    return new Refusal(
      ErrorCode.InvalidTopicException,
      `Topic '${name}' collides with existing topic: ${occupant.name}`,
    );
  }

  private checkLimits(
    { partitionCount, replicaCount }: Pick<TopicSpec, 'partitionCount' | 'replicaCount'>,
    addedCount: number,
  ): Refusal | undefined {
    if (partitionCount > PARTITIONS_PER_TOPIC_MAX) {
      return new Refusal(
        ErrorCode.InvalidPartitions,
        `A topic can have at most ${PARTITIONS_PER_TOPIC_MAX} partitions.`,
      );
    }
    // With more replicas than nodes, placement has the better explanation.
    if (replicaCount <= this.nodes.length && partitionCount * replicaCount > REPLICAS_PER_TOPIC_MAX)
      return TOO_MANY_REPLICAS;
    const added = this.addedPartitions + addedCount;
    if (this.index.partitionCount + added > PARTITIONS_PER_CLUSTER_MAX) {
      return new Refusal(
        ErrorCode.PolicyViolation,
        `The cluster can have at most ${PARTITIONS_PER_CLUSTER_MAX} partitions.`,
      );
    }
    if (this.logIds.value + added > LOG_ID_LIMIT) {
      return new Refusal(
        ErrorCode.PolicyViolation,
        `A cluster can create at most ${LOG_ID_LIMIT} partitions in its life.`,
      );
    }
    return undefined;
  }

  private place({ tenant, placement, partitionCount, replicaCount }: TopicSpec): Placement | Refusal {
    const nodes = this.nodesOf(tenant);
    if (placement !== undefined) return checkPlacement(nodes, placement) ?? placement;
    const own = { tenantLoad: this.loadOf(tenant) };
    const placed = placeTopic(nodes, this.load, partitionCount, replicaCount, own);
    if (!(placed instanceof Refusal) || tenant !== SYSTEM_TENANT) return placed;
    // No node becomes ready without the internal topics, so they go onto closed nodes if they must.
    const opened = nodes.map((node) => (isInPool(node) ? { ...node, closed: undefined } : node));
    return placeTopic(opened, this.load, partitionCount, replicaCount, own);
  }

  private nodesOf(tenant: string): PlacementNode[] {
    return seenFrom(this.view.tenants.poolOf(tenant), this.nodes);
  }

  private loadOf(tenant: string): Load {
    let load = this.tenantLoads.get(tenant);
    if (load === undefined) this.tenantLoads.set(tenant, (load = new Load(this.index.loadOf(tenant))));
    return load;
  }

  /** Returns the first of the log ids that the partitions take. */
  private reserve(tenant: string, placement: Placement): number {
    const firstLogId = this.logIds.value + this.addedPartitions;
    for (const load of [this.load, this.loadOf(tenant)]) for (const nodeIds of placement) load.add(nodeIds);
    this.addedPartitions += placement.length;
    return firstLogId;
  }

  private replace(topic: TopicInfo, record: TopicRecord): TopicRecord {
    this.claim(topic, topic.revision);
    this.put(keys.topic(topic.tenant, topic.name), record);
    return record;
  }

  private claim({ tenant, name }: { tenant: string; name: string }, revision: number): void {
    this.touched.add(collisionKey(tenant, name));
    this.expect.push({ key: keys.topic(tenant, name), revision });
  }

  private put(key: string, record: TopicRecord | TombstoneRecord | ConfigRecord): void {
    const value = JSON.stringify(record);
    this.sizeBytes += Buffer.byteLength(value);
    this.apply.push({ put: key, value });
  }
}

/**
 * For a transaction that must not cross a creation of topics. It fails if the view has missed one, and makes those that
 * are on their way be decided again.
 */
export function stoppingCreations(view: ClusterView): StoreTransaction {
  return reservingLogIds(view.counter('log-id'), 0);
}

function reservingLogIds({ value, revision }: Stored<number>, count: number): StoreTransaction {
  const key = keys.counter('log-id');
  const counter: CounterRecord = { next: value + count };
  return { expect: [{ key, revision }], apply: [{ put: key, value: JSON.stringify(counter) }] };
}

export function alreadyExists(name: string): Refusal {
  return new Refusal(ErrorCode.TopicAlreadyExists, `Topic '${name}' already exists.`);
}
