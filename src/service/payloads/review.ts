// One look at one partition's payloads, by the coordinator of its shelf. It only asks and tells, so a test can stand in
// for the cluster.
import { RECORDS_AT_ONCE } from '../../coordinator/objects/machine.js';
import {
  type Claimed,
  entryAt,
  offsetToRetain,
  type Outlook,
  type Published,
  type Settlement,
  type Span,
  type Verdicts,
} from '../../coordinator/objects/payloads.js';
import type { CatalogEntry } from '../../coordinator/objects/records.js';
import type { Shelf } from '../../coordinator/objects/shelf.js';

const ENTRIES_PER_TURN = 20_000;

export type KeyedClaim = Claimed & { readonly key: string };
export type KeyedSpan = Span & { readonly key: string };

/** Undefined is a call that got no answer. */
export interface ReviewCalls {
  askLeader(claims: readonly KeyedClaim[]): Promise<{ outlook: Outlook; settlements: Settlement[] } | undefined>;
  /** For each node that has or should have a copy, the keys that it may still refer to. Undefined unless all answer. */
  askCopies(spans: readonly KeyedSpan[]): Promise<string[][] | undefined>;
  /** The keys whose records some group keeps. Undefined unless every coordinator answers. */
  askGroups(spans: readonly KeyedSpan[]): Promise<string[] | undefined>;
  deleteBefore(offset: number): Promise<unknown>;
  settle(settlements: readonly Settlement[]): Promise<unknown>;
  retire(keys: readonly string[]): Promise<unknown>;
  release(verdicts: Verdicts): Promise<unknown>;
  pause(): Promise<void>;
}

/**
 * `checkedOffset` is the clean offset at which all copies last agreed, so that a compacted log is searched once for each
 * pass. Returns the next one. The grace of what was retired by `lapsedMs` has run out.
 */
export async function reviewShelf(
  shelf: Shelf,
  calls: ReviewCalls,
  checkedOffset: number,
  lapsedMs: number,
): Promise<number> {
  const claims: KeyedClaim[] = [];
  const published: CatalogEntry<Published>[] = [];
  const lapsed: CatalogEntry<Published>[] = [];
  let count = 0;
  for (const entry of shelf.entries.values()) {
    if (++count % ENTRIES_PER_TURN === 0) await calls.pause();
    const claimed = entryAt(entry, 'claimed');
    const live = entryAt(entry, 'published');
    if (claimed !== undefined && claims.length < RECORDS_AT_ONCE) claims.push({ ...claimed.detail, key: entry.key });
    if (live?.detail.retiredMs === null) published.push(live);
    else if (live !== undefined && live.detail.retiredMs <= lapsedMs) lapsed.push(live);
  }
  // A group sets aside only what it has read from the log, so by now it has done so or never will.
  for (const spans of pagesOf(lapsed)) {
    const held = await calls.askGroups(spans);
    if (held === undefined) break;
    await calls.release({ held, free: keysApartFrom(spans, new Set(held)) });
  }
  const answer = claims.length + published.length === 0 ? undefined : await calls.askLeader(claims);
  if (answer === undefined) return checkedOffset;
  const { outlook, settlements } = answer;
  if (settlements.length > 0) await calls.settle(settlements);
  const firstOffset = offsetToRetain(published, outlook);
  if (firstOffset > outlook.firstOffset) await calls.deleteBefore(firstOffset);

  const cleanOffset = outlook.cleanOffset === checkedOffset ? 0 : outlook.cleanOffset;
  const doubtful = published.filter(({ detail }) => detail.fromOffset < Math.max(firstOffset, cleanOffset));
  // An object that is settled only now may lie in what has been compacted.
  let isAgreed = claims.length === 0;
  for (const spans of pagesOf(doubtful)) {
    const answers = await calls.askCopies(spans);
    if (answers === undefined) return -1;
    const inUse = new Set(answers.flat());
    const unused = keysApartFrom(spans, inUse);
    if (unused.length > 0 && (await calls.retire(unused)) === undefined) return -1;
    isAgreed &&= answers.every((keys) => keys.length === inUse.size);
  }
  return isAgreed ? outlook.cleanOffset : -1;
}

function* pagesOf(entries: readonly CatalogEntry<Published>[]): Generator<KeyedSpan[]> {
  for (let first = 0; first < entries.length; first += RECORDS_AT_ONCE) {
    const page = entries.slice(first, first + RECORDS_AT_ONCE);
    yield page.map(({ key, detail: { fromOffset, toOffset } }) => ({ key, fromOffset, toOffset }));
  }
}

function keysApartFrom(spans: readonly KeyedSpan[], others: ReadonlySet<string>): string[] {
  return spans.map(({ key }) => key).filter((key) => !others.has(key));
}
