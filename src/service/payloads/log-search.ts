// What a copy of a log can say about the references in it.
import { batchHasReferences } from '../../../wire/batch.js';
import { splitBatches } from '../../../wire/records.js';
import { type Reference, referringRecords } from '../../../wire/references.js';
import type { Claimed, Settlement, Span } from '../../coordinator/objects/payloads.js';
import type { Partition } from '../../partition/partition.js';
import { bufferPool } from '../../platform/buffer-pool.js';
import { type Clock, nextTurn } from '../../platform/clock.js';

const READ_BYTES = 256 * 1024;

export interface SearchParts {
  readonly keyOf: (reference: Reference) => string;
  readonly inFlight: ReadonlySet<string>;
  readonly clock: Clock;
}

/** As much of a partition as a search needs. */
export interface Searchable extends Pick<Partition, 'mayNeedCompaction' | 'firstOffset'> {
  readonly leader: { readonly epoch: number } | undefined;
  readonly producers: { readonly referencesEndOffset: number };
  readonly log: Pick<Partition['log'], 'read' | 'commitOffset' | 'revision' | 'deleted'> & {
    readonly state: Pick<Partition['log']['state'], 'startOffset' | 'endOffset' | 'markers'>;
  };
}

/**
 * For a leader. Its log is the last word on every earlier epoch, and in its own it knows what it may still append, so
 * this holds even if it has been replaced since. Claims that cannot be decided yet are left out.
 */
export async function settleClaims(
  parts: SearchParts,
  partition: Searchable,
  claims: readonly (Claimed & { readonly key: string })[],
): Promise<Settlement[]> {
  const { leader, log } = partition;
  if (leader === undefined) return [];
  const { markers, endOffset } = log.state;
  const spans = claims
    .filter(({ key, epoch }) => epoch <= leader.epoch && !parts.inFlight.has(key))
    .map(({ key, epoch, fromOffset }) => {
      const epochEnd = markers.find((marker) => marker.epoch > epoch)?.offset ?? endOffset;
      return { key, fromOffset, toOffset: Math.min(epochEnd, partition.producers.referencesEndOffset) };
    });
  const found = await search(parts, partition, spans);
  if (found === undefined || partition.leader !== leader) return [];
  return spans.flatMap(({ key, fromOffset, toOffset: searchedOffset }): Settlement[] => {
    const offset = found.get(key);
    if (offset !== undefined)
      return offset < log.commitOffset ? [{ key, span: { fromOffset: offset, toOffset: offset + 1 } }] : [];
    // Another copy, or the remote tier, may still have what this one has lost. Only what is committed gets lost.
    const toOffset = Math.min(searchedOffset, log.commitOffset);
    const mayHaveGone = fromOffset < toOffset && (fromOffset < log.state.startOffset || partition.mayNeedCompaction);
    return [{ key, span: mayHaveGone ? { fromOffset, toOffset } : null }];
  });
}

/** For any copy: those of the keys that its local log refers to, or cannot rule out. */
export async function keysInUse(
  parts: SearchParts,
  partition: Searchable,
  spans: readonly (Span & { readonly key: string })[],
): Promise<string[]> {
  const { state } = partition.log;
  const readable = spans.filter(({ toOffset }) => toOffset > partition.firstOffset);
  const found = await search(parts, partition, readable);
  return readable
    .filter(({ key, toOffset }) => (found?.has(key) ?? true) || toOffset > state.endOffset)
    .map(({ key }) => key);
}

export function referencesIn(batches: Buffer): { readonly reference: Reference; readonly offset: number }[] {
  return splitBatches(batches).flatMap((batch) => (batchHasReferences(batch, 0) ? [...referringRecords(batch)] : []));
}

/** The offsets of the spans' keys in the local log. Undefined if it could not be read, or was rewritten meanwhile. */
async function search(
  { keyOf, clock }: SearchParts,
  { log }: Searchable,
  spans: readonly (Span & { readonly key: string })[],
): Promise<Map<string, number> | undefined> {
  const { state, revision } = log;
  const wanted = new Set(spans.map(({ key }) => key));
  const found = new Map<string, number>();
  let offset = 0;
  for (const { key, fromOffset, toOffset } of spans.toSorted((a, b) => a.fromOffset - b.fromOffset)) {
    while (!found.has(key)) {
      offset = Math.max(offset, fromOffset, state.startOffset);
      if (log.deleted || offset >= Math.min(toOffset, state.endOffset)) break;
      const slice = await log.read(offset, state.endOffset, READ_BYTES).catch(() => undefined);
      if (slice === undefined || log.revision !== revision) return undefined;
      for (const record of slice.chunks.flatMap(referencesIn))
        if (wanted.has(keyOf(record.reference))) found.set(keyOf(record.reference), record.offset);
      if (slice.pooled !== undefined) bufferPool.give(slice.pooled);
      offset = slice.endOffset;
      await nextTurn(clock);
    }
  }
  return log.deleted || log.revision !== revision ? undefined : found;
}
