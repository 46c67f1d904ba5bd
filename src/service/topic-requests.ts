// Checks on what a client asks for that need no knowledge of the cluster.
import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import { bare } from '../config/setting-error.js';
import type { Settings } from '../config/settings.js';
import { checkTopicOverrides } from '../config/topic-config.js';
import { Refusal } from '../control/refusal.js';
import type { TopicSpec } from '../control/topic-draft.js';
import { unlessInvalid } from './config-requests.js';

export const TOPIC_NAME_LENGTH_MAX = 249;
/** For automatic creation, and for clients that give no timeout. */
export const DEFAULT_TIMEOUT_MS = 3000;
const TIMEOUT_MS_MAX = 60_000;

/** Tools read these as Kafka's own, and would be misled by an ordinary topic of the same name. */
const RESERVED_NAMES: ReadonlySet<string> = new Set([
  '__cluster_metadata',
  '__consumer_offsets',
  '__transaction_state',
]);

/** The broker creates these, for the dead letters of the topic that the rest of the name gives. */
export const DEAD_LETTER_PREFIX = '__dlq.';

export function isReserved(name: string): boolean {
  return RESERVED_NAMES.has(name) || name.startsWith(DEAD_LETTER_PREFIX);
}

export const UNKNOWN_NAME = new Refusal(ErrorCode.UnknownTopicOrPartition, 'There is no topic with this name.');
export const UNKNOWN_ID = new Refusal(ErrorCode.UnknownTopicId, 'There is no topic with this id.');

export interface NewTopic {
  readonly name: string;
  /** -1 for the default, and with `assignments`. */
  readonly numPartitions: number;
  /** -1 for the default, and with `assignments`. */
  readonly replicationFactor: number;
  readonly assignments: readonly { readonly partitionIndex: number; readonly brokerIds: readonly number[] }[];
  readonly configs: readonly { readonly name: string; readonly value: string | null }[];
}

export interface MorePartitions {
  readonly name: string;
  /** The new total. */
  readonly count: number;
  /** One for each added partition, or null to have them placed. */
  readonly assignments: readonly { readonly brokerIds: readonly number[] }[] | null;
}

/** A topic by name, with the zero id, or by id, with a null name. */
export interface TopicReference {
  readonly name: string | null;
  readonly topicId: string;
}

export interface TopicAnswer<Value> extends TopicReference {
  readonly outcome: Value | Refusal;
}

export function byName(name: string): TopicReference {
  return { name, topicId: ZERO_UUID };
}

export function withDefaults(name: string): NewTopic {
  return { name, numPartitions: -1, replicationFactor: -1, assignments: [], configs: [] };
}

/** librdkafka sends 0 by default, and still expects the change to be made. */
export function boundTimeout(timeoutMs: number): number {
  return timeoutMs > 0 ? Math.min(timeoutMs, TIMEOUT_MS_MAX) : DEFAULT_TIMEOUT_MS;
}

export function checkTopicName(name: string): Refusal | undefined {
  const invalid = (problem: string): Refusal =>
    new Refusal(ErrorCode.InvalidTopicException, `Topic name is invalid: ${problem}`);
  if (name === '') return invalid('the empty string is not allowed');
  if (name === '.' || name === '..') return invalid(`'${name}' is not allowed`);
  if (name.length > TOPIC_NAME_LENGTH_MAX) return invalid(`it is longer than ${TOPIC_NAME_LENGTH_MAX} characters`);
  if (/[^\w.-]/.test(name))
    return invalid(`${JSON.stringify(name)} may hold only ASCII letters, digits, '.', '_' and '-'`);
  return undefined;
}

export function toSpec(tenant: string, topic: NewTopic, settings: Settings): TopicSpec | Refusal {
  const { name } = topic;
  if (isReserved(name))
    return new Refusal(ErrorCode.InvalidRequest, `Creation of internal topic ${name} is prohibited.`);
  const config = checkTopicName(name) ?? toConfig(topic, settings);
  if (config instanceof Refusal) return config;
  const shape = topic.assignments.length > 0 ? manualShape(topic) : automaticShape(topic, settings);
  return shape instanceof Refusal ? shape : { tenant, name, config, ...shape };
}

type Shape = Pick<TopicSpec, 'partitionCount' | 'replicaCount' | 'placement'>;

function toConfig({ configs }: NewTopic, settings: Settings): TopicSpec['config'] | Refusal {
  const entries: [string, string][] = [];
  for (const { name, value } of configs) {
    if (value === null)
      return new Refusal(ErrorCode.InvalidConfig, `Null value not supported for topic configs: ${bare(name)}`);
    entries.push([name, value]);
  }
  const config = Object.fromEntries(entries);
  return unlessInvalid(ErrorCode.InvalidConfig, () => {
    checkTopicOverrides(config, settings);
    return config;
  });
}

function automaticShape({ numPartitions, replicationFactor }: NewTopic, settings: Settings): Shape | Refusal {
  const replicaCount = replicationFactor === -1 ? settings['default.replication.factor'] : replicationFactor;
  if (replicaCount < 1) {
    return new Refusal(
      ErrorCode.InvalidReplicationFactor,
      'Replication factor must be larger than 0, or -1 to use the default value.',
    );
  }
  const partitionCount = numPartitions === -1 ? settings['num.partitions'] : numPartitions;
  if (partitionCount < 1) {
    return new Refusal(
      ErrorCode.InvalidPartitions,
      'Number of partitions must be larger than 0, or -1 to use the default value.',
    );
  }
  return { partitionCount, replicaCount };
}

function manualShape({ numPartitions, replicationFactor, assignments }: NewTopic): Shape | Refusal {
  if (numPartitions !== -1 || replicationFactor !== -1) {
    return new Refusal(
      ErrorCode.InvalidRequest,
      'With a manual partition assignment, the number of partitions and the replication factor must be -1.',
    );
  }
  const sorted = assignments.toSorted((a, b) => a.partitionIndex - b.partitionIndex);
  if (sorted.some(({ partitionIndex }, position) => partitionIndex !== position)) {
    return new Refusal(
      ErrorCode.InvalidReplicaAssignment,
      'Partitions must be numbered from 0, with no gaps or repeats.',
    );
  }
  const placement = sorted.map(({ brokerIds }) => brokerIds);
  return { partitionCount: placement.length, replicaCount: placement[0]?.length ?? 0, placement };
}

export function referenceKey({ name, topicId }: TopicReference): string {
  return name === null ? topicId : `${topicId}/${name}`;
}
