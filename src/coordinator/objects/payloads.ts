// The life of a payload's object, as rules over one partition's shelf. No timeout alone ends it. It is doomed only when
// the partition's leader has shown that it never was appended, or when every copy of the log has let go of it a grace
// period ago and no group keeps its record for a retry or as a dead letter.
import type { Decision } from '../state-machine.js';
import type { CatalogEntry, CatalogRecord } from './records.js';
import type { Shelf } from './shelf.js';

/** From `fromOffset` up to, but without, `toOffset`. */
export interface Span {
  readonly fromOffset: number;
  readonly toOffset: number;
}

/** Intended: the leader of `epoch` may append a reference, at `fromOffset` or later. */
export interface Claimed {
  readonly stage: 'claimed';
  readonly epoch: number;
  readonly fromOffset: number;
}

/** Live. The span is one offset, unless the record had gone from the leader's copy before anyone looked. */
export interface Published extends Span {
  readonly stage: 'published';
  /** When no copy of the log was found to have the reference any more. */
  readonly retiredMs: number | null;
}

/** Intended, and never more: what a client uploads is copied before it is trusted. It expires with its session. */
export interface Staged {
  readonly stage: 'staged';
  readonly sha256: string;
}

export type PayloadDetail = Claimed | Published | Staged;

export interface Claim {
  readonly epoch: number;
  readonly fromOffset: number;
  readonly objects: readonly { readonly key: string; readonly sizeBytes: number }[];
}

/** Where a claimed object's reference was committed, or null if it never will be. */
export interface Settlement {
  readonly key: string;
  readonly span: Span | null;
}

/** Of retired objects whose grace has run out: those that a group still needs, and those that none does. */
export interface Verdicts {
  readonly held: readonly string[];
  readonly free: readonly string[];
}

export interface UploadSession {
  readonly key: string;
  readonly sizeBytes: number;
  readonly sha256: string;
  readonly expiresMs: number;
}

interface Context {
  readonly nowMs: number;
  readonly hasTopic: boolean;
}

type Outcome<Reply> = Decision<CatalogRecord, Reply>;

/** Undefined for a segment, and for an object that is doomed or at another stage. */
export function entryAt<Stage extends PayloadDetail['stage']>(
  entry: CatalogEntry | undefined,
  stage: Stage,
): CatalogEntry<Extract<PayloadDetail, { stage: Stage }>> | undefined {
  const isAt = entry?.kind === 'payload' && (entry.detail as PayloadDetail | null)?.stage === stage;
  return isAt ? (entry as CatalogEntry<Extract<PayloadDetail, { stage: Stage }>>) : undefined;
}

/** Nothing is uploaded unless the reply is true. */
export function claim(shelf: Shelf, { epoch, fromOffset, objects }: Claim, { hasTopic }: Context): Outcome<boolean> {
  const fence = hasTopic ? shelf.admit(epoch) : undefined;
  if (fence === undefined || objects.some(({ key }) => shelf.entries.has(key))) return { records: [], reply: false };
  const detail: Claimed = { stage: 'claimed', epoch, fromOffset };
  const entries = objects.map(({ key, sizeBytes }) =>
    shelf.put({ key, kind: 'payload', state: 'intended', sizeBytes, dueMs: null, detail }),
  );
  return { records: [...fence, ...entries], reply: true };
}

/** It states facts about the committed log, so it needs no fence, and may come twice or late. */
export function settle(shelf: Shelf, settlements: readonly Settlement[], { nowMs }: Context): Outcome<true> {
  const records = settlements.flatMap(({ key, span }) => {
    const entry = entryAt(shelf.entries.get(key), 'claimed');
    if (entry === undefined) return [];
    if (span === null) return shelf.doom(entry, nowMs);
    const detail: Published = { stage: 'published', ...span, retiredMs: null };
    return shelf.put({ ...entry, state: 'live', detail });
  });
  return { records, reply: true };
}

/**
 * For a claimant that has given up. A new leader may have settled the claim while the upload went on, so the objects are
 * doomed anew even if the catalog has forgotten them.
 */
export function abandon(shelf: Shelf, objects: Claim['objects'], { nowMs }: Context): Outcome<true> {
  const records = objects.map(({ key, sizeBytes }) =>
    shelf.doom({ key, kind: 'payload', state: 'intended', sizeBytes, dueMs: null, detail: null }, nowMs),
  );
  return { records, reply: true };
}

/** For the objects to which no copy of the log refers any more. */
export function retire(shelf: Shelf, keys: readonly string[], { nowMs }: Context): Outcome<true> {
  const records = publishedAmong(shelf, keys)
    .filter(({ detail }) => detail.retiredMs === null)
    .map((entry) => shelf.put({ ...entry, isLapsing: true, detail: { ...entry.detail, retiredMs: nowMs } }));
  return { records, reply: true };
}

/** An object that has been held gets a new grace period, as its record may just have been redelivered. */
export function release(shelf: Shelf, { held, free }: Verdicts, { nowMs }: Context): Outcome<true> {
  const kept = publishedAmong(shelf, held).filter(({ isLapsing }) => isLapsing === true);
  const doomed = publishedAmong(shelf, free).flatMap((entry) => {
    const { retiredMs } = entry.detail;
    return retiredMs === null ? [] : shelf.doom(entry, entry.isLapsing === true ? retiredMs : nowMs);
  });
  return { records: [...kept.map((entry) => shelf.put({ ...entry, isLapsing: false })), ...doomed], reply: true };
}

export function openUpload(shelf: Shelf, session: UploadSession, { hasTopic }: Context): Outcome<boolean> {
  const { key, sizeBytes, sha256, expiresMs: dueMs } = session;
  if (!hasTopic || shelf.entries.has(key)) return { records: [], reply: false };
  const detail: Staged = { stage: 'staged', sha256 };
  return { records: [shelf.put({ key, kind: 'payload', state: 'intended', sizeBytes, dueMs, detail })], reply: true };
}

export function findUpload(shelf: Shelf, key: string, { nowMs }: Context): Outcome<UploadSession | null> {
  const entry = entryAt(shelf.entries.get(key), 'staged');
  if (entry === undefined || nowMs >= entry.dueMs!) return { records: [], reply: null };
  return {
    records: [],
    reply: { key, sizeBytes: entry.sizeBytes, sha256: entry.detail.sha256, expiresMs: entry.dueMs! },
  };
}

/** What a partition's leader says of its log. */
export interface Outlook {
  readonly firstOffset: number;
  readonly endOffset: number;
  readonly cleanOffset: number;
  /** Negative for no limit. */
  readonly retentionBytes: number;
  /** What the log itself holds. */
  readonly inlineBytes: number;
}

/**
 * The offset before which `retention.bytes` lets records go, counting each payload at its size. The log's own bytes are
 * taken to be spread evenly. As in Kafka, what is left is never less than the limit.
 */
export function offsetToRetain(published: readonly CatalogEntry<Published>[], outlook: Outlook): number {
  const { firstOffset, endOffset, retentionBytes, inlineBytes } = outlook;
  if (retentionBytes < 0) return firstOffset;
  const logged = published.filter(({ detail }) => detail.fromOffset >= firstOffset);
  let payloadBytes = 0;
  for (const { sizeBytes, detail } of logged.sort((a, b) => b.detail.fromOffset - a.detail.fromOffset)) {
    // One whose place is not known has gone from the leader's copy.
    if (detail.toOffset - detail.fromOffset > 1 || detail.toOffset > endOffset) continue;
    payloadBytes += sizeBytes;
    const share = (endOffset - detail.fromOffset) / (endOffset - firstOffset);
    if (payloadBytes + share * inlineBytes >= retentionBytes) return detail.fromOffset;
  }
  return firstOffset;
}

function publishedAmong(shelf: Shelf, keys: readonly string[]): CatalogEntry<Published>[] {
  return keys.flatMap((key) => entryAt(shelf.entries.get(key), 'published') ?? []);
}
