import type { ConsumerGroupHeader, ConsumerProfile, Holding } from './consumer/records.js';
import { GroupMap } from './group-map.js';
import type { GroupHeader, GroupKey, GroupRecord, MemberProfile, StoredOffset } from './records.js';

export interface StoredGroup {
  readonly key: GroupKey;
  /** A group has the header of its protocol, or neither if it has only ever stored offsets. */
  header: GroupHeader | null;
  readonly members: Map<string, MemberProfile>;
  readonly assignments: Map<string, Buffer>;
  consumerHeader: ConsumerGroupHeader | null;
  readonly consumers: Map<string, ConsumerProfile>;
  readonly holdings: Map<string, Holding>;
  /** By topic id, then by partition. No inner map is empty. */
  readonly offsets: Map<string, Map<number, StoredOffset>>;
}

/** The durable state of one partition's groups: exactly what its records add up to. */
export class GroupStore {
  private readonly groups = new GroupMap<StoredGroup>();

  get(key: GroupKey): StoredGroup | undefined {
    return this.groups.get(key);
  }

  all(): Iterable<StoredGroup> {
    return this.groups.values();
  }

  ofTenant(tenant: string): Iterable<StoredGroup> {
    return this.groups.ofTenant(tenant).values();
  }

  replay(record: GroupRecord): void {
    const { key } = record;
    const group =
      this.groups.get(key) ??
      this.groups.set(key, {
        key,
        header: null,
        members: new Map(),
        assignments: new Map(),
        consumerHeader: null,
        consumers: new Map(),
        holdings: new Map(),
        offsets: new Map(),
      });
    switch (record.kind) {
      case 'header':
        group.header = record.value;
        break;
      case 'member':
        setOrDelete(group.members, record.memberId, record.value);
        break;
      case 'assignment':
        setOrDelete(group.assignments, record.memberId, record.value);
        break;
      case 'consumerHeader':
        group.consumerHeader = record.value;
        break;
      case 'consumer':
        setOrDelete(group.consumers, record.memberId, record.value);
        break;
      case 'holding':
        setOrDelete(group.holdings, record.memberId, record.value);
        break;
      case 'offset': {
        const partitions = group.offsets.get(record.topicId) ?? new Map<number, StoredOffset>();
        setOrDelete(partitions, record.partitionIndex, record.value);
        setOrDelete(group.offsets, record.topicId, partitions.size > 0 ? partitions : null);
        break;
      }
    }
    const entityCount =
      group.members.size + group.assignments.size + group.consumers.size + group.holdings.size + group.offsets.size;
    if (group.header === null && group.consumerHeader === null && entityCount === 0) this.groups.delete(key);
  }
}

function setOrDelete<Key, Value>(map: Map<Key, Value>, key: Key, value: Value | null): void {
  if (value === null) map.delete(key);
  else map.set(key, value);
}
