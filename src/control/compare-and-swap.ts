import { ErrorCode } from '../../wire/errors.js';
import { Refusal } from './refusal.js';
import { type MetadataStore, type StoreTransaction, StoreUnavailableError } from './store/store.js';

/** Each conflict means that another node's change went through, so only a long run of those uses this up. */
const ATTEMPTS_MAX = 100;
const UNKNOWN_OUTCOMES_MAX = 2;

export const UNCONFIRMED = new Refusal(
  ErrorCode.RequestTimedOut,
  'The metadata store did not confirm the change. It may still take effect.',
);

/** Without a transaction, the outcome holds as things are. With one, it holds once that has been applied. */
export interface Proposal<Outcome> {
  readonly outcome: Outcome;
  readonly transaction?: StoreTransaction;
}

/**
 * Makes one change that is decided from the view, and returns once the view has it. `decide` sees a current view, and
 * is called again after a conflict. It is also called again after an unknown outcome, and must then recognise its own
 * change. If that is still on its way, the next transaction expects the same revisions, so at most one is applied.
 */
export async function compareAndSwap<Outcome>(
  store: MetadataStore,
  decide: () => Proposal<Outcome> | Refusal,
): Promise<Outcome | Refusal> {
  let unknownOutcomes = 0;
  for (let attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
    if ((await unlessAway(store.sync())) === 'away') break;
    const proposal = decide();
    if (proposal instanceof Refusal) return proposal;
    if (proposal.transaction === undefined) return proposal.outcome;
    if (unknownOutcomes === UNKNOWN_OUTCOMES_MAX) break;
    const revision = await unlessAway(store.transact(proposal.transaction));
    if (revision === 'away') unknownOutcomes++;
    if (typeof revision !== 'number') continue;
    await unlessAway(store.sync());
    return proposal.outcome;
  }
  return UNCONFIRMED;
}

async function unlessAway<Value>(call: Promise<Value>): Promise<Value | 'away'> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof StoreUnavailableError) return 'away';
    throw error;
  }
}
