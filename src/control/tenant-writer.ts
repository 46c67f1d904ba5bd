import { ErrorCode } from '../../wire/errors.js';
import { type Random, randomId } from '../platform/random.js';
import { shown } from '../tenancy/names.js';
import { compareAndSwap, UNCONFIRMED } from './compare-and-swap.js';
import { Refusal } from './refusal.js';
import {
  type MetadataStore,
  type StoreOperation,
  type StoreTransaction,
  TRANSACTION_OPERATIONS_MAX,
} from './store/store.js';
import type { TenantInfo } from './tenant-directory.js';
import { tenantKeys, type TenantRecord } from './tenant-records.js';
import type { ClusterView } from './view.js';

/** The most that one edit may apply, and the most that it may expect. */
export const EDIT_OPERATIONS_MAX = TRANSACTION_OPERATIONS_MAX - 1;
const CHANGE_IDS_KEPT = 32;

export interface TenantWriterParts {
  readonly view: ClusterView;
  readonly store: MetadataStore;
  readonly random: Random;
  /** Has the other nodes catch up with the store, as far as they can quickly. */
  readonly syncPeers?: () => Promise<void>;
}

/** With neither `apply` nor `record`, nothing is written. */
export interface TenantEdit<Outcome> {
  readonly outcome: Outcome;
  readonly apply?: readonly StoreOperation[];
  /** Only needed for keys outside the tenant's prefix. */
  readonly expect?: StoreTransaction['expect'];
  /** Fields to change in the tenant's own record. Undefined removes one. */
  readonly record?: Partial<Omit<TenantRecord, 'id' | 'changeIds'>>;
}

type Decide<Outcome> = (tenant: TenantInfo) => TenantEdit<Outcome> | Refusal;

/**
 * Changes the records of a live tenant, from any node. Every edit also rewrites the tenant's own record, so an edit is
 * applied only if nothing of the tenant has changed since it was decided, and limits on counts hold exactly.
 */
export class TenantWriter {
  /** The edits of one tenant take turns, as they would only conflict. */
  private readonly lastEdits = new Map<string, Promise<unknown>>();

  constructor(private readonly parts: TenantWriterParts) {}

  /** Applies the edit at most once, and returns when the live nodes have it. `decide` is called again after a conflict. */
  async change<Outcome>(name: string, decide: Decide<Outcome>): Promise<Outcome | Refusal> {
    const earlier = this.lastEdits.get(name) ?? Promise.resolve();
    // Those that wait do not each find out anew that the store is away.
    const edit = earlier.then((outcome) => (outcome === UNCONFIRMED ? UNCONFIRMED : this.commit(name, decide)));
    this.lastEdits.set(name, edit);
    try {
      const outcome = await edit;
      if (!(outcome instanceof Refusal)) await this.parts.syncPeers?.();
      return outcome;
    } finally {
      if (this.lastEdits.get(name) === edit) this.lastEdits.delete(name);
    }
  }

  private commit<Outcome>(name: string, decide: Decide<Outcome>): Promise<Outcome | Refusal> {
    const { view, store, random } = this.parts;
    const attempts = new Map<number, Outcome>();
    return compareAndSwap<Outcome>(store, () => {
      const tenant = view.tenants.get(name);
      if (tenant === undefined) return unknownTenant(name);
      const { value, revision } = tenant.record;
      const { changeIds = [] } = value;
      for (const [id, outcome] of attempts) if (changeIds.includes(id)) return { outcome };
      if (value.isDeleting) return beingDeleted(name);

      const edit = decide(tenant);
      if (edit instanceof Refusal) return edit;
      const { outcome, apply = [], expect = [] } = edit;
      if (apply.length === 0 && edit.record === undefined) return { outcome };
      const id = randomId(random);
      attempts.set(id, outcome);
      const key = tenantKeys.tenant(name);
      const record: TenantRecord = { ...value, ...edit.record, changeIds: [...changeIds, id].slice(-CHANGE_IDS_KEPT) };
      const own = { put: key, value: JSON.stringify(record) };
      return { outcome, transaction: { expect: [{ key, revision }, ...expect], apply: [own, ...apply] } };
    });
  }
}

export function unknownTenant(name: string): Refusal {
  return new Refusal(ErrorCode.ResourceNotFound, `There is no tenant ${shown(name)}.`);
}

export function beingDeleted(name: string): Refusal {
  return new Refusal(ErrorCode.PolicyViolation, `Tenant ${shown(name)} is being deleted.`);
}
