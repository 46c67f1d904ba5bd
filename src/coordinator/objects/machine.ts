import type { Decision, StateMachine } from '../state-machine.js';
import type { CatalogEntry, CatalogRecord, ObjectState, Owner } from './records.js';
import { Shelf } from './shelf.js';

/** Keeps one operation short, and its records within a batch. */
export const RECORDS_AT_ONCE = 1000;

/** An upload that was given up, and whose object has not appeared, is looked for until it is this old. */
export const LOOK_OUT_MS = 30 * 86_400_000;
/** An outage must not fill the memory with them. Beyond this many, the oldest are forgotten. */
export const LOOKED_FOR_MAX = 10_000;
const LOOK_AGAIN_MS_MIN = 1000;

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
  /** Those of them that have a `lookAgainMs`, oldest first. */
  private readonly lookedFor = new Set<string>();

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
    return this.unchanged(deleted).map(({ owner, entry }) => this.shelf(owner).forget(entry.key));
  }

  /** For unfinished uploads whose objects were not there. One that has stalled may yet end, so each is looked for again at twice its age. */
  lookAgain(absent: readonly Garbage[], nowMs: number): CatalogRecord[] {
    const records = this.unchanged(absent).map(({ owner, entry }) => {
      const shelf = this.shelf(owner);
      const ageMs = nowMs - entry.dueMs!;
      const lookAgainMs = nowMs + Math.max(ageMs, LOOK_AGAIN_MS_MIN);
      return ageMs < LOOK_OUT_MS ? shelf.put({ ...entry, lookAgainMs }) : shelf.forget(entry.key);
    });
    let surplus = this.lookedFor.size - LOOKED_FOR_MAX;
    for (const key of this.lookedFor) {
      if (surplus-- <= 0) break;
      records.push(this.shelf(this.timed.get(key)!.owner).forget(key));
    }
    return records;
  }

  /** Objects that should be gone by now, and are not. */
  *overdue(nowMs: number, graceMs: number): Iterable<Garbage> {
    for (const timed of this.timed.values()) {
      const { entry } = timed;
      if (entry.state === 'doomed' && entry.lookAgainMs === undefined && isDue(entry, nowMs, graceMs)) yield timed;
    }
  }

  private unchanged(garbage: readonly Garbage[]): Garbage[] {
    return garbage.filter(({ owner, entry }) => this.shelf(owner).entries.get(entry.key) === entry);
  }

  private setEntry({ owner, entries }: Shelf, key: string, entry: CatalogEntry | null): void {
    const old = entries.get(key);
    if (old !== undefined) this.tally(owner.tenant, old, -1);
    this.timed.delete(key);
    if (entry?.lookAgainMs === undefined) this.lookedFor.delete(key);
    else this.lookedFor.add(key);
    if (entry === null) return void entries.delete(key);
    entries.set(key, entry);
    this.tally(owner.tenant, entry, 1);
    if (entry.state !== 'live' && entry.dueMs !== null) this.timed.set(key, { owner, entry });
  }

  private tally(tenant: string, { kind, sizeBytes, ...entry }: CatalogEntry, sign: 1 | -1): void {
    if (entry.lookAgainMs !== undefined) return;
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

function isDue({ state, dueMs, lookAgainMs }: CatalogEntry, nowMs: number, graceMs: number): boolean {
  return dueMs !== null && nowMs >= (lookAgainMs ?? dueMs + (state === 'doomed' ? graceMs : 0));
}
