import { checkStore } from './identity.js';
import { clusterIn, type ClusterRecord } from './records.js';
import type { StoreObserver } from './store/store.js';
import type { ClusterView } from './view.js';

/**
 * Keeps a store that is empty, older or another cluster's from ever reaching the view. Stopping the node afterwards
 * would be too late, because replicas that an older record places elsewhere are deleted as soon as the view shows it.
 */
export function guardView(view: ClusterView, fail: (error: unknown) => void): StoreObserver {
  let hasFailed = false;
  const admits = (found: ClusterRecord | null | undefined, revision: number): boolean => {
    const known = view.cluster;
    if (hasFailed || known === undefined) return !hasFailed;
    try {
      checkStore({ clusterId: known.clusterId, storeRevision: view.revision }, found?.clusterId, revision);
      const isReplaced = found?.filling !== undefined || found?.revisionBase !== known.revisionBase;
      if (isReplaced && known.filling === undefined)
        throw new Error('the metadata is being restored from a backup; start this node again');
    } catch (error) {
      hasFailed = true;
      fail(error);
    }
    return !hasFailed;
  };
  return {
    reset(entries, revision) {
      if (admits(clusterIn(entries), revision)) view.reset(entries, revision);
    },
    change(changes) {
      const found = clusterIn(changes);
      if (found === undefined ? !hasFailed : admits(found, changes.at(-1)!.revision)) view.change(changes);
    },
  };
}
