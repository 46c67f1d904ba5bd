import { kafkaPartitionOf, partitionOfShard, shardOf } from '../../wire/key-routing.js';
import { hasStableRouting } from '../config/topic-config.js';
import { keySeedOf } from '../control/cutovers.js';
import { Refusal } from '../control/refusal.js';
import type { TopicInfo } from '../control/view.js';
import type { Principal } from '../tenancy/principal.js';
import { findPermitted, type PermittedTopicParts } from './permitted-topic.js';

/** Tells clients that route for themselves where keys belong. */
export class KeyRoutingService {
  constructor(private readonly parts: PermittedTopicParts) {}

  async describe(principal: Principal, topicName: string, key: string | undefined) {
    await this.parts.syncView();
    const topic = await findPermitted(this.parts, principal, 'Describe', topicName);
    if (topic instanceof Refusal) return topic;
    const { config, growths = [] } = topic.record;
    return {
      routing: hasStableRouting(config) ? 'stable' : 'default',
      seed: hasStableRouting(config) ? keySeedOf(topic.record) : undefined,
      partitions: topic.partitions.length,
      epoch: growths.length,
      growths: growths.map(({ firstIndex, cutovers }, at) => ({ epoch: at + 1, firstPartition: firstIndex, cutovers })),
      key: key === undefined ? undefined : placeOfKey(topic, Buffer.from(key)),
    };
  }
}

function placeOfKey({ record, partitions }: TopicInfo, key: Buffer): { partition: number; shard?: number } {
  if (!hasStableRouting(record.config)) return { partition: kafkaPartitionOf(key, 0, key.length, partitions.length) };
  const shard = shardOf(key, 0, key.length, keySeedOf(record));
  return { partition: partitionOfShard(shard, partitions.length), shard };
}
