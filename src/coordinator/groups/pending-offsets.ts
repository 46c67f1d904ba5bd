// Offsets that were sent inside a transaction. They wait here until its marker comes.
import { ErrorCode } from '../../../wire/errors.js';
import type { ClusterView } from '../../control/view.js';
import { GroupMap } from './group-map.js';
import { GROUP_RECORDS_BYTES_MAX, recordBytes } from './limits.js';
import { type FetchReply, noOffset } from './offset-fetch.js';
import type { GroupKey, GroupRecord } from './records.js';
import { findTopic } from './topics.js';

export type OffsetRecord = Extract<GroupRecord, { kind: 'offset' }>;

export interface PendingCommit {
  /** Of the transaction. */
  readonly serial: number;
  /** By `placeOf`. */
  readonly offsets: ReadonlyMap<string, OffsetRecord>;
}

/** All that one producer has pending for one group. */
export interface PendingRecord {
  readonly kind: 'pending';
  readonly key: GroupKey;
  readonly producerId: number;
  readonly value: PendingCommit | null;
}

/** A marker writes all of a producer's offsets, and a deletion for each group, in one batch. */
const PRODUCER_PENDING_BYTES_MAX = GROUP_RECORDS_BYTES_MAX / 2;

export function placeOf({ topicId, partitionIndex }: { topicId: string; partitionIndex: number }): string {
  return `${topicId}/${partitionIndex}`;
}

function bytesOf(offsets: Iterable<OffsetRecord>): number {
  let bytes = 0;
  for (const { key, value } of offsets) bytes += recordBytes(key.tenant, key.groupId, value!.metadata);
  return bytes;
}

export class PendingOffsets {
  private readonly byProducer = new Map<number, GroupMap<PendingRecord>>();
  private readonly byGroup = new GroupMap<Map<number, PendingCommit>>();

  replay(record: PendingRecord): void {
    const { key, producerId, value } = record;
    const groups = this.byProducer.get(producerId) ?? new GroupMap<PendingRecord>();
    const producers = this.byGroup.get(key) ?? this.byGroup.set(key, new Map());
    this.byProducer.set(producerId, groups);
    if (value !== null) {
      groups.set(key, record);
      producers.set(producerId, value);
      return;
    }
    groups.delete(key);
    producers.delete(producerId);
    if (groups.values().next().done) this.byProducer.delete(producerId);
    if (producers.size === 0) this.byGroup.delete(key);
  }

  of(producerId: number): PendingRecord[] {
    return [...(this.byProducer.get(producerId)?.values() ?? [])];
  }

  /** The record that adds the offsets to those of the same transaction, or undefined if they would be too many. */
  adding(key: GroupKey, producerId: number, serial: number, added: readonly OffsetRecord[]): PendingRecord | undefined {
    const earlier = this.byGroup.get(key)?.get(producerId);
    const offsets = new Map(earlier?.serial === serial ? earlier.offsets : []);
    for (const record of added) offsets.set(placeOf(record), record);
    const others = this.of(producerId).flatMap(({ value }) => (value === earlier ? [] : [...value!.offsets.values()]));
    return bytesOf(others) + bytesOf(offsets.values()) > PRODUCER_PENDING_BYTES_MAX
      ? undefined
      : { kind: 'pending', key, producerId, value: { serial, offsets } };
  }

  has(key: GroupKey): boolean {
    return this.byGroup.get(key) !== undefined;
  }

  /** The records that take some of a group's offsets out of their transactions, as far as they fit in `roomBytes`. */
  dropping(
    key: GroupKey,
    isDropped: (place: string) => boolean,
    roomBytes: number,
  ): { records: PendingRecord[]; isComplete: boolean } {
    const records: PendingRecord[] = [];
    let bytes = 0;
    for (const [producerId, { serial, offsets }] of this.byGroup.get(key) ?? []) {
      const kept = new Map([...offsets].filter(([place]) => !isDropped(place)));
      if (kept.size === offsets.size) continue;
      bytes += recordBytes(key.tenant, key.groupId) + bytesOf(kept.values());
      if (bytes > roomBytes) return { records, isComplete: false };
      records.push({ kind: 'pending', key, producerId, value: kept.size > 0 ? { serial, offsets: kept } : null });
    }
    return { records, isComplete: true };
  }

  *deletionsOf(tenant: string): Generator<PendingRecord> {
    for (const [groupId, producers] of this.byGroup.ofTenant(tenant))
      for (const producerId of producers.keys())
        yield { kind: 'pending', key: { tenant, groupId }, producerId, value: null };
  }

  /** Withholds the offsets that a transaction may be about to change. */
  requireStable(view: ClusterView, key: GroupKey, reply: FetchReply): void {
    const producers = this.byGroup.get(key);
    if (producers === undefined) return;
    const places = new Set([...producers.values()].flatMap(({ offsets }) => [...offsets.keys()]));
    for (const { topic, partitions } of reply.topics) {
      const topicId = findTopic(view, key.tenant, topic)?.topicId ?? '';
      for (const [at, { partitionIndex }] of partitions.entries()) {
        if (places.has(placeOf({ topicId, partitionIndex })))
          partitions[at] = noOffset(partitionIndex, ErrorCode.UnstableOffsetCommit);
      }
    }
  }
}
