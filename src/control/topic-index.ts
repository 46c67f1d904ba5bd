import { Load } from './placement.js';
import type { ClusterView, PartitionInfo, TopicInfo } from './view.js';

/** Kafka treats names that differ only in '.' against '_' as colliding, because metric systems merge them. */
export function collisionKey(tenant: string, name: string): string {
  return `${tenant}/${name.replaceAll('.', '_')}`;
}

/** Totals over all topics, kept up to date so that creating a topic never has to look at the others. */
export class TopicIndex {
  readonly load = new Load();
  private readonly tenantLoads = new Map<string, Load>();
  private readonly counted = new Map<PartitionInfo, readonly number[]>();
  private readonly topicsByCollisionKey = new Map<string, TopicInfo>();

  constructor(view: ClusterView) {
    for (const topic of view.allTopics()) for (const partition of topic.partitions) this.count(partition);
    view.subscribe(({ partitions, removedTopics }) => {
      for (const topic of removedTopics) this.forget(topic);
      for (const partition of partitions) this.count(partition);
    });
  }

  get partitionCount(): number {
    return this.counted.size;
  }

  /** Undefined for a tenant without topics. */
  loadOf(tenant: string): Load | undefined {
    return this.tenantLoads.get(tenant);
  }

  /** The topic of that name, or the one that the name collides with. */
  occupant(tenant: string, name: string): TopicInfo | undefined {
    return this.topicsByCollisionKey.get(collisionKey(tenant, name));
  }

  private count(partition: PartitionInfo): void {
    const { topic, index, assignment } = partition;
    if (index === 0) this.topicsByCollisionKey.set(collisionKey(topic.tenant, topic.name), topic);
    this.weigh(topic, this.counted.get(partition) ?? [], -1);
    this.weigh(topic, assignment.nodeIds, 1);
    this.counted.set(partition, assignment.nodeIds);
  }

  private forget(topic: TopicInfo): void {
    this.topicsByCollisionKey.delete(collisionKey(topic.tenant, topic.name));
    for (const partition of topic.partitions) {
      this.weigh(topic, this.counted.get(partition) ?? [], -1);
      this.counted.delete(partition);
    }
    if (this.loadOf(topic.tenant)?.nodeIds().length === 0) this.tenantLoads.delete(topic.tenant);
  }

  private weigh({ tenant }: TopicInfo, nodeIds: readonly number[], weight: 1 | -1): void {
    let tenantLoad = this.loadOf(tenant);
    if (tenantLoad === undefined) this.tenantLoads.set(tenant, (tenantLoad = new Load()));
    tenantLoad.add(nodeIds, weight);
    this.load.add(nodeIds, weight);
  }
}
