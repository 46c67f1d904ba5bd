import { define, type Definition } from './definition.js';
import { duration, INT_MAX, integer, LONG_MAX, MiB, MINUTE_MS, size } from './quantities.js';
import { SCHEMA, type SettingName } from './schema.js';
import { boolean, listOf, matching, oneOf, restricted, type ValueType } from './values.js';

/** The topic configs that take effect, each with the setting that gives it its type and default. */
export const HONOURED = {
  'cleanup.policy': 'log.cleanup.policy',
  'delete.retention.ms': 'log.cleaner.delete.retention.ms',
  'local.retention.bytes': 'log.local.retention.bytes',
  'local.retention.ms': 'log.local.retention.ms',
  'failure.policy': 'failure.policy',
  'max.compaction.lag.ms': 'log.cleaner.max.compaction.lag.ms',
  'max.message.bytes': 'message.max.bytes',
  'message.timestamp.after.max.ms': 'log.message.timestamp.after.max.ms',
  'message.timestamp.before.max.ms': 'log.message.timestamp.before.max.ms',
  'message.timestamp.type': 'log.message.timestamp.type',
  'min.cleanable.dirty.ratio': 'log.cleaner.min.cleanable.ratio',
  'min.compaction.lag.ms': 'log.cleaner.min.compaction.lag.ms',
  'min.insync.replicas': 'min.insync.replicas',
  'retention.bytes': 'log.retention.bytes',
  'retention.ms': 'log.retention.ms',
  'retry.backoff.max.ms': 'retry.backoff.max.ms',
  'retry.backoff.ms': 'retry.backoff.ms',
  'retry.max.age.ms': 'retry.max.age.ms',
  'retry.max.attempts': 'retry.max.attempts',
  'retry.max.waiting.bytes': 'retry.max.waiting.bytes',
  'retry.max.waiting.records': 'retry.max.waiting.records',
  'segment.bytes': 'log.segment.bytes',
  'segment.ms': 'log.roll.ms',
} as const satisfies Record<string, SettingName>;

/** These take effect too, and no setting gives their defaults. */
export const TIERING = {
  'remote.storage.enable': define(boolean, false, 'Moves old records to the object store.'),
  'remote.log.copy.disable': define(boolean, false, 'Stops uploads. What is in the store stays readable.'),
  'remote.log.delete.on.disable': define(
    boolean,
    false,
    'Lets remote.storage.enable be turned off, which deletes the records that are only in the store.',
  ),
};
export const KEY_ROUTING = define(
  oneOf('default', 'stable'),
  'default',
  'Whether keys keep their order when the topic grows. It cannot be changed later.',
);

/** Ignoring another value would break a promise to the client, so only the default is accepted. */
function fixed<T>(type: ValueType<T>, value: T, reason: string): Definition<T> {
  const text = type.format(value);
  const onlyDefault = restricted(type, (given) => type.format(given) === text, `${text}, as ${reason}`);
  return define(onlyDefault, value, `Always ${text}, as ${reason}.`);
}

export const FIXED: Readonly<Record<string, Definition<unknown>>> = {
  'errors.deadletterqueue.group.enable': fixed(boolean, false, 'share groups are not supported'),
  'max.decompressed.message.bytes': fixed(
    size(1, INT_MAX),
    INT_MAX - 8,
    'a topic cannot have its own limit on decompressed size',
  ),
  'unclean.leader.election.enable': fixed(boolean, false, 'an unclean election would lose acknowledged records'),
};

const AS_SENT = 'No effect: batches are never recompressed.';
const ALWAYS_SYNCED = 'No effect: every write is on disk before it is acknowledged.';
const OWN_FILES = 'No effect: the broker manages its own files and indexes.';
const NO_THROTTLE = 'No effect: replication is not throttled by topic.';
const NO_COPY_LAG = 'No effect: a segment is uploaded once it is sealed.';

const gzipLevel = restricted(integer(-1, 9), (level) => level !== 0, 'a whole number from 1 to 9, or -1');
const replicaList = restricted(
  listOf(matching(/^(\*|\d+:\d+)$/, ''), 0),
  (items) => items.length === 1 || !items.includes('*'),
  'a comma-separated list of PARTITION:NODE, or * alone',
);

/** Checked as Kafka 4 checks them and described back, so that existing topic definitions apply unchanged. */
export const WITHOUT_EFFECT: Readonly<Record<string, Definition<unknown>>> = {
  'compression.type': define(oneOf('uncompressed', 'zstd', 'lz4', 'snappy', 'gzip', 'producer'), 'producer', AS_SENT),
  'compression.gzip.level': define(gzipLevel, -1, AS_SENT),
  'compression.lz4.level': define(integer(1, 17), 9, AS_SENT),
  'compression.zstd.level': define(integer(-131_072, 22), 3, AS_SENT),
  'flush.messages': define(integer(1, LONG_MAX), LONG_MAX, ALWAYS_SYNCED),
  'flush.ms': define(duration(0, LONG_MAX), LONG_MAX, ALWAYS_SYNCED),
  'file.delete.delay.ms': define(duration(0, LONG_MAX), MINUTE_MS, OWN_FILES),
  'index.interval.bytes': define(size(0, INT_MAX), 4096, OWN_FILES),
  preallocate: define(boolean, false, OWN_FILES),
  'segment.index.bytes': define(size(4, INT_MAX), 10 * MiB, OWN_FILES),
  'segment.jitter.ms': define(duration(0, LONG_MAX), 0, OWN_FILES),
  'follower.replication.throttled.replicas': define(replicaList, [], NO_THROTTLE),
  'leader.replication.throttled.replicas': define(replicaList, [], NO_THROTTLE),
  'remote.copy.lag.bytes': define(size(-1, LONG_MAX), -1, NO_COPY_LAG),
  'remote.copy.lag.ms': define(duration(-1, LONG_MAX), 0, NO_COPY_LAG),
};

/** Kafka's broker-wide names for the configs that inherit from no setting here. */
export const BROKER_NAMES: Readonly<Record<string, string>> = {
  'compression.gzip.level': 'compression.gzip.level',
  'compression.lz4.level': 'compression.lz4.level',
  'compression.type': 'compression.type',
  'compression.zstd.level': 'compression.zstd.level',
  'file.delete.delay.ms': 'log.segment.delete.delay.ms',
  'flush.messages': 'log.flush.interval.messages',
  'index.interval.bytes': 'log.index.interval.bytes',
  'max.decompressed.message.bytes': 'max.decompressed.message.bytes',
  preallocate: 'log.preallocate',
  'remote.copy.lag.bytes': 'log.remote.copy.lag.bytes',
  'remote.copy.lag.ms': 'log.remote.copy.lag.ms',
  'segment.index.bytes': 'log.index.size.max.bytes',
  'unclean.leader.election.enable': 'unclean.leader.election.enable',
};

export interface TopicDefinition extends Definition<unknown> {
  readonly inheritsFrom?: SettingName;
}

export const TOPIC_SCHEMA: ReadonlyMap<string, TopicDefinition> = new Map<string, TopicDefinition>([
  ...Object.entries(HONOURED).map(([name, setting]) => [name, { ...SCHEMA[setting], inheritsFrom: setting }] as const),
  ...Object.entries(TIERING),
  ['key.routing', KEY_ROUTING],
  ...Object.entries(FIXED),
  ...Object.entries(WITHOUT_EFFECT),
]);
