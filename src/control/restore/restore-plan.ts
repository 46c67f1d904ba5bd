// Works out, from a backup and from what the nodes hold now, the metadata that loses nothing. No I/O.
import { hasStableRouting } from '../../config/topic-config.js';
import { addToList } from '../../platform/lists.js';
import type { Assignment } from '../../replication/assignment.js';
import type { MirrorRecord } from '../mirror-records.js';
import { firstProducerIdOf } from '../producer-ids.js';
import { type CounterRecord, type Growth, keys, logRunsOf, type NodeRecord, type TopicRecord } from '../records.js';
import { type LoginRecord, tenantKeys, type TenantRecord } from '../tenant-records.js';
import { type HeldCopy, restorePartition } from './restored-partition.js';
import { type Entry, isInOutline, isMirror, type NodeReport, type Snapshot } from './snapshot.js';

// Each is far more than a cluster uses up between a node's last note of it and a crash.
const REVISION_MARGIN = 1e9;
const LOG_ID_MARGIN = 1e6;
/** Ten thousand blocks. Every start of a node takes one. */
const PRODUCER_ID_MARGIN = 1e12;

/** Has no users, so that records whose owner is unknown are shown to nobody but an operator. */
export const FOUND_TENANT = 'lost-and-found';
const KEEP_EVERYTHING = { 'cleanup.policy': 'delete', 'retention.ms': '-1', 'retention.bytes': '-1' };

export interface RestorePlan {
  /** Without the cluster's own record. */
  readonly entries: Entry[];
  readonly revisionBase: number;
  /** Each as TENANT/TOPIC, and for partitions with -INDEX after that. */
  readonly findings: {
    readonly topicsCreatedSince: string[];
    readonly topicsDeletedSince: string[];
    readonly topicsWithoutName: string[];
    readonly partitionsWithoutMajority: string[];
    readonly tenantsWithoutUsers: string[];
    readonly mirrorsWithoutLogin: string[];
  };
}

type Records = Map<string, string>;

/**
 * The nodes that a restore must hear from. Those that have reported may know of more than the backup does. A lost host
 * takes its further cores with it.
 */
export function expectedNodeIds(
  backup: Snapshot,
  reports: readonly NodeReport[],
  lostIds: readonly number[] = [],
): number[] {
  return newestOf(backup, reports)
    .entries.filter(([key]) => key.startsWith('nodes/'))
    .flatMap(([key, text]) => {
      const nodeId = Number(key.split('/')[1]);
      const { hostId = nodeId } = JSON.parse(text) as NodeRecord;
      return lostIds.includes(nodeId) || lostIds.includes(hostId) ? [] : nodeId;
    })
    .sort((a, b) => a - b);
}

export function planRestore(backup: Snapshot, reports: readonly NodeReport[], newId: () => string): RestorePlan {
  const newest = newestOf(backup, reports);
  const [old, current] = [new Map(backup.entries), new Map(newest.entries)];
  const records: Records = new Map([
    ...backup.entries.filter(([key]) => isFromBackup(key, old, current)),
    ...newest.entries.filter(([key]) => isInOutline(key)),
  ]);
  const mirrorsWithoutLogin = restoreMirrorLogins(records, old);
  const copiesByTopic = copiesOf(reports);
  let nextLogId = counterIn(records, 'log-id');
  for (const { copies } of reports) for (const { logId } of copies) nextLogId = Math.max(nextLogId, logId + 1);
  nextLogId += LOG_ID_MARGIN;

  const [oldTopics, namedTopics] = [topicsIn(old), topicsIn(records)];
  const nameless = [...copiesByTopic]
    .filter(([topicId]) => !namedTopics.has(topicId) && !records.has(keys.tombstone(topicId)))
    .filter(([, partitions]) => [...partitions.values()].flat().some(({ end }) => end.offset > 0))
    .map(([topicId]) => foundTopic(topicId));
  if (nameless.length > 0) {
    const key = tenantKeys.tenant(FOUND_TENANT);
    const { id = newId() } = read<TenantRecord>(records, key) ?? {};
    records.set(key, JSON.stringify({ id } satisfies TenantRecord));
  }

  const reportedIds = new Set(reports.map(({ nodeId }) => nodeId));
  const partitionsWithoutMajority: string[] = [];
  for (const known of [...namedTopics.values(), ...nameless]) {
    const copies = copiesByTopic.get(known.topicId) ?? new Map<number, HeldCopy[]>();
    const topic = withAllPartitions(known, copies, () => nextLogId++);
    records.set(keys.topic(topic.tenant, topic.name), JSON.stringify(topic));
    const runs = logRunsOf(topic);
    for (const [index, nodeIds] of topic.placement.entries()) {
      const key = keys.partition(topic.topicId, index);
      const { pinned } = runs.findLast(({ firstIndex }) => firstIndex <= index)!;
      const wanted = read<Assignment>(current, key) ?? { nodeIds, pinned };
      const restored = restorePartition({ wanted, backedUp: read(old, key) }, copies.get(index) ?? [], reportedIds);
      records.set(key, JSON.stringify(restored.assignment));
      if (restored.lacksMajority) partitionsWithoutMajority.push(`${nameOf(topic)}-${index}`);
    }
  }

  const firstProducerId = firstProducerIdOf(backup.clusterId);
  const nextProducerId = counterIn(records, 'producer-id');
  if (nextProducerId < firstProducerId)
    records.set(keys.counter('low-producer-id'), JSON.stringify({ next: nextProducerId + PRODUCER_ID_MARGIN }));
  const counters = {
    'log-id': nextLogId,
    'producer-id': Math.max(nextProducerId, firstProducerId) + PRODUCER_ID_MARGIN,
  };
  for (const name of ['log-id', 'producer-id'] as const)
    records.set(keys.counter(name), JSON.stringify({ next: counters[name] } satisfies CounterRecord));
  const missingFrom = (others: ReadonlyMap<string, unknown>, topics: ReadonlyMap<string, TopicRecord>): string[] =>
    [...topics.values()].filter(({ topicId }) => !others.has(topicId)).map(nameOf);
  return {
    entries: [...records],
    revisionBase: Math.max(newest.revision, ...reports.map(({ revision }) => revision)) + REVISION_MARGIN,
    findings: {
      topicsCreatedSince: missingFrom(oldTopics, namedTopics),
      topicsDeletedSince: missingFrom(namedTopics, oldTopics),
      topicsWithoutName: nameless.map(nameOf),
      partitionsWithoutMajority,
      mirrorsWithoutLogin,
      tenantsWithoutUsers: [...current.keys()]
        .flatMap((key) => /^tenants\/([^/]+)\/tenant$/.exec(key)?.[1] ?? [])
        .filter((tenant) => !isSameTenant(tenant, old, current)),
    },
  };
}

function newestOf(backup: Snapshot, reports: readonly NodeReport[]): Snapshot {
  let newest = backup;
  for (const { outline } of reports)
    if (outline?.clusterId === backup.clusterId && outline.revision > newest.revision) newest = outline;
  return newest;
}

/** The users of a tenant that has been deleted must not get into a later one of the same name. */
function isFromBackup(key: string, old: Records, current: Records): boolean {
  if (key === keys.cluster || key.startsWith('partitions/') || isInOutline(key)) return false;
  const tenant = key.startsWith('logins/') ? read<LoginRecord>(old, key)!.tenant : /^tenants\/([^/]+)\//.exec(key)?.[1];
  return tenant === undefined || isSameTenant(tenant, old, current);
}

/** An outline has mirrors without their secrets. Returns those for which the backup has none either, as TENANT/MIRROR. */
function restoreMirrorLogins(records: Records, old: Records): string[] {
  return [...records.keys()].filter(isMirror).flatMap((key) => {
    const [mirror, backedUp] = [read<MirrorRecord>(records, key)!, read<MirrorRecord>(old, key)];
    if (backedUp?.id !== mirror.id) return key.replace(/^tenants\/([^/]+)\/mirrors/, '$1');
    records.set(key, JSON.stringify({ ...mirror, source: backedUp.source } satisfies MirrorRecord));
    return [];
  });
}

/** Tenant `default` has no record at first, and then one with an empty id. */
function isSameTenant(tenant: string, old: Records, current: Records): boolean {
  const idIn = (records: Records): string => read<TenantRecord>(records, tenantKeys.tenant(tenant))?.id ?? '';
  return idIn(old) === idIn(current);
}

/** Adds the partitions that only the nodes' disks know of, under the log ids that they have there. */
function withAllPartitions(
  topic: TopicRecord,
  copies: ReadonlyMap<number, readonly HeldCopy[]>,
  newLogId: () => number,
): TopicRecord {
  const placement = [...topic.placement];
  const growths: Growth[] = [...(topic.growths ?? [])];
  let { firstLogId } = topic;
  const count = Math.max(...copies.keys()) + 1;
  let previousLogId: number | undefined;
  for (let index = placement.length; index < count; index++) {
    const held = copies.get(index);
    const logId = held?.[0]!.logId ?? newLogId();
    if (index === 0) firstLogId = logId;
    else if (logId - 1 !== previousLogId) {
      // The leaders then record where their logs end now, which is at or after the cutovers that were lost.
      const open = hasStableRouting(topic.config) && { cutovers: placement.map(() => null) };
      growths.push({ id: logId, firstIndex: index, firstLogId: logId, ...open });
    }
    previousLogId = logId;
    placement.push((held ?? copies.get(count - 1)!).map(({ nodeId }) => nodeId));
  }
  return { ...topic, firstLogId, placement, ...(growths.length > 0 && { growths }) };
}

function foundTopic(topicId: string): TopicRecord {
  const name = `topic-${topicId.replaceAll(/[^\w-]/g, '-')}`;
  return { topicId, tenant: FOUND_TENANT, name, config: KEEP_EVERYTHING, firstLogId: 0, placement: [] };
}

/** By topic id and partition. */
function copiesOf(reports: readonly NodeReport[]): Map<string, Map<number, HeldCopy[]>> {
  const byTopic = new Map<string, Map<number, HeldCopy[]>>();
  for (const { nodeId, copies } of reports) {
    for (const copy of copies) {
      const partitions = byTopic.get(copy.topicId) ?? new Map<number, HeldCopy[]>();
      addToList(partitions, copy.partition, { ...copy, nodeId });
      byTopic.set(copy.topicId, partitions);
    }
  }
  return byTopic;
}

function topicsIn(records: Records): Map<string, TopicRecord> {
  const topics = [...records.keys()]
    .filter((key) => key.startsWith('topics/'))
    .map((key) => read<TopicRecord>(records, key)!);
  return new Map(topics.map((topic) => [topic.topicId, topic]));
}

function counterIn(records: Records, name: 'log-id' | 'producer-id'): number {
  return read<CounterRecord>(records, keys.counter(name))?.next ?? 0;
}

function read<Value>(records: Records, key: string): Value | undefined {
  const text = records.get(key);
  return text === undefined ? undefined : (JSON.parse(text) as Value);
}

function nameOf({ tenant, name }: TopicRecord): string {
  return `${tenant}/${name}`;
}
