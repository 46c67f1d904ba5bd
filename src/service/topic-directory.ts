import type { Settings } from '../config/settings.js';
import type { NodeRecord } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import type { TopicCatalogParts } from '../control/topics.js';
import type { ClusterView, TopicInfo } from '../control/view.js';
import { holdersOf } from '../replication/assignment.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { AdminRefusals } from './admin-refusals.js';
import { distinct } from './bulk-requests.js';
import type { LeaderWaits } from './leader-waits.js';
import { checkCursor, type PageCursor, pageOf } from './topic-pages.js';
import {
  byName,
  checkTopicName,
  referenceKey,
  type TopicAnswer,
  type TopicReference,
  UNKNOWN_ID,
  UNKNOWN_NAME,
} from './topic-requests.js';

const NO_NODES: readonly number[] = [];

export interface TopicDirectoryParts extends Pick<TopicCatalogParts, 'view' | 'membership'> {
  /** Catches the view up with the store, as far as the store can be reached. */
  readonly syncView: () => Promise<void>;
  readonly settings: Settings;
  readonly access: Access;
}

/** Resolves to what to say of each name that it did not create. */
type AutomaticCreation = (principal: Principal, unknown: readonly TopicReference[]) => Promise<Map<string, Refusal>>;

export interface PartitionState {
  readonly index: number;
  readonly leader: NodeRecord | undefined;
  readonly epoch: number;
  readonly nodeIds: readonly number[];
  readonly inSyncNodeIds: readonly number[];
  readonly offlineNodeIds: readonly number[];
}

/** Tells callers which topics their tenant has, and where the partitions are. */
export class TopicDirectory {
  constructor(
    private readonly parts: TopicDirectoryParts,
    private readonly leaders: LeaderWaits,
    private readonly refusals: AdminRefusals,
    private readonly createAutomatically: AutomaticCreation,
  ) {}

  /** The partitions of each distinct topic that is referred to, or with null of every topic. */
  async describe(
    principal: Principal,
    references: readonly TopicReference[] | null,
    allowCreation: boolean,
  ): Promise<TopicAnswer<PartitionState[]>[]> {
    const { settings } = this.parts;
    const wanted = references && distinct(references, referenceKey).map(({ item }) => item);
    const unknown = (): TopicReference[] =>
      wanted?.filter((item) => findReferred(this.parts.view, principal, item) === undefined) ?? [];
    // The caller may have just created a topic through another node.
    if (wanted === null || unknown().length > 0) await this.parts.syncView();
    const mayCreate = allowCreation && settings['auto.create.topics.enable'];
    const failures = mayCreate ? await this.createAutomatically(principal, unknown()) : undefined;

    const listed = (): readonly TopicReference[] => wanted ?? this.visibleTopics(principal);
    // Nearly always every partition has a leader, and then one pass over them is enough.
    let answers = this.describeNow(principal, listed(), failures);
    const electing = answers
      .filter(
        ({ outcome }) => !(outcome instanceof Refusal) && outcome.some(({ leader }) => this.leaders.doubts(leader)),
      )
      .flatMap((answer) => findReferred(this.parts.view, principal, answer) ?? []);
    if (electing.length > 0) {
      await this.leaders.untilElected(electing);
      answers = this.describeNow(principal, listed(), failures);
    }
    for (const { outcome } of answers) this.refusals.count(principal, outcome);
    return answers;
  }

  /** At most `limit` partitions from the cursor on, of the named topics or with no names of every topic. */
  async describePage(
    principal: Principal,
    names: readonly string[],
    cursor: PageCursor | null,
    limit: number,
  ): Promise<{ answers: TopicAnswer<PartitionState[]>[]; next: PageCursor | null } | Refusal> {
    const { view, syncView } = this.parts;
    const refusal = checkCursor(names, cursor);
    if (refusal !== undefined) return this.refusals.count(principal, refusal);
    await syncView();
    const listed = names.length > 0 ? names : this.visibleTopics(principal).map(({ name }) => name);
    // The next cursor would give away how many partitions a hidden topic has.
    const countOf = (name: string): number =>
      this.mayDescribe(principal, name) ? (view.topic(principal.tenant, name)?.partitions.length ?? 0) : 0;
    const { topics, next } = pageOf(listed, countOf, cursor, limit);
    const whole = await this.describe(
      principal,
      topics.map(({ name }) => byName(name)),
      false,
    );
    const answers = whole.map(({ outcome, ...topic }, at) => {
      const { fromIndex, toIndex } = topics[at]!;
      return { ...topic, outcome: outcome instanceof Refusal ? outcome : outcome.slice(fromIndex, toIndex) };
    });
    return { answers, next };
  }

  mayDescribe(principal: Principal, name: string): boolean {
    return this.parts.access.allows(principal, 'Describe', 'Topic', name);
  }

  private visibleTopics(principal: Principal): TopicInfo[] {
    return [...this.parts.view.topicsOf(principal.tenant)].filter(({ name }) => this.mayDescribe(principal, name));
  }

  private describeNow(
    principal: Principal,
    references: readonly TopicReference[],
    failures: ReadonlyMap<string, Refusal> | undefined,
  ): TopicAnswer<PartitionState[]>[] {
    const liveIds = new Set(this.parts.membership.liveNodes().map((node) => node.nodeId));
    return references.map((item) => {
      const topic = findReferred(this.parts.view, principal, item);
      const name = topic?.name ?? item.name;
      const denial = name === null ? undefined : this.parts.access.check(principal, 'Describe', 'Topic', name);
      if (denial !== undefined) return { ...item, outcome: denial };
      if (topic !== undefined)
        return { name: topic.name, topicId: topic.topicId, outcome: this.partitionStates(topic, liveIds) };
      const outcome =
        item.name === null ? UNKNOWN_ID : (checkTopicName(item.name) ?? failures?.get(item.name) ?? UNKNOWN_NAME);
      return { ...item, outcome };
    });
  }

  private partitionStates(topic: TopicInfo, liveIds: ReadonlySet<number>): PartitionState[] {
    const { membership } = this.parts;
    const isOffline = (nodeId: number): boolean => !liveIds.has(nodeId);
    return topic.partitions.map((partition) => {
      const nodeIds = holdersOf(partition.assignment);
      return {
        index: partition.index,
        leader: membership.leaderOf(partition),
        epoch: partition.assignment.epoch,
        nodeIds,
        inSyncNodeIds: membership.inSyncNodeIds(partition),
        offlineNodeIds: nodeIds.some(isOffline) ? nodeIds.filter(isOffline) : NO_NODES,
      };
    });
  }
}

export function findReferred(
  view: ClusterView,
  { tenant }: Principal,
  { name, topicId }: TopicReference,
): TopicInfo | undefined {
  return name === null ? view.topicById(tenant, topicId) : view.topic(tenant, name);
}
