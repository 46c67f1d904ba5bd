import type { Settings } from '../config/settings.js';
import type { Membership } from '../control/membership.js';
import type { ClusterView, PartitionInfo } from '../control/view.js';
import { partitionOfGroup } from '../coordinator/groups/partitioner.js';
import { CatalogMachine } from '../coordinator/objects/machine.js';
import { catalogCodec, type CatalogRecord, type Owner } from '../coordinator/objects/records.js';
import type { Shelf } from '../coordinator/objects/shelf.js';
import { RUNTIME_LIMITS } from '../coordinator/runtime-limits.js';
import { CoordinatorRuntime } from '../coordinator/runtime.js';
import type { Decision } from '../coordinator/state-machine.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import type { Logger } from '../telemetry/logger.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import type { TopicService } from './topics.js';

export const OBJECTS_TOPIC = '__objects';

/** Longer than the coordinator itself waits for a load and a commit. */
const CALL_TIMEOUT_MS = 10_000;
/** How long a call waits for the catalog's partition to have a leader. */
const LEADER_WAIT_MS = 3000;
const LEADER_POLL_MS = 50;
const TOPICS_AT_ONCE = 1000;

export interface ObjectCatalogParts {
  readonly nodeId: number;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly calls: PeerCalls;
  readonly topics: Pick<TopicService, 'ensureInternal'>;
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly fail: (error: Error) => void;
}

export interface CatalogContext {
  /** Wall time. */
  readonly nowMs: number;
  /** False once the topic is deleted. Then nothing but doomed entries may be written, as nobody would drop others. */
  readonly hasTopic: boolean;
}

/** Runs on the coordinator of the owner's shelf. Its request and reply travel as JSON. */
export type CatalogRule<Request, Reply> = (
  shelf: Shelf,
  request: Request,
  context: CatalogContext,
) => Decision<CatalogRecord, Reply>;

/** Never rejects. Undefined means that no answer came, and that the rule may have run all the same. */
export type CatalogCall<Request, Reply> = (owner: Owner, request: Request) => Promise<Reply | undefined>;

/** The way to the catalog of objects, from any node. */
export class ObjectCatalog {
  readonly runtime: CoordinatorRuntime<CatalogMachine, CatalogRecord>;
  private readonly askToDrop: Procedure<{ index: number; topicIds: readonly string[] }, boolean | null>;
  private creating: Promise<void> | undefined;

  constructor(private readonly parts: ObjectCatalogParts) {
    const { nodeId, clock, logger, fail, calls } = parts;
    this.runtime = new CoordinatorRuntime({
      topicName: OBJECTS_TOPIC,
      codec: catalogCodec,
      createMachine: () => new CatalogMachine(),
      isElected: (index) => this.leaderIdOf(index) === nodeId,
      limits: RUNTIME_LIMITS,
      clock,
      logger,
      fail,
    });
    this.askToDrop = calls.define('objects.drop', ({ index, topicIds }) =>
      this.runtime.decide<boolean | null>(
        index,
        (machine) => machine.dropTopics(topicIds, clock.wallMs()),
        () => null,
      ),
    );
  }

  /** The internal topic is made for the first call, so a cluster without objects has none. */
  get exists(): boolean {
    return this.partitions().length > 0;
  }

  /** Those of the catalog's partitions that this node is named to lead. */
  ledIndexes(): number[] {
    return this.partitions().flatMap(({ index }) => (this.leaderIdOf(index) === this.parts.nodeId ? [index] : []));
  }

  /** Call on every node, at its start. A reply rests on committed state that no other coordinator has overtaken. */
  define<Request, Reply>(name: string, rule: CatalogRule<Request, Reply>): CatalogCall<Request, Reply> {
    const { calls, view, clock, syncView } = this.parts;
    type Call = { readonly index: number; readonly owner: Owner; readonly request: Request };
    type Answer = { readonly reply: Reply } | null;
    const ask = calls.define<Call, Answer>(`objects.${name}`, async ({ index, owner, request }) => {
      const hasTopic = (): boolean => view.topicById(owner.tenant, owner.topicId) !== undefined;
      if (!hasTopic() || !this.exists) await syncView();
      const operation = (machine: CatalogMachine): Decision<CatalogRecord, Answer> => {
        const { records, reply } = rule(machine.shelf(owner), request, { nowMs: clock.wallMs(), hasTopic: hasTopic() });
        return { records, reply: { reply: reply as Reply } };
      };
      return this.runtime.decide<Answer>(index, operation, () => null);
    });
    return async ({ tenant, topicId, partition }, request) => {
      if (!this.exists) await (this.creating ??= this.create().finally(() => (this.creating = undefined)));
      if (!this.exists) return undefined;
      const index = partitionOfGroup({ tenant, groupId: `${topicId}/${partition}` }, this.partitions().length);
      const nodeId = await this.awaitLeader(index);
      if (nodeId === undefined) return undefined;
      return (await ask(nodeId, { index, owner: { tenant, topicId, partition }, request }, CALL_TIMEOUT_MS))?.reply;
    };
  }

  /**
   * Resolves to true once every object of these deleted topics is doomed. Each node asks before it strikes itself off
   * their tombstones, and a coordinator takes nothing new once it has seen them, so the last to ask finds everything.
   */
  async dropTopics(allIds: readonly string[]): Promise<boolean> {
    const dropFrom = async ({ index }: PartitionInfo): Promise<boolean> => {
      for (let first = 0; first < allIds.length;) {
        const nodeId = this.leaderIdOf(index);
        const topicIds = allIds.slice(first, first + TOPICS_AT_ONCE);
        const isAll = nodeId === undefined ? null : await this.askToDrop(nodeId, { index, topicIds }, CALL_TIMEOUT_MS);
        if (typeof isAll !== 'boolean') return false;
        if (isAll) first += TOPICS_AT_ONCE;
      }
      return true;
    };
    return (await Promise.all(this.partitions().map(dropFrom))).every(Boolean);
  }

  private partitions(): readonly PartitionInfo[] {
    return this.parts.view.topic(SYSTEM_TENANT, OBJECTS_TOPIC)?.partitions ?? [];
  }

  private leaderIdOf(index: number): number | undefined {
    const partition = this.partitions()[index];
    return partition && this.parts.membership.leaderOf(partition)?.nodeId;
  }

  private async awaitLeader(index: number): Promise<number | undefined> {
    for (let ms = 0; ms < LEADER_WAIT_MS && this.leaderIdOf(index) === undefined; ms += LEADER_POLL_MS)
      await sleep(this.parts.clock, LEADER_POLL_MS);
    return this.leaderIdOf(index);
  }

  private async create(): Promise<void> {
    const { topics, settings, logger } = this.parts;
    try {
      await topics.ensureInternal(OBJECTS_TOPIC, settings['object.catalog.num.partitions']);
    } catch (error) {
      logger.warn({ reason: (error as Error).message }, 'cannot keep a catalog of objects yet');
    }
  }
}
