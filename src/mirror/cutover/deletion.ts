import { type MirrorRecord, reviseMirror } from '../../control/mirror-records.js';
import { Refusal } from '../../control/refusal.js';
import { copiesOf } from '../copier.js';
import { type CutoverParts, STORE_TIMEOUT_MS, type Subject } from './parts.js';

/**
 * Deletes the copies of a mirror that is marked as being deleted, and then its record. The node that was asked and the
 * controller both do this, so it ends whichever of them stops.
 */
export async function finishDeletion(
  parts: CutoverParts,
  { tenant, name, record }: Omit<Subject, 'client'>,
): Promise<Refusal | undefined> {
  const copies = () => copiesOf(parts.view, tenant, record.id);
  // The controller then creates no more of them.
  await parts.syncPeers();
  const refusal = (await parts.catalog.delete(copies(), STORE_TIMEOUT_MS)).find((each) => each instanceof Refusal);
  const remove = (now: MirrorRecord | undefined) => {
    if (now?.id !== record.id || now.isDeleting !== true) return now;
    return copies().length === 0 ? undefined : (refusal ?? now);
  };
  const outcome = await reviseMirror(parts, tenant, name, remove);
  if (outcome instanceof Refusal) return outcome;
  // A topic was on its way when the mirror halted.
  return outcome?.id === record.id && outcome.isDeleting ? finishDeletion(parts, { tenant, name, record }) : undefined;
}
