import { keys, type TombstoneRecord } from '../control/records.js';
import { type MetadataStore, StoreUnavailableError } from '../control/store/store.js';
import type { ClusterView, Stored } from '../control/view.js';
import type { Storage } from '../storage/storage.js';

export interface TombstoneParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly store: MetadataStore;
  readonly storage: Storage;
}

/** Deletes the data of deleted topics, and then strikes this node off their tombstones. Safe to repeat. */
export async function honourTombstones({ nodeId, view, store, storage }: TombstoneParts): Promise<void> {
  const due = [...view.tombstones.values()].filter(({ value }) => value.nodeIds.includes(nodeId));
  if (due.length === 0) return;
  for (const log of storage.logs.values()) if (view.tombstones.has(log.state.identity.topicId)) storage.deleteLog(log);
  if (!(await storage.commit.durable())) return;

  const strikeOff = ({ value, revision }: Stored<TombstoneRecord>): Promise<unknown> => {
    const key = keys.tombstone(value.topicId);
    const nodeIds = value.nodeIds.filter((other) => other !== nodeId);
    const operation =
      nodeIds.length === 0 ? { delete: key } : { put: key, value: JSON.stringify({ ...value, nodeIds }) };
    return store.transact({ expect: [{ key, revision }], apply: [operation] });
  };
  try {
    for (const { value } of due) {
      const latest = view.tombstones.get(value.topicId);
      if (latest !== undefined) await strikeOff(latest);
    }
  } catch (error) {
    if (!(error instanceof StoreUnavailableError)) throw error;
  }
}
