import { Load } from './placement.js';
import type { ClusterView, PartitionInfo, TopicInfo } from './view.js';

/** Kafka treats names that differ only in '.' against '_' as colliding, because metric systems merge them. */
export function collisionKey(tenant: string, name: string): string {
  return `${tenant}/${name.replaceAll('.', '_')}`;
}

/** Totals over all topics, kept up to date so that creating a topic never has to look at the others. */
export class TopicIndex {
  readonly load = new Load();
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

  /** The topic of that name, or the one that the name collides with. */
  occupant(tenant: string, name: string): TopicInfo | undefined {
    return this.topicsByCollisionKey.get(collisionKey(tenant, name));
  }

  private count(partition: PartitionInfo): void {
    const { topic, index, assignment } = partition;
    if (index === 0) this.topicsByCollisionKey.set(collisionKey(topic.tenant, topic.name), topic);
    this.load.add(this.counted.get(partition) ?? [], -1);
    this.load.add(assignment.nodeIds);
    this.counted.set(partition, assignment.nodeIds);
  }

  private forget(topic: TopicInfo): void {
    this.topicsByCollisionKey.delete(collisionKey(topic.tenant, topic.name));
    for (const partition of topic.partitions) {
      this.load.add(this.counted.get(partition) ?? [], -1);
      this.counted.delete(partition);
    }
  }
}
