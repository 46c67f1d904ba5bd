import type { Clock } from '../platform/clock.js';
import { type Assignment, initialAssignment } from '../replication/assignment.js';
import {
  type ClusterRecord,
  type ConfigRecord,
  type DrainRecord,
  type LoginKeyRecord,
  type NodeRecord,
  type PartitionRecord,
  type TombstoneRecord,
  type TopicRecord,
  logRunsOf,
} from './records.js';
import type { StoreChange, StoreEntry, StoreObserver } from './store/store.js';
import { setOrDelete, type Stored } from './stored.js';
import { TenantDirectory } from './tenant-directory.js';
import type { LoginRecord } from './tenant-records.js';

export interface TopicInfo {
  readonly topicId: string;
  readonly tenant: string;
  readonly name: string;
  record: TopicRecord;
  revision: number;
  readonly partitions: PartitionInfo[];
}

export interface PartitionInfo {
  readonly topic: TopicInfo;
  readonly index: number;
  readonly logId: number;
  assignment: Assignment;
  /** 0 until the first election. */
  revision: number;
}

/** What one batch of store changes touched. */
export interface ViewChange {
  readonly nodesChanged: boolean;
  /** Dynamic broker configs alone. A change to a topic's own configs shows in `partitions`. */
  readonly configsChanged: boolean;
  /** New partitions, and those with a new assignment or a changed topic. */
  readonly partitions: ReadonlySet<PartitionInfo>;
  readonly removedTopics: readonly TopicInfo[];
  /** Those that were created or deleted, or of which any record changed. */
  readonly tenants: ReadonlySet<string>;
}

interface PendingChange {
  nodesChanged: boolean;
  configsChanged: boolean;
  readonly partitions: Set<PartitionInfo>;
  readonly removedTopics: TopicInfo[];
  readonly tenants: Set<string>;
}

const NO_CONFIG: Stored<ConfigRecord> = { value: {}, revision: 0 };

/** This node's copy of the metadata store, decoded and indexed. Reading it never waits. */
export class ClusterView implements StoreObserver {
  revision = 0;
  /** The revision at which a topic, a partition or a tenant's pool last changed. */
  placementRevision = 0;
  cluster: ClusterRecord | undefined;
  loginKey: LoginKeyRecord | undefined;
  readonly nodes = new Map<number, Stored<NodeRecord>>();
  readonly drains = new Map<number, Stored<DrainRecord>>();
  readonly tombstones = new Map<string, Stored<TombstoneRecord>>();
  readonly tenants = new TenantDirectory();
  private readonly counters = new Map<string, Stored<number>>();
  readonly configs = new Map<string, Stored<ConfigRecord>>();
  private readonly topicsById = new Map<string, TopicInfo>();
  private readonly topicsByTenant = new Map<string, Map<string, TopicInfo>>();
  private readonly revisionsByKey = new Map<string, number>();
  private readonly textsByKey = new Map<string, string>();
  private readonly listeners = new Set<(change: ViewChange) => void>();

  constructor(private readonly clock: Clock) {}

  topic(tenant: string, name: string): TopicInfo | undefined {
    return this.topicsByTenant.get(tenant)?.get(name);
  }

  /** Another tenant's id is as unknown as one that was never issued. */
  topicById(tenant: string, topicId: string): TopicInfo | undefined {
    const topic = this.topicsById.get(topicId);
    return topic?.tenant === tenant ? topic : undefined;
  }

  topicsOf(tenant: string): Iterable<TopicInfo> {
    return this.topicsByTenant.get(tenant)?.values() ?? [];
  }

  /** Every tenant that has topics, with or without a record of its own, and some that have had. */
  topicOwners(): Iterable<string> {
    return this.topicsByTenant.keys();
  }

  allTopics(): Iterable<TopicInfo> {
    return this.topicsById.values();
  }

  /** False once the topic has been deleted. */
  holds(topic: TopicInfo): boolean {
    return this.topicsById.get(topic.topicId) === topic;
  }

  counter(name: string): Stored<number> {
    return this.counters.get(name) ?? { value: 0, revision: 0 };
  }

  config(key: string): Stored<ConfigRecord> {
    return this.configs.get(key) ?? NO_CONFIG;
  }

  /** 0 if there is no such record. */
  revisionOf(key: string): number {
    return this.revisionsByKey.get(key) ?? 0;
  }

  /** Every record but those of partitions, as the store holds it. */
  get texts(): ReadonlyMap<string, string> {
    return this.textsByKey;
  }

  /** Listeners run in the order in which they subscribed. Returns the function that unsubscribes. */
  subscribe(listener: (change: ViewChange) => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  /** Resolves to true once `condition` holds, looking after every change, or to false after the timeout. */
  until(condition: () => boolean, timeoutMs: number): Promise<boolean> {
    if (condition()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (held: boolean): void => {
        unsubscribe();
        timer.cancel();
        resolve(held);
      };
      const unsubscribe = this.subscribe(() => {
        if (condition()) finish(true);
      });
      const timer = this.clock.after(timeoutMs, () => finish(condition()));
    });
  }

  reset(entries: readonly StoreEntry[], revision: number): void {
    const present = new Set(entries.map((entry) => entry.key));
    const deletions = [...this.revisionsByKey.keys()]
      .filter((key) => !present.has(key))
      .map((key) => ({ key, value: undefined, revision }));
    const puts = entries.filter((entry) => this.revisionsByKey.get(entry.key) !== entry.revision);
    // A partition's record means nothing before its topic's, nor a user's before its tenant's.
    const isOwner = ({ key }: StoreEntry): boolean => /^(topics\/|tenants\/[^/]+\/tenant$)/.test(key);
    this.apply([...deletions, ...puts.filter(isOwner), ...puts.filter((entry) => !isOwner(entry))], revision);
  }

  change(changes: readonly StoreChange[]): void {
    this.apply(changes, changes.at(-1)?.revision ?? this.revision);
  }

  private apply(changes: readonly StoreChange[], revision: number): void {
    const pending: PendingChange = {
      nodesChanged: false,
      configsChanged: false,
      partitions: new Set(),
      removedTopics: [],
      tenants: new Set(),
    };
    for (const change of changes) this.applyOne(change, pending);
    this.revision = revision;
    if (pending.partitions.size > 0 || pending.removedTopics.length > 0) this.placementRevision = revision;
    for (const listener of this.listeners) listener(pending);
  }

  private applyOne({ key, value: text, revision }: StoreChange, pending: PendingChange): void {
    if (text === undefined) this.revisionsByKey.delete(key);
    else this.revisionsByKey.set(key, revision);
    const value: unknown = text === undefined ? undefined : JSON.parse(text);
    const [kind = '', ...path] = key.split('/');
    const [first = '', second = ''] = path;
    if (text === undefined) this.textsByKey.delete(key);
    else if (kind !== 'partitions') this.textsByKey.set(key, text);
    switch (kind) {
      case 'cluster':
        this.cluster = value as ClusterRecord | undefined;
        break;
      case 'login-key':
        this.loginKey = value as LoginKeyRecord | undefined;
        break;
      case 'nodes':
        setOrDelete(this.nodes, Number(first), value as NodeRecord | undefined, revision);
        pending.nodesChanged = true;
        break;
      case 'drains':
        setOrDelete(this.drains, Number(first), value as DrainRecord | undefined, revision);
        break;
      case 'tombstones':
        setOrDelete(this.tombstones, first, value as TombstoneRecord | undefined, revision);
        break;
      case 'counters':
        setOrDelete(this.counters, first, (value as { next: number } | undefined)?.next, revision);
        break;
      case 'configs':
        setOrDelete(this.configs, key, value as ConfigRecord | undefined, revision);
        pending.configsChanged ||= first !== 'groups';
        break;
      case 'tenants':
        this.tenants.apply(first, path.slice(1), value, revision);
        pending.tenants.add(first);
        if (second === 'pool') this.placementRevision = revision;
        break;
      case 'logins':
        setOrDelete(this.tenants.logins, path.join('/'), value as LoginRecord | undefined, revision);
        break;
      case 'topics':
        this.applyTopic(first, second, value as TopicRecord | undefined, revision, pending);
        break;
      case 'partitions': {
        const partition = this.topicsById.get(first)?.partitions[Number(second)];
        if (partition === undefined || value === undefined) break;
        partition.assignment = value as PartitionRecord;
        partition.revision = revision;
        pending.partitions.add(partition);
        break;
      }
    }
  }

  private applyTopic(
    tenant: string,
    name: string,
    record: TopicRecord | undefined,
    revision: number,
    pending: PendingChange,
  ): void {
    let topic = this.topic(tenant, name);
    if (topic !== undefined && topic.topicId !== record?.topicId) {
      this.topicsById.delete(topic.topicId);
      this.topicsByTenant.get(tenant)?.delete(name);
      for (const partition of topic.partitions) pending.partitions.delete(partition);
      pending.removedTopics.push(topic);
      topic = undefined;
    }
    if (record === undefined) return;
    topic ??= this.addTopic(record);
    topic.record = record;
    topic.revision = revision;
    addPartitions(topic);
    for (const partition of topic.partitions) pending.partitions.add(partition);
  }

  private addTopic(record: TopicRecord): TopicInfo {
    const { topicId, tenant, name } = record;
    const topic: TopicInfo = { topicId, tenant, name, record, revision: 0, partitions: [] };
    this.topicsById.set(topicId, topic);
    const topics = this.topicsByTenant.get(tenant) ?? new Map<string, TopicInfo>();
    this.topicsByTenant.set(tenant, topics.set(name, topic));
    return topic;
  }
}

/** Gives the topic the partitions that its record has gained. */
function addPartitions(topic: TopicInfo): void {
  const { record, partitions } = topic;
  const runs = logRunsOf(record);
  for (const [at, { firstIndex, firstLogId, pinned }] of runs.entries()) {
    const endIndex = runs[at + 1]?.firstIndex ?? record.placement.length;
    for (let index = partitions.length; index < endIndex; index++) {
      const assignment = { ...initialAssignment(record.placement[index]!), ...(pinned && { pinned }) };
      partitions.push({ topic, index, logId: firstLogId + index - firstIndex, assignment, revision: 0 });
    }
  }
}
