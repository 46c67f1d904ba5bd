import { define, timerDelay } from '../definition.js';
import { DAY_MS, duration, GiB, INT_MAX, integer, LONG_MAX, MiB, MINUTE_MS, size, timeIn } from '../quantities.js';
import { oneOf } from '../values.js';

/** Transactions, retries, offsets and groups. */
export const COORDINATOR_SETTINGS = {
  'transaction.state.log.num.partitions': define(
    integer(1, 1000),
    12,
    'Partitions that transactional ids are spread over. Read when the first transaction creates them.',
  ),
  'transaction.max.timeout.ms': define(timerDelay, 900_000, 'Longest transaction timeout that a producer may ask for.'),
  'transactional.id.expiration.ms': define(timerDelay, 7 * DAY_MS, 'How long an idle transactional id is remembered.'),

  'failure.policy': define(
    oneOf('pause-key', 'pause-partition', 'dead-letter', 'versioned'),
    'pause-key',
    'What waits behind a record that a consumer reports as failed: its key, its partition, or nothing.',
  ),
  'retry.backoff.ms': define(duration(0, INT_MAX), 1000, 'Least delay before a retry. It doubles with each failure.'),
  'retry.backoff.max.ms': define(
    duration(0, INT_MAX),
    5 * MINUTE_MS,
    'Where the doubling stops. Jitter adds up to half as much again.',
  ),
  'retry.max.attempts': define(integer(1, INT_MAX), 10, 'Failures, the first included, that make a dead letter.'),
  'retry.max.age.ms': define(duration(1, LONG_MAX), DAY_MS, 'How long after its first failure a record is retried.'),
  'retry.max.waiting.records': define(
    integer(1, 1_000_000),
    250_000,
    'Records, dead letters included, that may wait in one partition for one group. Then the partition pauses.',
  ),
  'retry.max.waiting.bytes': define(size(1, GiB), 256 * MiB, 'As retry.max.waiting.records, in bytes.'),
  'retry.tenant.max.waiting.records': define(
    integer(1, INT_MAX),
    1_000_000,
    "Records that may wait for one tenant's groups on one node. Then the partitions in which any wait pause.",
  ),
  'redrive.tenant.records.per.second': define(
    integer(1, 1_000_000),
    1000,
    "Most dead letters that all of a tenant's redrives release in a second.",
  ),
  'redrive.partition.records.per.second': define(
    integer(1, 1_000_000),
    100,
    'Most dead letters of one partition that redrives release in a second.',
  ),

  'offsets.topic.num.partitions': define(
    integer(1, 1000),
    12,
    'Partitions that groups and their offsets are spread over. Read when they are first created.',
  ),
  'offsets.retention.minutes': define(
    timeIn(MINUTE_MS, 1),
    7 * 24 * 60,
    'How long committed offsets are kept once their group has no members, or no longer subscribes to their topic.',
  ),
  'offsets.retention.check.interval.ms': define(timerDelay, MINUTE_MS, 'How often expired offsets are looked for.'),
  'offset.metadata.max.bytes': define(size(0, 32_767), 4096, 'Longest metadata that a committed offset may carry.'),
  'group.initial.rebalance.delay.ms': define(
    duration(0, INT_MAX),
    3000,
    'How long an empty group waits for more members before its first assignment.',
  ),
  'group.min.session.timeout.ms': define(timerDelay, 6000, 'Shortest session timeout that a member may ask for.'),
  'group.max.session.timeout.ms': define(
    timerDelay,
    30 * MINUTE_MS,
    'Longest session timeout that a member may ask for.',
  ),
  'group.max.size': define(integer(1, INT_MAX), INT_MAX, 'Most members in one classic group.'),
  'group.consumer.max.size': define(
    integer(1, INT_MAX),
    INT_MAX,
    'Most members in one group of the consumer protocol.',
  ),
  'group.http.session.timeout.ms': define(
    timerDelay,
    10_000,
    'How long a member that fetches over HTTP may be silent, unless it says.',
  ),
  'group.consumer.session.timeout.ms': define(
    timerDelay,
    45_000,
    'How long a member that uses the consumer protocol may be silent.',
  ),
  'group.consumer.heartbeat.interval.ms': define(
    timerDelay,
    1000,
    'How often such a member heartbeats while its group is stable, and so how soon it learns of a rebalance.',
  ),
};
