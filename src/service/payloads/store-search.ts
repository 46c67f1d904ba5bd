// What the remote tier can say about the references in it. It is compacted apart from the replicas' disks, so it may
// hold a record that they have all dropped.
import type { Span } from '../../coordinator/objects/payloads.js';
import { ObjectStoreError } from '../../objects/store.js';
import type { Partition } from '../../partition/partition.js';
import { nextTurn } from '../../platform/clock.js';
import { referencesIn, type SearchParts } from './log-search.js';

/**
 * For a leader, once every copy has said that it lacks these keys, so that no later upload can hold them: those that
 * the store refers to, or cannot be ruled out for. Undefined if it cannot tell now.
 */
export async function keysInStore(
  { keyOf, clock }: SearchParts,
  partition: Partition,
  spans: readonly (Span & { readonly key: string })[],
): Promise<string[] | undefined> {
  const { leader, remote, config, firstOffset } = partition;
  if (leader === undefined) return undefined;
  const readable = config.isTiered ? spans.filter(({ toOffset }) => toOffset > firstOffset) : [];
  if (readable.length === 0) return [];
  if (remote?.manifest === undefined) return undefined;
  // An upload that is under way may hold what lies beyond.
  const { endOffset } = remote;
  const found = new Set<string>();
  try {
    for await (const batches of remote.blocksAt(readable.filter(({ toOffset }) => toOffset <= endOffset))) {
      for (const { reference } of referencesIn(batches)) found.add(keyOf(reference));
      await nextTurn(clock);
    }
  } catch (error) {
    if (error instanceof ObjectStoreError) return undefined;
    throw error;
  }
  if (!(await leader.confirm())) return undefined;
  return readable.filter(({ key, toOffset }) => toOffset > endOffset || found.has(key)).map(({ key }) => key);
}
