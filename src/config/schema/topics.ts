import { define, timerDelay } from '../definition.js';
import {
  byteRate,
  DAY_MS,
  duration,
  GiB,
  HOUR_MS,
  INT_MAX,
  integer,
  LONG_MAX,
  MiB,
  MINUTE_MS,
  orUnlimited,
  ratio,
  size,
} from '../quantities.js';
import { boolean, listOf, oneOf } from '../values.js';

/** Defaults of topics, limits of requests, retention and compaction. */
export const TOPIC_SETTINGS = {
  'num.partitions': define(integer(1, INT_MAX), 1, 'Partitions of a topic that does not ask for a number.'),
  'default.replication.factor': define(
    integer(1, 32_767),
    1,
    'Replicas of a topic that does not ask for a number. In a cluster the default is 3.',
  ),
  'min.insync.replicas': define(
    integer(1, INT_MAX),
    1,
    'In-sync replicas that a write needs. It can ask for more than a majority, never for fewer.',
  ),
  'auto.create.topics.enable': define(boolean, true, 'Creates a topic when a client first asks for it.'),
  'delete.topic.enable': define(boolean, true, 'Lets clients delete topics.'),

  'message.max.bytes': define(
    size(0, INT_MAX),
    MiB + 12,
    'Largest record batch, as compressed. At most a quarter of memory.budget.bytes. Unless it is set, large payloads do not count.',
  ),
  'socket.request.max.bytes': define(
    size(1, INT_MAX),
    100 * MiB,
    'Largest request. A larger one closes its connection. Unless it is set, the large batches of a produce do not count.',
  ),
  'fetch.max.bytes': define(
    size(1024, INT_MAX),
    55 * MiB,
    'Most data in one reply to a fetch, beyond its first batch.',
  ),
  'follower.fetch.clients': define(
    oneOf('current', 'all', 'none'),
    'current',
    'Consumers that are sent to the replica in their zone. current leaves out kafkajs and librdkafka before 2.5.',
  ),
  'max.connections': define(integer(0, INT_MAX), INT_MAX, 'Most client connections to one core at one time.'),
  'connections.max.idle.ms': define(timerDelay, 10 * MINUTE_MS, 'Idle time after which a client connection is closed.'),

  'log.retention.ms': define(orUnlimited(duration(0, LONG_MAX)), DAY_MS, 'Age at which records may be deleted.'),
  'log.retention.bytes': define(
    { ...size(-LONG_MAX, LONG_MAX), allowed: 'a size (B, KiB, MiB, GiB), or a negative number for no limit' },
    -1,
    'Size of a partition above which its oldest segments are deleted.',
  ),
  'log.remote.retention.ms': define(
    orUnlimited(duration(0, LONG_MAX)),
    30 * DAY_MS,
    'Default of retention.ms for a tiered topic, unless log.retention.ms is longer.',
  ),
  'log.local.retention.ms': define(
    duration(-2, LONG_MAX),
    -2,
    'Age at which uploaded records leave the local disks. -2 takes log.retention.ms, and -1 is no limit.',
  ),
  'log.local.retention.bytes': define(
    size(-2, LONG_MAX),
    -2,
    'Local size of a tiered partition above which uploaded records leave the disks. Negative for no limit of its own.',
  ),
  'remote.log.manager.task.interval.ms': define(timerDelay, 5000, 'How often tiered partitions are looked at.'),
  'remote.log.manager.copy.max.bytes.per.second': define(
    size(1024, LONG_MAX),
    LONG_MAX,
    'Rate at which one core uploads segments.',
  ),
  'remote.log.cache.bytes': define(
    size(4 * MiB, 16 * GiB),
    128 * MiB,
    'Most memory of each core for records that were read from the object store, or read ahead.',
  ),
  'log.segment.bytes': define(size(MiB, INT_MAX), GiB, 'Size at which a partition starts a new segment.'),
  'log.roll.ms': define(duration(1, LONG_MAX), 7 * DAY_MS, 'Age at which a partition starts a new segment.'),
  'log.retention.check.interval.ms': define(timerDelay, 5 * MINUTE_MS, 'How often retention is applied.'),
  'log.cleanup.policy': define(
    listOf(oneOf('compact', 'delete'), 0),
    ['delete'],
    'Whether retention deletes old records, compaction keeps the latest of each key, or both.',
  ),
  'log.cleaner.delete.retention.ms': define(
    duration(0, LONG_MAX),
    DAY_MS,
    'How long a tombstone stays after it was first compacted.',
  ),
  'log.cleaner.min.compaction.lag.ms': define(duration(0, LONG_MAX), 0, 'Age below which a record is not compacted.'),
  'log.cleaner.max.compaction.lag.ms': define(
    duration(1, LONG_MAX),
    LONG_MAX,
    'How long a record may wait to be compacted, however little of its partition is new.',
  ),
  'log.cleaner.min.cleanable.ratio': define(
    ratio,
    0.5,
    'Share of a partition that must be new before it is compacted.',
  ),
  'log.cleaner.backoff.ms': define(timerDelay, 1000, 'How often partitions are looked at for compaction.'),
  'log.cleaner.dedupe.buffer.size': define(
    size(MiB, GiB),
    128 * MiB,
    'Most memory for keys in one pass of compaction. More keys take more passes.',
  ),
  'log.cleaner.io.max.bytes.per.second': define(
    byteRate(1024, LONG_MAX),
    LONG_MAX,
    'Rate at which compaction may read and write.',
  ),
  'log.message.timestamp.type': define(
    oneOf('CreateTime', 'LogAppendTime'),
    'CreateTime',
    "Whether a record keeps the producer's timestamp or takes the broker's.",
  ),
  'log.message.timestamp.before.max.ms': define(
    duration(0, LONG_MAX),
    LONG_MAX,
    "How far in the past a producer's timestamp may be.",
  ),
  'log.message.timestamp.after.max.ms': define(
    duration(0, LONG_MAX),
    HOUR_MS,
    "How far in the future a producer's timestamp may be.",
  ),
  'producer.id.expiration.ms': define(
    timerDelay,
    DAY_MS,
    'How long a partition remembers an idle idempotent producer.',
  ),
};
