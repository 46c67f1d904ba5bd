import type { ClusterView } from '../view.js';

export type Entry = readonly [key: string, value: string];

/** Records of the metadata store, as they were at one revision. */
export interface Snapshot {
  readonly clusterId: string;
  readonly revision: number;
  readonly entries: readonly Entry[];
}

/** What a node's data directory says of one of its replicas. */
export interface Copy {
  readonly logId: number;
  readonly topicId: string;
  readonly partition: number;
  readonly replicaId: number;
  readonly promisedEpoch: number;
  readonly end: { readonly epoch: number; readonly offset: number };
}

/** What a node tells a restore about its data directory. */
export interface NodeReport {
  readonly nodeId: number;
  /** The newest that it has seen. */
  readonly revision: number;
  readonly copies: readonly Copy[];
  readonly outline: Snapshot | undefined;
}

export function snapshotOf(view: ClusterView): Snapshot {
  return { clusterId: view.cluster!.clusterId, revision: view.revision, entries: view.entries(() => true, true) };
}

/** The records that say whose each replica is, where it belongs and how long its data is kept. None is a secret. */
export function isInOutline(key: string): boolean {
  return /^(?:nodes|drains|topics|tombstones|counters|configs)\/|^tenants\/[^/]+\/(?:tenant|pool)$/.test(key);
}
