import { SYSTEM_TENANT } from '../../tenancy/principal.js';
import type { Decision } from '../state-machine.js';
import type { CatalogRecord, Owner } from './records.js';
import type { Shelf } from './shelf.js';

/** No topic has this id, so the shelf is never dropped. */
export const MARK_OWNER: Owner = { tenant: SYSTEM_TENANT, topicId: 'store', partition: 0 };

/** The key of the object that marks the cluster's store: the first that was proposed. */
export function agreeOnMark(shelf: Shelf, proposal: string | null): Decision<CatalogRecord, string | null> {
  const agreed = shelf.fence?.markKey;
  if (agreed !== undefined || proposal === null) return { records: [], reply: agreed ?? null };
  return { records: [shelf.setFence({ epoch: 0, reading: 0, markKey: proposal })], reply: proposal };
}
