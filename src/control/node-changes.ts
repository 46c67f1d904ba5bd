// The writes that drain and forget nodes. Each is conditional on the records that it was derived from.
import { type DrainRecord, keys, type NodeRecord, type TombstoneRecord } from './records.js';
import { type MetadataStore, type StoreTransaction, TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import type { Stored } from './stored.js';
import type { ClusterView } from './view.js';

export function draining({ value: { nodeId }, revision }: Stored<NodeRecord>): StoreTransaction {
  const record: DrainRecord = { nodeId };
  return {
    expect: [{ key: keys.node(nodeId), revision }],
    apply: [{ put: keys.drain(nodeId), value: JSON.stringify(record) }],
  };
}

export function undraining({ value: { nodeId }, revision }: Stored<DrainRecord>): StoreTransaction {
  return { expect: [{ key: keys.drain(nodeId), revision }], apply: [{ delete: keys.drain(nodeId) }] };
}

/** Fails if the node has started again meanwhile. */
export function forgetting({ value: { nodeId }, revision }: Stored<NodeRecord>): StoreTransaction {
  return {
    expect: [{ key: keys.node(nodeId), revision }],
    apply: [{ delete: keys.node(nodeId) }, { delete: keys.drain(nodeId) }],
  };
}

/**
 * Strikes forgotten nodes off as many tombstones as one transaction holds. It is apart from forgetting because there
 * may be any number of them, and a deletion that races it may write one more.
 */
export async function strikeOffForgotten(view: ClusterView, store: MetadataStore): Promise<void> {
  const isKnown = (nodeId: number): boolean => view.nodes.has(nodeId);
  const due = [...view.tombstones.values()]
    .filter(({ value }) => !value.nodeIds.every(isKnown))
    .slice(0, TRANSACTION_OPERATIONS_MAX);
  if (due.length === 0) return;
  await store.transact({
    expect: due.map(({ value, revision }) => ({ key: keys.tombstone(value.topicId), revision })),
    apply: due.map(({ value }) => {
      const key = keys.tombstone(value.topicId);
      const record: TombstoneRecord = { ...value, nodeIds: value.nodeIds.filter(isKnown) };
      return record.nodeIds.length === 0 ? { delete: key } : { put: key, value: JSON.stringify(record) };
    }),
  });
}
