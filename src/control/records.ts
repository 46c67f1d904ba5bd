// What the metadata store holds. Values are JSON; `ClusterRecord.formatVersion` covers all of them.
import type { Address } from '../platform/network.js';
import type { Assignment } from '../replication/assignment.js';
import type { MirrorLink } from './mirror-records.js';
import type { StoreChange } from './store/store.js';

export const METADATA_FORMAT_VERSION = 1;

export interface ClusterRecord {
  readonly formatVersion: number;
  readonly clusterId: string;
  /** Added to the store's own revisions, once the metadata has come from another store. */
  readonly revisionBase?: number;
  /** The command that has yet to finish filling the store. No node runs meanwhile. */
  readonly filling?: 'restore' | 'grow';
}

/** Random, and told to no client. Every node derives the same made-up SCRAM salts from it, for unknown users. */
export interface LoginKeyRecord {
  readonly key: string;
}

export interface NodeRecord {
  readonly nodeId: number;
  /** Random, and new at every start. */
  readonly processId: number;
  readonly zone: string | null;
  /** Absent on a shared node. */
  readonly pool?: string;
  /** Where clients reach the node, one address for each listener. */
  readonly listeners: readonly Address[];
  /** Null on a single node. */
  readonly peer: Address | null;
  /** On a host's further cores, the node id of its first. */
  readonly hostId?: number;
}

/** Asks that the node be emptied. Apart from the node's own record, which every start replaces. */
export interface DrainRecord {
  readonly nodeId: number;
}

export interface TopicRecord {
  readonly topicId: string;
  readonly tenant: string;
  readonly name: string;
  /** Only what was set on the topic itself. */
  readonly config: Readonly<Record<string, string>>;
  /** Partition `i` is log `firstLogId + i`, unless it was added later. Log ids are never reused, and name a partition on disk and between nodes. */
  readonly firstLogId: number;
  /** Where each partition was first placed, preferred leader first. */
  readonly placement: readonly (readonly number[])[];
  /** The client chose the placement, so every partition starts out pinned. */
  readonly pinned?: boolean;
  /** Oldest first. */
  readonly growths?: readonly Growth[];
  /** Under `key.routing=stable`, in a copy: its source's seed, so that keys keep their partitions in any tenant. */
  readonly keySeed?: number | undefined;
  readonly mirror?: MirrorLink | undefined;
  /** Read-only, because its copy in another cluster has been promoted. */
  readonly isFenced?: boolean | undefined;
  /** The owners of the fences. Read it through `fencesOn`. */
  readonly fencedBy?: readonly string[] | undefined;
}

/** Partitions that were added together. It covers those from `firstIndex` up to the next growth. */
export interface Growth {
  /** Random, so that whoever asked for it can recognise it after an unknown outcome. */
  readonly id: number;
  readonly firstIndex: number;
  readonly firstLogId: number;
  readonly pinned?: boolean;
  /** Under `key.routing=stable`, where the moved shards end in each earlier partition. Null until its leader has said. */
  readonly cutovers?: readonly (number | null)[];
}

/** The dynamic configs of one group or one node, or the defaults of all nodes. */
export type ConfigRecord = Readonly<Record<string, string>>;

/** Absent until the partition's first election, so that creating a topic is one write whatever its size. */
export type PartitionRecord = Assignment;

/**
 * The only thing that lets a node delete a topic's data. It names every node, because a move may race the deletion,
 * and each strikes itself off once it is done.
 */
export interface TombstoneRecord {
  readonly topicId: string;
  readonly nodeIds: readonly number[];
}

/** The first id that has not been handed out. */
export interface CounterRecord {
  readonly next: number;
}

export const keys = {
  cluster: 'cluster',
  loginKey: 'login-key',
  node: (nodeId: number): string => `nodes/${nodeId}`,
  drain: (nodeId: number): string => `drains/${nodeId}`,
  /** Neither a tenant nor a topic name can hold a slash. */
  topic: (tenant: string, name: string): string => `topics/${tenant}/${name}`,
  partitionsOf: (topicId: string): string => `partitions/${topicId}/`,
  partition: (topicId: string, index: number): string => `partitions/${topicId}/${index}`,
  tombstone: (topicId: string): string => `tombstones/${topicId}`,
  clusterConfig: 'configs/cluster',
  brokerConfig: (nodeId: number): string => `configs/brokers/${nodeId}`,
  groupConfigsOf: (tenant: string): string => `configs/groups/${tenant}/`,
  /** The id comes last, because it can hold anything. */
  groupConfig: (tenant: string, groupId: string): string => `configs/groups/${tenant}/${groupId}`,
  counter: (name: 'log-id' | 'producer-id' | 'low-producer-id'): string => `counters/${name}`,
} as const;

/** Null if the changes delete the cluster's record, and undefined if they leave it alone. */
export function clusterIn(changes: readonly StoreChange[]): ClusterRecord | null | undefined {
  const change = changes.findLast(({ key }) => key === keys.cluster);
  return change && (change.value === undefined ? null : (JSON.parse(change.value) as ClusterRecord));
}

/** The stretches of partitions that have consecutive log ids, in order. */
export function logRunsOf({ firstLogId, pinned, growths = [] }: TopicRecord): Omit<Growth, 'id'>[] {
  return [{ firstIndex: 0, firstLogId, pinned }, ...growths];
}
