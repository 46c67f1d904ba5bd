import { GroupMap } from '../groups/group-map.js';
import { placeOf } from '../groups/pending-offsets.js';
import type { GroupKey } from '../groups/records.js';
import { Lane } from './lane.js';
import type { Place, Redrive, RetryRecord } from './records.js';

export interface GroupRetries {
  readonly key: GroupKey;
  /** By `placeOf`. None is empty. */
  readonly lanes: Map<string, Lane>;
  readonly redrives: Map<string, Redrive>;
}

export interface Usage {
  recordCount: number;
  sizeBytes: number;
}

export type Loss = 'topic_deleted' | 'group_deleted' | 'offset_deleted';

/** It is called in the middle of an operation, and may only take note. */
export interface RetryObserver {
  changed(key: GroupKey): void;
  dropped(key: GroupKey, loss: Loss, recordCount: number): void;
}

const NOTHING: Readonly<Usage> = { recordCount: 0, sizeBytes: 0 };

/** The retry state of one partition of the offsets topic: what its records add up to. */
export class RetryStore {
  readonly groups = new GroupMap<GroupRetries>();
  /** Of the last retry record. No stored serial is higher. */
  lastLogOffset = -1;
  private readonly usage = new Map<string, Usage>();

  constructor(readonly observer: RetryObserver) {}

  lane(key: GroupKey, place: Place): Lane | undefined {
    return this.groups.get(key)?.lanes.get(placeOf(place));
  }

  /** Whether a record waits for the group, in that partition or in any. */
  isWaiting(key: GroupKey, place?: Place): boolean {
    return place === undefined ? (this.groups.get(key)?.lanes.size ?? 0) > 0 : this.lane(key, place) !== undefined;
  }

  usageOf(tenant: string): Readonly<Usage> {
    return this.usage.get(tenant) ?? NOTHING;
  }

  replay(record: RetryRecord, logOffset: number): void {
    const { key } = record;
    this.lastLogOffset = logOffset;
    const group = this.groups.get(key) ?? this.groups.set(key, { key, lanes: new Map(), redrives: new Map() });
    if (record.kind !== 'redrive') this.replayInLane(group, record, logOffset);
    else if (record.value === null) group.redrives.delete(record.redriveId);
    else group.redrives.set(record.redriveId, record.value);
    if (group.lanes.size + group.redrives.size === 0) this.groups.delete(key);
    this.observer.changed(key);
  }

  *deletionsOfGroup(key: GroupKey): Generator<RetryRecord> {
    const group = this.groups.get(key);
    for (const redriveId of group?.redrives.keys() ?? []) yield { kind: 'redrive', key, redriveId, value: null };
    for (const lane of group?.lanes.values() ?? []) yield* lane.deletions();
  }

  *deletionsOfPlaces(key: GroupKey, places: Iterable<string>): Generator<RetryRecord> {
    for (const place of places) yield* this.groups.get(key)?.lanes.get(place)?.deletions() ?? [];
  }

  *deletionsOfTenant(tenant: string): Generator<RetryRecord> {
    for (const { key } of this.groups.ofTenant(tenant).values()) yield* this.deletionsOfGroup(key);
  }

  private replayInLane(
    { key, lanes }: GroupRetries,
    record: Exclude<RetryRecord, { kind: 'redrive' }>,
    logOffset: number,
  ): void {
    const place = placeOf(record);
    const lane = lanes.get(place) ?? new Lane(key, record);
    const usage = this.usage.get(key.tenant) ?? { ...NOTHING };
    usage.recordCount -= lane.entries.size;
    usage.sizeBytes -= lane.sizeBytes;
    lane.replay(record, logOffset);
    usage.recordCount += lane.entries.size;
    usage.sizeBytes += lane.sizeBytes;
    if (usage.recordCount === 0) this.usage.delete(key.tenant);
    else this.usage.set(key.tenant, usage);
    if (lane.entries.size === 0 && lane.debt === undefined) lanes.delete(place);
    else lanes.set(place, lane);
  }
}
