// How a partition's list of remote segments changes. A deposed leader, and a call that comes late, change nothing.
import {
  type Lease,
  type Revision,
  type SegmentPage,
  SEGMENTS_AT_ONCE,
} from '../../partition/tiers/segment-catalog.js';
import { UNCOMPACTED } from '../../storage/compaction/progress.js';
import type { RemoteSegment } from '../../storage/remote/remote-segment.js';
import type { Decision } from '../state-machine.js';
import type { CatalogEntry, CatalogRecord } from './records.js';
import type { Shelf } from './shelf.js';

/** The next opening dooms an upload that was cut off. This is for a partition that is never opened again. */
const INTENT_MS = 24 * 3_600_000;

interface Context {
  readonly nowMs: number;
  readonly hasTopic: boolean;
}

export function openSegments(
  shelf: Shelf,
  { epoch }: { readonly epoch: number },
  { nowMs, hasTopic }: Context,
): Decision<CatalogRecord, SegmentPage | null> {
  if (!hasTopic || shelf.admit(epoch) === undefined) return { records: [], reply: null };
  const lease = { epoch, reading: (shelf.fence?.reading ?? 0) + 1 };
  const unfinished = shelf.entriesOf('segment').filter(({ state }) => state === 'intended');
  return {
    records: [shelf.setFence({ ...shelf.fence, ...lease }), ...unfinished.map((entry) => shelf.doom(entry, nowMs))],
    reply: pageOf(shelf, lease, 0),
  };
}

export function nextSegments(
  shelf: Shelf,
  { lease, fromOffset }: { readonly lease: Lease; readonly fromOffset: number },
): Decision<CatalogRecord, SegmentPage | null> {
  return { records: [], reply: holds(shelf, lease) ? pageOf(shelf, lease, fromOffset) : null };
}

export function intendSegment(
  shelf: Shelf,
  { lease, key, sizeBytes }: { readonly lease: Lease; readonly key: string; readonly sizeBytes: number },
  { nowMs, hasTopic }: Context,
): Decision<CatalogRecord, boolean> {
  if (!hasTopic || !holds(shelf, lease) || shelf.entries.has(key)) return { records: [], reply: false };
  return { records: [shelf.put({ ...intent(key, sizeBytes), dueMs: nowMs + INTENT_MS })], reply: true };
}

export function reviseSegments(
  shelf: Shelf,
  { lease, revision }: { readonly lease: Lease; readonly revision: Revision },
  { nowMs, hasTopic }: Context,
): Decision<CatalogRecord, boolean> {
  const { put, doom = [], setAside = [], compaction } = revision;
  const standing = (key: string): CatalogEntry[] => {
    const entry = shelf.entries.get(key);
    return entry?.kind === 'segment' && entry.state !== 'doomed' ? [entry] : [];
  };
  const [entry] = put === undefined ? [] : standing(put.key);
  if (!hasTopic || !holds(shelf, lease) || (put !== undefined && entry === undefined))
    return { records: [], reply: false };
  const records = doom.flatMap(standing).map((old) => shelf.doom(old, nowMs));
  for (const old of setAside.flatMap(standing)) records.push(shelf.put({ ...old, detail: null }));
  if (entry !== undefined) records.push(shelf.put({ ...entry, state: 'live', dueMs: null, detail: put }));
  if (compaction !== undefined) records.push(shelf.setFence({ ...shelf.fence!, compaction }));
  return { records, reply: true };
}

export function abandonSegment(
  shelf: Shelf,
  { key, sizeBytes }: { readonly key: string; readonly sizeBytes: number },
  { nowMs }: Context,
): Decision<CatalogRecord, boolean> {
  if (shelf.entries.get(key)?.state === 'live') return { records: [], reply: false };
  return { records: [shelf.doom(intent(key, sizeBytes), nowMs)], reply: true };
}

function intent(key: string, sizeBytes: number): CatalogEntry {
  return { key, kind: 'segment', state: 'intended', sizeBytes, dueMs: null, detail: null };
}

function holds({ fence }: Shelf, lease: Lease): boolean {
  return fence?.epoch === lease.epoch && fence.reading === lease.reading;
}

function pageOf(shelf: Shelf, lease: Lease, fromOffset: number): SegmentPage {
  const segments = shelf
    .entriesOf<RemoteSegment | null>('segment')
    .flatMap(({ state, detail }) =>
      state === 'live' && detail !== null && detail.baseOffset >= fromOffset ? [detail] : [],
    )
    .toSorted((a, b) => a.baseOffset - b.baseOffset)
    .slice(0, SEGMENTS_AT_ONCE);
  return { lease, segments, compaction: shelf.fence?.compaction ?? UNCOMPACTED };
}
