import { fencesOn } from '../control/fences.js';
import { Refusal } from '../control/refusal.js';
import type { ClusterView } from '../control/view.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { ClusterAdmin } from './cluster-admin.js';
import { ConfigResourceType } from './config-requests.js';
import type { ConfigService } from './configs.js';
import type { LogBoundsFinder } from './log-bounds.js';
import type { PartitionState } from './topic-directory.js';
import { byName, UNKNOWN_NAME } from './topic-requests.js';
import type { TopicService } from './topics.js';

const CHANGE_TIMEOUT_MS = 15_000;
/** A description is wanted most while partitions have no leader, so it does not wait long for one. */
const BOUNDS_TIMEOUT_MS = 500;
const DELETE_OPERATION = 1;

export interface TopicAdminParts {
  readonly view: ClusterView;
  readonly access: Access;
  readonly topics: TopicService;
  readonly configs: ConfigService;
  readonly clusterAdmin: ClusterAdmin;
  readonly bounds: LogBoundsFinder;
  readonly syncView: () => Promise<void>;
}

export interface TopicSummary {
  readonly name: string;
  readonly topicId: string;
  readonly partitions: number;
  /** The fewest that any partition is meant to have. */
  readonly replicas: number;
  readonly leaderless: number;
  readonly underReplicated: number;
  /** What is set on the topic itself, as it was given. Null if the caller may not describe configs. */
  readonly config: Readonly<Record<string, string>> | null;
}

export interface TopicDetails extends TopicSummary {
  /** Every config in force, in Kafka's units. */
  readonly effectiveConfig: Readonly<Record<string, string | null>> | null;
  /** The owners of the fences that make it read-only. */
  readonly fences: readonly string[];
  readonly partitionStates: readonly {
    readonly partition: number;
    readonly leader: number | null;
    readonly epoch: number;
    readonly replicas: readonly number[];
    readonly inSync: readonly number[];
    /** Null while the partition has no leader that answers. */
    readonly startOffset: number | null;
    readonly endOffset: number | null;
  }[];
}

export interface TopicWishes {
  readonly partitions?: number | undefined;
  readonly replicas?: number | undefined;
  /** In a change, null returns a config to its default. */
  readonly config?: Readonly<Record<string, string | null>> | undefined;
}

/** One topic at a time, for people and scripts. The services that it calls check the rights, audit and count. */
export class TopicAdmin {
  constructor(private readonly parts: TopicAdminParts) {}

  async list(principal: Principal): Promise<TopicSummary[]> {
    const answers = await this.parts.topics.directory.describe(principal, null, false);
    return answers
      .flatMap(({ name, outcome }) =>
        outcome instanceof Refusal ? [] : (this.summarize(principal, name!, outcome) ?? []),
      )
      .sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  async create(principal: Principal, name: string, wishes: TopicWishes): Promise<TopicSummary | Refusal> {
    const { partitions: numPartitions = -1, replicas: replicationFactor = -1 } = wishes;
    const topic = { name, numPartitions, replicationFactor, assignments: [], configs: configsOf(wishes) };
    const [answer] = await this.parts.topics.create(principal, [topic], {
      timeoutMs: CHANGE_TIMEOUT_MS,
      validateOnly: false,
    });
    if (answer!.outcome instanceof Refusal) return answer!.outcome;
    const summary = await this.show(principal, name);
    if (!(summary instanceof Refusal)) return summary;
    // The right to create a topic does not include that to describe it.
    const { topicId, placement, config } = answer!.outcome.record;
    return {
      name,
      topicId,
      partitions: placement.length,
      replicas: placement[0]!.length,
      leaderless: 0,
      underReplicated: 0,
      config,
    };
  }

  async describe(principal: Principal, name: string): Promise<TopicDetails | Refusal> {
    const { view, configs, bounds } = this.parts;
    const states = await this.statesOf(principal, name);
    if (states instanceof Refusal) return states;
    const [topic, summary] = [view.topic(principal.tenant, name), this.summarize(principal, name, states)];
    if (topic === undefined || summary === undefined) return UNKNOWN_NAME;
    const found = await bounds.find(topic, topic.partitions, BOUNDS_TIMEOUT_MS);
    const [described] = summary.config === null ? [] : await configs.describe(principal, [resourceOf(name)]);
    const inForce = described?.outcome instanceof Refusal ? undefined : described?.outcome;
    return {
      ...summary,
      effectiveConfig: inForce ? Object.fromEntries(inForce.map((each) => [each.name, each.value])) : null,
      fences: fencesOn(topic.record),
      partitionStates: states.map(({ index, leader, epoch, nodeIds, inSyncNodeIds }) => ({
        partition: index,
        leader: leader?.nodeId ?? null,
        epoch,
        replicas: nodeIds,
        inSync: inSyncNodeIds,
        startOffset: found.get(index)?.startOffset ?? null,
        endOffset: found.get(index)?.endOffset ?? null,
      })),
    };
  }

  /** Every part is rehearsed before any is made, so a mistake in one changes nothing. Repeating it is harmless. */
  async alter(principal: Principal, name: string, wishes: TopicWishes): Promise<TopicSummary | Refusal> {
    const before = await this.show(principal, name);
    if (before instanceof Refusal) return before;
    const needed = { ...wishes, partitions: wishes.partitions === before.partitions ? undefined : wishes.partitions };
    const refusal =
      (await this.change(principal, name, needed, true)) ?? (await this.change(principal, name, needed, false));
    return refusal ?? this.show(principal, name);
  }

  async delete(principal: Principal, name: string): Promise<Refusal | undefined> {
    const [answer] = await this.parts.topics.delete(principal, [byName(name)], CHANGE_TIMEOUT_MS);
    return answer!.outcome instanceof Refusal ? answer!.outcome : undefined;
  }

  private async change(
    principal: Principal,
    name: string,
    wishes: TopicWishes,
    validateOnly: boolean,
  ): Promise<Refusal | undefined> {
    const { topics, configs, clusterAdmin } = this.parts;
    const { partitions: count, replicas } = wishes;
    const edits = configsOf(wishes).map((edit) =>
      edit.value === null ? { ...edit, configOperation: DELETE_OPERATION } : edit,
    );
    if (edits.length > 0) {
      const [refusal] = await configs.alter(principal, [{ ...resourceOf(name), configs: edits }], {
        validateOnly,
        replaces: false,
      });
      if (refusal !== undefined) return refusal;
    }
    // Before the partitions, which take their number of replicas from the first.
    const raised =
      replicas === undefined ? undefined : await clusterAdmin.replicate(principal, replicas, validateOnly, name);
    if (raised instanceof Refusal) return raised;
    if (count === undefined) return undefined;
    const [grown] = await topics.grow(principal, [{ name, count, assignments: null }], {
      timeoutMs: CHANGE_TIMEOUT_MS,
      validateOnly,
    });
    return grown!.refusal;
  }

  private async show(principal: Principal, name: string): Promise<TopicSummary | Refusal> {
    const states = await this.statesOf(principal, name);
    return states instanceof Refusal ? states : (this.summarize(principal, name, states) ?? UNKNOWN_NAME);
  }

  private async statesOf(principal: Principal, name: string): Promise<PartitionState[] | Refusal> {
    await this.parts.syncView();
    return (await this.parts.topics.directory.describe(principal, [byName(name)], false))[0]!.outcome;
  }

  private summarize(principal: Principal, name: string, states: readonly PartitionState[]): TopicSummary | undefined {
    const { view, access } = this.parts;
    const topic = view.topic(principal.tenant, name);
    return (
      topic && {
        name,
        topicId: topic.topicId,
        partitions: states.length,
        replicas: topic.partitions.reduce(
          (least, { assignment }) => Math.min(least, assignment.nodeIds.length),
          Infinity,
        ),
        leaderless: states.filter(({ leader }) => leader === undefined).length,
        underReplicated: states.filter(({ nodeIds, inSyncNodeIds }) => inSyncNodeIds.length < nodeIds.length).length,
        config: access.allows(principal, 'DescribeConfigs', 'Topic', name) ? topic.record.config : null,
      }
    );
  }
}

function configsOf({ config = {} }: TopicWishes): { name: string; value: string | null }[] {
  return Object.entries(config).map(([name, value]) => ({ name, value }));
}

function resourceOf(resourceName: string) {
  return { resourceType: ConfigResourceType.Topic, resourceName };
}
