import { keys, type TombstoneRecord } from '../control/records.js';
import { type MetadataStore, StoreUnavailableError } from '../control/store/store.js';
import type { Stored } from '../control/stored.js';
import type { ClusterView } from '../control/view.js';
import type { Storage } from '../storage/storage.js';

/** Of all the nodes that strike at the same ones, one succeeds, and the others try again at their next review. */
const STRIKES_AT_ONCE = 50;

export interface TombstoneParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly store: MetadataStore;
  readonly storage: Storage;
  /** Resolves to true once the topics' objects are sure to be deleted. */
  readonly dropObjects: (topicIds: readonly string[]) => Promise<boolean>;
}

/** Deletes the data of deleted topics, and then strikes this node off their tombstones. Safe to repeat. */
export async function honourTombstones({ nodeId, view, store, storage, dropObjects }: TombstoneParts): Promise<void> {
  const due = [...view.tombstones.values()].filter(({ value }) => value.nodeIds.includes(nodeId));
  if (due.length === 0) return;
  for (const log of storage.logs.values()) if (view.tombstones.has(log.state.identity.topicId)) storage.deleteLog(log);
  if (!(await storage.commit.durable())) return;
  if (!(await dropObjects(due.map(({ value }) => value.topicId)))) return;

  const strikeOff = (tombstones: readonly Stored<TombstoneRecord>[]): Promise<unknown> =>
    store.transact({
      expect: tombstones.map(({ value, revision }) => ({ key: keys.tombstone(value.topicId), revision })),
      apply: tombstones.map(({ value }) => {
        const key = keys.tombstone(value.topicId);
        const nodeIds = value.nodeIds.filter((other) => other !== nodeId);
        return nodeIds.length === 0 ? { delete: key } : { put: key, value: JSON.stringify({ ...value, nodeIds }) };
      }),
    });
  try {
    for (let first = 0; first < due.length; first += STRIKES_AT_ONCE) {
      const slice = due.slice(first, first + STRIKES_AT_ONCE);
      const latest = slice.flatMap(({ value }) => view.tombstones.get(value.topicId) ?? []);
      if (latest.length > 0) await strikeOff(latest);
    }
  } catch (error) {
    if (!(error instanceof StoreUnavailableError)) throw error;
  }
}
