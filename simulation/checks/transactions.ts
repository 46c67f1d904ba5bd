import type { World } from '../fakes/world.js';

export interface Transaction {
  readonly name: string;
  /** Among those of its id. It is also the offset that the transaction commits. */
  readonly ordinal: number;
  /** In the original protocol a late request can end or join it, so nothing is promised but that it ends. */
  readonly isExposed: boolean;
  /** Why it must not commit. Its producer lifts this by asking to commit while it is not fenced. */
  veto: { readonly rule: string; readonly reason: string } | undefined;
  offsetAcceptedMs: number;
  outcome: { readonly isCommit: boolean; readonly evidence: string } | undefined;
}

export const FENCING_RULE = 'fenced means powerless';

/** Markers, replies to EndTxn and committed offsets each tell how a transaction ended. They must all agree. */
export class TransactionHistory {
  private readonly byId = new Map<string, Transaction[]>();
  private readonly batches = new Map<number, { readonly transaction: Transaction; readonly isFenced: boolean }>();

  constructor(private readonly world: World) {}

  begin(transactionalId: string, isExposed: boolean): Transaction {
    const earlier = this.byId.get(transactionalId) ?? [];
    const transaction: Transaction = {
      name: `transaction ${earlier.length} of ${transactionalId}`,
      ordinal: earlier.length,
      isExposed,
      veto: { rule: 'aborted means invisible', reason: 'its producer never asked to commit' },
      offsetAcceptedMs: Infinity,
      outcome: undefined,
    };
    earlier.push(transaction);
    this.byId.set(transactionalId, earlier);
    return transaction;
  }

  /** `isFenced` says that a successor of the producer has been given its epoch. */
  sending(transaction: Transaction, batchId: number, isFenced: boolean): void {
    this.batches.set(batchId, { transaction, isFenced });
  }

  committing(transaction: Transaction, isFenced: boolean): void {
    transaction.veto = isFenced ? { rule: FENCING_RULE, reason: 'its producer was fenced' } : undefined;
  }

  stored(batchId: number): void {
    const { transaction, isFenced } = this.batches.get(batchId)!;
    if (isFenced) this.world.violate(FENCING_RULE, `batch ${batchId} of ${transaction.name} is stored`);
  }

  marked(batchId: number, isCommit: boolean): void {
    this.ended(this.batches.get(batchId)!.transaction, isCommit, `the marker after batch ${batchId}`);
  }

  ended(transaction: Transaction, isCommit: boolean, evidence: string): void {
    const { name, isExposed, veto, outcome } = transaction;
    if (isExposed) return;
    const claim = `${name} ${isCommit ? 'committed' : 'aborted'} according to ${evidence}`;
    if (isCommit && veto !== undefined) this.world.violate(veto.rule, `${claim}, but ${veto.reason}`);
    if (outcome?.isCommit === !isCommit)
      this.world.violate('transactions are atomic', `${claim}, but not according to ${outcome.evidence}`);
    transaction.outcome ??= { isCommit, evidence };
  }

  /** A read of the id's stable offset that was sent at `sentMs` answered with `offset`, or with -1 for none. */
  readStable(transactionalId: string, offset: number, sentMs: number): void {
    const transactions = this.byId.get(transactionalId) ?? [];
    const evidence = `a stable offset of ${offset}`;
    if (offset >= transactions.length) return this.world.violate('reads are committed', evidence);
    if (offset >= 0) {
      this.world.reach("a transaction's offset took effect");
      this.ended(transactions[offset]!, true, evidence);
    }
    // Their offsets are neither pending nor in effect.
    for (const later of transactions.slice(offset + 1))
      if (later.offsetAcceptedMs < sentMs) this.ended(later, false, evidence);
  }
}
