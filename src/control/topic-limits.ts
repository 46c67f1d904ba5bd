// What one topic may be, whatever else the cluster holds.
import { ErrorCode } from '../../wire/errors.js';
import { checkReplicas, type Placement, type PlacementNode } from './placement.js';
import type { ConfigRecord } from './records.js';
import { Refusal } from './refusal.js';
import type { TopicInfo } from './view.js';

export const PARTITIONS_PER_TOPIC_MAX = 25_000;
export const REPLICAS_PER_TOPIC_MAX = 75_000;
export const TOPIC_CONFIG_BYTES_MAX = 32 * 1024;
const GROWTHS_PER_TOPIC_MAX = 1000;

export const TOO_MANY_REPLICAS = new Refusal(
  ErrorCode.InvalidPartitions,
  `A topic can have at most ${REPLICAS_PER_TOPIC_MAX} replicas in all.`,
);

export interface GrowthSpec {
  readonly topic: TopicInfo;
  /** The new total. */
  readonly partitionCount: number;
  /** Of the added partitions, if the client chose their nodes. */
  readonly placement: Placement | undefined;
}

export function checkConfigSize(config: ConfigRecord): Refusal | undefined {
  if (Buffer.byteLength(JSON.stringify(config)) <= TOPIC_CONFIG_BYTES_MAX) return undefined;
  return new Refusal(ErrorCode.InvalidConfig, `A resource's configs can take at most ${TOPIC_CONFIG_BYTES_MAX} bytes.`);
}

export function checkAdded(
  nodes: readonly PlacementNode[],
  placement: Placement,
  firstIndex: number,
  replicaCount: number,
): Refusal | undefined {
  for (const [at, nodeIds] of placement.entries()) {
    const refusal = checkReplicas(nodes, firstIndex + at, nodeIds);
    if (refusal !== undefined) return refusal;
    if (nodeIds.length === replicaCount) continue;
    return new Refusal(
      ErrorCode.InvalidReplicaAssignment,
      `The assignment of partition ${firstIndex + at} has ${nodeIds.length} replica(s), but partition 0 has ${replicaCount}.`,
    );
  }
  return undefined;
}

export function checkGrowth({ topic, partitionCount, placement }: GrowthSpec): Refusal | undefined {
  const invalid = (message: string): Refusal => new Refusal(ErrorCode.InvalidPartitions, message);
  const { length } = topic.partitions;
  if (partitionCount === length) return invalid(`Topic already has ${length} partition(s).`);
  if (partitionCount < length) {
    return invalid(
      `The topic ${topic.name} currently has ${length} partition(s); ${partitionCount} would not be an increase.`,
    );
  }
  if ((topic.record.growths?.length ?? 0) >= GROWTHS_PER_TOPIC_MAX)
    return invalid(`Partitions can be added to a topic at most ${GROWTHS_PER_TOPIC_MAX} times.`);
  if (placement === undefined || placement.length === partitionCount - length) return undefined;
  return new Refusal(
    ErrorCode.InvalidReplicaAssignment,
    `Attempted to add ${partitionCount - length} additional partition(s), but only ${placement.length} assignment(s) were specified.`,
  );
}
