import type { Membership } from '../control/membership.js';
import { keys } from '../control/records.js';
import { type MetadataStore, StoreUnavailableError, TRANSACTION_OPERATIONS_MAX } from '../control/store/store.js';
import type { TenantInfo } from '../control/tenant-directory.js';
import { tenantKeys } from '../control/tenant-records.js';
import type { TopicCatalog } from '../control/topics.js';
import type { ClusterView } from '../control/view.js';
import type { CoordinatorRuntime } from '../coordinator/runtime.js';
import type { Decision, StateMachine } from '../coordinator/state-machine.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import type { Logger } from '../telemetry/logger.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';

const STEP_TIMEOUT_MS = 5000;
/** Bounds the turn of the event loop that starts their deletions. */
const TOPICS_PER_STEP = 1000;
const LOGINS_PER_STEP = TRANSACTION_OPERATIONS_MAX - 1;

interface EraseCall {
  readonly tenant: string;
  readonly tenantId: string;
  readonly topicName: string;
  readonly index: number;
}

/** Erases part of what a tenant has in one partition, if `isWanted` still holds when its turn comes. */
export type Eraser = (index: number, tenant: string, isWanted: () => boolean) => Promise<'done' | 'more' | 'refused'>;

export interface TenantRemoverParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly store: MetadataStore;
  readonly membership: Membership;
  readonly catalog: TopicCatalog;
  readonly calls: PeerCalls;
  /** By internal topic, in the order in which they are to be cleared. */
  readonly erasers: ReadonlyMap<string, Eraser>;
  readonly logger: Logger;
}

/** A machine's `eraseTenant` takes one bounded step, and says whether nothing is left. */
export function eraserOf<
  LogRecord,
  Machine extends StateMachine<LogRecord> & { eraseTenant(tenant: string): Decision<LogRecord, boolean> },
>(runtime: CoordinatorRuntime<Machine, LogRecord>): Eraser {
  return async (index, tenant, isWanted) => {
    const isDone = await runtime.decide<boolean | undefined>(
      index,
      (machine) =>
        isWanted()
          ? (machine.eraseTenant(tenant) as Decision<LogRecord, boolean | undefined>)
          : { records: [], reply: undefined },
      () => undefined,
    );
    return isDone === undefined ? 'refused' : isDone ? 'done' : 'more';
  };
}

/**
 * Takes apart the tenants that are marked for deletion. It runs on the controller and keeps no progress of its own:
 * every step is safe to repeat, and the tenant's record goes last, which keeps its name taken until nothing is left.
 */
export class TenantRemover {
  private readonly askToErase: Procedure<EraseCall, boolean>;

  constructor(private readonly parts: TenantRemoverParts) {
    this.askToErase = parts.calls.define('eraseTenant', (call: EraseCall) => this.eraseHere(call));
  }

  /** What cannot be done now is left for the next review. */
  async review(): Promise<void> {
    const { nodeId, view, membership } = this.parts;
    if (view.tenants.deleting.size === 0 || membership.controllerId() !== nodeId) return;
    try {
      for (const tenant of view.tenants.deleting) await this.remove(tenant);
    } catch (error) {
      if (!(error instanceof StoreUnavailableError)) throw error;
    }
  }

  private async remove(tenant: TenantInfo): Promise<void> {
    const { view, store, catalog, erasers, logger } = this.parts;
    const { name, record } = tenant;
    const topics = [...view.topicsOf(name)];
    if (topics.length > 0) await catalog.delete(topics.slice(0, TOPICS_PER_STEP), STEP_TIMEOUT_MS);
    if ([...view.topicsOf(name)].length > 0) return;
    for (const topicName of erasers.keys()) if (!(await this.eraseEverywhere(tenant, topicName))) return;

    // A marked tenant's record never changes, so this fails only if another node has finished the removal.
    const expect = [{ key: tenantKeys.tenant(name), revision: record.revision }];
    const logins = [...view.tenants.logins].flatMap(([user, { value, revision }]) =>
      value.tenant === name ? { key: tenantKeys.login(user), revision } : [],
    );
    for (let start = 0; start < logins.length; start += LOGINS_PER_STEP) {
      const some = logins.slice(start, start + LOGINS_PER_STEP);
      const apply = some.map(({ key }) => ({ delete: key }));
      if ((await store.transact({ expect: [...expect, ...some], apply })) === undefined) return;
    }
    const apply = [{ deletePrefix: keys.groupConfigsOf(name) }, { deletePrefix: tenantKeys.allOf(name) }];
    if ((await store.transact({ expect, apply })) !== undefined)
      logger.info({ tenant: name }, 'removed all that a tenant owned');
    await store.sync();
  }

  private async eraseEverywhere({ name, record }: TenantInfo, topicName: string): Promise<boolean> {
    const { view, membership } = this.parts;
    const partitions = view.topic(SYSTEM_TENANT, topicName)?.partitions ?? [];
    // One at a time, because a node that leads many would take a step of each in the same turn.
    for (const partition of partitions) {
      const leader = membership.leaderOf(partition);
      const call = { tenant: name, tenantId: record.value.id, topicName, index: partition.index };
      if (leader === undefined || !(await this.askToErase(leader.nodeId, call, STEP_TIMEOUT_MS))) return false;
    }
    return true;
  }

  /**
   * Only once this node has seen the mark does it refuse the tenant's requests. And a call that comes late must not
   * touch a new tenant of the same name.
   */
  private async eraseHere({ tenant, tenantId, topicName, index }: EraseCall): Promise<boolean> {
    const { view, erasers } = this.parts;
    const isWanted = (): boolean =>
      view.tenants.isDeleting(tenant) && view.tenants.get(tenant)?.record.value.id === tenantId;
    for (;;) {
      const outcome = await erasers.get(topicName)?.(index, tenant, isWanted);
      if (outcome !== 'more') return outcome === 'done';
    }
  }
}
