import type { Decision, StateMachine } from '../state-machine.js';
import type { CatalogEntry, CatalogRecord, ObjectState, Owner } from './records.js';
import { Shelf } from './shelf.js';

/** Keeps one operation short, and its records within a batch. */
export const RECORDS_AT_ONCE = 1000;

export interface Tally {
  count: number;
  bytes: number;
}

export type Usage = Record<CatalogEntry['kind'], Record<ObjectState, Tally>>;

/** A doomed object whose grace has run out. */
export interface Garbage {
  readonly owner: Owner;
  readonly entry: CatalogEntry;
}

/** Knows every object of some partitions, from before it is uploaded until after it is deleted. */
export class CatalogMachine implements StateMachine<CatalogRecord> {
  /** By tenant. */
  readonly usage = new Map<string, Usage>();
  /** By topic id, then partition. */
  private readonly topics = new Map<string, Map<number, Shelf>>();
  /** The entries that time alone changes, so that the collector never walks the live ones. */
  private readonly timed = new Map<string, Garbage>();

  replay(record: CatalogRecord): void {
    const shelf = this.shelf(record.owner);
    const { owner } = shelf;
    if (record.type === 'fence') shelf.fence = record.value ?? undefined;
    else this.setEntry(shelf, record.key, record.value);
    const shelves = this.topics.get(owner.topicId) ?? new Map<number, Shelf>();
    if (shelf.isEmpty) shelves.delete(owner.partition);
    else shelves.set(owner.partition, shelf);
    if (shelves.size === 0) this.topics.delete(owner.topicId);
    else this.topics.set(owner.topicId, shelves);
  }

  loaded(): void {}

  /** An empty one if the partition has nothing. */
  shelf({ tenant, topicId, partition }: Owner): Shelf {
    return this.topics.get(topicId)?.get(partition) ?? new Shelf({ tenant, topicId, partition });
  }

  *shelves(): Iterable<Shelf> {
    for (const shelves of this.topics.values()) yield* shelves.values();
  }

  /** Dooms the objects of deleted topics. The reply says whether that was all of them. */
  dropTopics(topicIds: readonly string[], nowMs: number): { records: CatalogRecord[]; reply: boolean } {
    const records: CatalogRecord[] = [];
    for (const shelf of topicIds.flatMap((topicId) => [...(this.topics.get(topicId)?.values() ?? [])])) {
      for (const entry of shelf.entries.values()) {
        if (records.length >= RECORDS_AT_ONCE) return { records, reply: false };
        if (entry.state !== 'doomed') records.push(shelf.doom(entry, nowMs));
      }
      if (shelf.fence !== undefined) records.push(shelf.setFence(null));
    }
    return { records, reply: true };
  }

  hasWorkDue(nowMs: number, graceMs: number): boolean {
    for (const { entry } of this.timed.values()) if (isDue(entry, nowMs, graceMs)) return true;
    return false;
  }

  /** Dooms the intentions that have lapsed, and names what may be deleted. */
  findGarbage(nowMs: number, graceMs: number): Decision<CatalogRecord, Garbage[]> {
    const records: CatalogRecord[] = [];
    const reply: Garbage[] = [];
    for (const timed of this.timed.values()) {
      if (records.length + reply.length >= RECORDS_AT_ONCE) break;
      if (!isDue(timed.entry, nowMs, graceMs)) continue;
      if (timed.entry.state === 'doomed') reply.push(timed);
      else records.push(this.shelf(timed.owner).doom(timed.entry, nowMs));
    }
    return { records, reply };
  }

  /** An entry that was doomed again meanwhile stays: a late upload may have brought its object back. */
  forget(deleted: readonly Garbage[]): CatalogRecord[] {
    return deleted.flatMap(({ owner, entry }) => {
      const shelf = this.shelf(owner);
      return shelf.entries.get(entry.key) === entry ? [shelf.forget(entry.key)] : [];
    });
  }

  /** Objects that should be gone by now, and are not. */
  *overdue(nowMs: number, graceMs: number): Iterable<Garbage> {
    for (const timed of this.timed.values())
      if (timed.entry.state === 'doomed' && isDue(timed.entry, nowMs, graceMs)) yield timed;
  }

  private setEntry({ owner, entries }: Shelf, key: string, entry: CatalogEntry | null): void {
    const old = entries.get(key);
    if (old !== undefined) this.tally(owner.tenant, old, -1);
    this.timed.delete(key);
    if (entry === null) return void entries.delete(key);
    entries.set(key, entry);
    this.tally(owner.tenant, entry, 1);
    if (entry.state !== 'live' && entry.dueMs !== null) this.timed.set(key, { owner, entry });
  }

  private tally(tenant: string, { kind, sizeBytes, ...entry }: CatalogEntry, sign: 1 | -1): void {
    const state = entry.isLapsing === true ? 'doomed' : entry.state;
    const usage = this.usage.get(tenant) ?? { segment: noTallies(), payload: noTallies() };
    usage[kind][state].count += sign;
    usage[kind][state].bytes += sign * sizeBytes;
    const isUsed = sign > 0 || Object.values(usage).some((each) => Object.values(each).some(({ count }) => count > 0));
    if (isUsed) this.usage.set(tenant, usage);
    else this.usage.delete(tenant);
  }
}

function noTallies(): Record<ObjectState, Tally> {
  return { intended: { count: 0, bytes: 0 }, live: { count: 0, bytes: 0 }, doomed: { count: 0, bytes: 0 } };
}

function isDue({ state, dueMs }: CatalogEntry, nowMs: number, graceMs: number): boolean {
  return dueMs !== null && nowMs >= dueMs + (state === 'doomed' ? graceMs : 0);
}
