import { ErrorCode } from '../../wire/errors.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { checkPlacement, Load, type Placement, type PlacementNode, placeTopic } from './placement.js';
import { type CounterRecord, keys, type TombstoneRecord, type TopicRecord } from './records.js';
import { Refusal } from './refusal.js';
import { type StoreOperation, type StoreTransaction, TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import { collisionKey, type TopicIndex } from './topic-index.js';
import type { ClusterView, Stored, TopicInfo } from './view.js';

export const PARTITIONS_PER_TOPIC_MAX = 25_000;
export const REPLICAS_PER_TOPIC_MAX = 75_000;
export const PARTITIONS_PER_CLUSTER_MAX = 200_000;
export const TOPIC_CONFIG_BYTES_MAX = 32 * 1024;
const LOG_ID_LIMIT = 2 ** 32;

/** The limits above keep a topic's record under 1 MiB, so one more always fits into a transaction of this size. */
const DRAFT_BYTES_MAX = 256 * 1024;
/** A deletion's three operations, and the counter. */
const SPARE_OPERATIONS = 4;

export interface TopicSpec {
  readonly tenant: string;
  readonly name: string;
  readonly config: Readonly<Record<string, string>>;
  readonly partitionCount: number;
  readonly replicaCount: number;
  /** Only if the client chose the nodes itself. */
  readonly placement?: Placement;
}

/**
 * Creations and deletions, decided against the view and gathered into one transaction. Every creation moves the
 * log id counter, so the transaction fails if the view had missed one: names, collisions and limits hold exactly.
 */
export class TopicDraft {
  private readonly expect: { key: string; revision: number }[] = [];
  private readonly apply: StoreOperation[] = [];
  private readonly touched = new Set<string>();
  private readonly load: Load;
  private readonly logIds: Stored<number>;
  private addedPartitions = 0;
  private sizeBytes = 0;

  constructor(
    view: ClusterView,
    private readonly index: TopicIndex,
    private readonly nodes: readonly PlacementNode[],
  ) {
    this.load = new Load(index.load);
    this.logIds = view.counter('log-id');
  }

  get isFull(): boolean {
    return this.apply.length + SPARE_OPERATIONS > TRANSACTION_OPERATIONS_MAX || this.sizeBytes > DRAFT_BYTES_MAX;
  }

  /** A second change to the same name has to wait for the outcome of the first. */
  touches(topic: { tenant: string; name: string }): boolean {
    return this.touched.has(collisionKey(topic.tenant, topic.name));
  }

  create(spec: TopicSpec, topicId: string): TopicRecord | Refusal {
    const placement = this.checkName(spec) ?? this.checkLimits(spec) ?? this.place(spec);
    if (placement instanceof Refusal) return placement;
    const { tenant, name, config } = spec;
    const firstLogId = this.logIds.value + this.addedPartitions;
    const record: TopicRecord = {
      topicId,
      tenant,
      name,
      config,
      firstLogId,
      placement,
      ...(spec.placement && { pinned: true }),
    };
    for (const nodeIds of placement) this.load.add(nodeIds);
    this.addedPartitions += placement.length;
    this.claim(spec, 0);
    this.put(keys.topic(tenant, name), record);
    return record;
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
    const key = keys.counter('log-id');
    const counter: CounterRecord = { next: this.logIds.value + this.addedPartitions };
    return {
      expect: [...expect, { key, revision: this.logIds.revision }],
      apply: [...apply, { put: key, value: JSON.stringify(counter) }],
    };
  }

  private checkName({ tenant, name }: TopicSpec): Refusal | undefined {
    const occupant = this.index.occupant(tenant, name);
    if (occupant === undefined) return undefined;
    if (occupant.name === name) return new Refusal(ErrorCode.TopicAlreadyExists, `Topic '${name}' already exists.`);
    return new Refusal(
      ErrorCode.InvalidTopicException,
      `Topic '${name}' collides with existing topic: ${occupant.name}`,
    );
  }

  private checkLimits({ partitionCount, replicaCount, config }: TopicSpec): Refusal | undefined {
    if (partitionCount > PARTITIONS_PER_TOPIC_MAX) {
      return new Refusal(
        ErrorCode.InvalidPartitions,
        `A topic can have at most ${PARTITIONS_PER_TOPIC_MAX} partitions.`,
      );
    }
    // With more replicas than nodes, placement has the better explanation.
    if (replicaCount <= this.nodes.length && partitionCount * replicaCount > REPLICAS_PER_TOPIC_MAX) {
      return new Refusal(
        ErrorCode.InvalidPartitions,
        `A topic can have at most ${REPLICAS_PER_TOPIC_MAX} replicas in all.`,
      );
    }
    if (Buffer.byteLength(JSON.stringify(config)) > TOPIC_CONFIG_BYTES_MAX) {
      return new Refusal(
        ErrorCode.InvalidConfig,
        `A topic's configs can take at most ${TOPIC_CONFIG_BYTES_MAX} bytes.`,
      );
    }
    const added = this.addedPartitions + partitionCount;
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
    if (placement !== undefined) return checkPlacement(this.nodes, placement) ?? placement;
    const placed = placeTopic(this.nodes, this.load, partitionCount, replicaCount);
    if (!(placed instanceof Refusal) || tenant !== SYSTEM_TENANT) return placed;
    // No node becomes ready without the internal topics, so they go onto closed nodes if they must.
    const opened = this.nodes.map((node) => ({ ...node, closed: undefined }));
    return placeTopic(opened, this.load, partitionCount, replicaCount);
  }

  private claim({ tenant, name }: { tenant: string; name: string }, revision: number): void {
    this.touched.add(collisionKey(tenant, name));
    this.expect.push({ key: keys.topic(tenant, name), revision });
  }

  private put(key: string, record: TopicRecord | TombstoneRecord): void {
    const value = JSON.stringify(record);
    this.sizeBytes += Buffer.byteLength(value);
    this.apply.push({ put: key, value });
  }
}
