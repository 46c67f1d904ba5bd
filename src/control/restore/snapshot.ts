import { type Clock, nextTurn } from '../../platform/clock.js';
import type { Assignment } from '../../replication/assignment.js';
import type { MirrorRecord } from '../mirror-records.js';
import { keys } from '../records.js';
import type { ClusterView } from '../view.js';

export const ENTRIES_PER_TURN = 2000;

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

/** The view as it is at the call, as the JSON of a `Snapshot` with `more` fields. It is encoded over several turns. */
export async function encodeSnapshot(view: ClusterView, clock: Clock, more: object): Promise<Buffer[]> {
  const head = JSON.stringify({ clusterId: view.cluster!.clusterId, revision: view.revision, ...more });
  const records: (readonly [key: string, value: string | Assignment])[] = [...view.texts];
  for (const { topicId, partitions } of view.allTopics()) {
    for (const { index, assignment, revision } of partitions)
      if (revision > 0) records.push([keys.partition(topicId, index), assignment]);
  }
  const chunks = [Buffer.from(`${head.slice(0, -1)},"entries":[`)];
  for (let at = 0; at < records.length; at += ENTRIES_PER_TURN) {
    const entries = records
      .slice(at, at + ENTRIES_PER_TURN)
      .map(([key, value]): Entry => [key, typeof value === 'string' ? value : JSON.stringify(value)]);
    chunks.push(Buffer.from((at === 0 ? '' : ',') + JSON.stringify(entries).slice(1, -1)));
    await nextTurn(clock);
  }
  return [...chunks, Buffer.from(']}')];
}

/** The records that say whose each replica is, where it belongs and how long its data is kept, and what is copied into it. */
export function isInOutline(key: string): boolean {
  return (
    /^(?:nodes|drains|topics|tombstones|counters|configs)\/|^tenants\/[^/]+\/(?:tenant|pool)$/.test(key) ||
    isMirror(key)
  );
}

export function isMirror(key: string): boolean {
  return /^tenants\/[^/]+\/mirrors\//.test(key);
}

/** Of an outline's records, only a mirror's has any. */
export function withoutSecrets([key, value]: Entry): Entry {
  if (!isMirror(key)) return [key, value];
  const mirror = JSON.parse(value) as MirrorRecord;
  const { bootstrap, tls } = mirror.source;
  return [key, JSON.stringify({ ...mirror, source: { bootstrap, tls: tls && { ca: tls.ca } } } satisfies MirrorRecord)];
}
