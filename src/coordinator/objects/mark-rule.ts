import type { Sighting, Verdict } from '../../objects/marked-store.js';
import { SYSTEM_TENANT } from '../../tenancy/principal.js';
import type { Decision } from '../state-machine.js';
import type { CatalogRecord, Owner } from './records.js';
import type { Shelf } from './shelf.js';

/** No topic has this id, so the shelf is never dropped. */
export const MARK_OWNER: Owner = { tenant: SYSTEM_TENANT, topicId: 'store', partition: 0 };

/** A copy of the catalog that is older than this does not know what the mark holds. */
export const RENEW_MS = 60_000;
/** A process leaves another's token alone for this long, so that an original which still runs renews before its copy. */
export const DEFER_MS = 2 * RENEW_MS;
/** A write of the mark that was held up may put back any token of this many coordinators. */
const ISSUERS_KEPT = 32;

/** The coordinator that runs the rule. */
export interface Issuer {
  readonly processId: number;
  readonly graceMs: number;
}

/** The key of the object that marks the cluster's store: the first that was proposed. */
export function agreeOnMark(shelf: Shelf, proposal: string | null): Decision<CatalogRecord, string | null> {
  const agreed = shelf.fence?.markKey;
  if (agreed !== undefined || proposal === null) return { records: [], reply: agreed ?? null };
  return { records: [shelf.setFence({ epoch: 0, reading: 0, markKey: proposal })], reply: proposal };
}

/**
 * Says whether the mark's token is this catalog's, and what it must hold from now on. A token is committed before it is
 * written, so only a twin can write one that is unknown. If two twins write at once, the later write stands.
 */
export function judgeMark(
  { processId, graceMs }: Issuer,
  shelf: Shelf,
  { found, spare }: Sighting,
  nowMs: number,
): Decision<CatalogRecord, Verdict> {
  const { fence } = shelf;
  const { tokens = [], issuedMs = -Infinity, issuerId } = fence?.markTokens ?? {};
  const voucher = found === null ? null : tokens.find((latest) => vouchesFor(latest, found));
  if (fence === undefined || voucher === undefined) return { records: [], reply: null };
  // Whatever is deleted was doomed a grace period ago. While that is before the latest token, no twin that knows the
  // token needs the object. With a shorter grace, a process must have a token of its own before it deletes.
  const deferMs = graceMs > 2 * DEFER_MS ? DEFER_MS : 0;
  if (found !== null && Math.abs(nowMs - issuedMs) < (issuerId === processId ? RENEW_MS : deferMs))
    return { records: [], reply: tokens[0]! };
  const own = tokens.find((latest) => partsOf(latest).issuer === String(processId));
  const token = `${processId}.${own === undefined ? 0 : partsOf(own).serial + 1}.${spare}`;
  // What the mark holds stays known, however many writes of it fail.
  const kept = [...new Set([token, voucher ?? token, ...tokens])].filter((each) => each !== own);
  const markTokens = { tokens: kept.slice(0, ISSUERS_KEPT), issuedMs: nowMs, issuerId: processId };
  return { records: [shelf.setFence({ ...fence, markTokens })], reply: token };
}

/** An issuer numbers its tokens, so its latest stands for all before it. The random part tells clones of a process apart. */
function vouchesFor(latest: string, found: string): boolean {
  const [known, seen] = [partsOf(latest), partsOf(found)];
  return latest === found || (known.issuer === seen.issuer && seen.serial < known.serial);
}

function partsOf(token: string): { readonly issuer: string; readonly serial: number } {
  const [issuer, serial] = token.split('.');
  return { issuer: issuer!, serial: Number(serial) };
}
