import { address, advertisable, hostName, httpUrl, keyUrl, listener } from './address.js';
import { objectStoreUrl, serviceUrl } from './object-store.js';
import { principalRules } from './principal-rules.js';
import {
  byteRate,
  DAY_MS,
  duration,
  GiB,
  HOUR_MS,
  INT_MAX,
  integer,
  KiB,
  LONG_MAX,
  MiB,
  MINUTE_MS,
  orUnlimited,
  ratio,
  size,
  timeIn,
} from './quantities.js';
import { boolean, listOf, logins, matching, oneOf, secret, token, type ValueType } from './values.js';

export interface Definition<T> {
  readonly type: ValueType<T>;
  readonly fallback: T;
  readonly description: string;
}

export function define<T>(type: ValueType<T>, fallback: NoInfer<T>, description: string): Definition<T> {
  return { type, fallback, description };
}

function optional<T>(type: ValueType<T>, description: string): Definition<T | undefined> {
  return { type, fallback: undefined, description };
}

const timerDelay = duration(1, INT_MAX);
const path = matching(/^(?!~)[^\0]+$/, 'a path that does not start with ~, which only a shell expands');
const text = matching(/^.+$/, 'one line of text');

/** Every setting of a node. A setting keeps Kafka's name wherever Kafka has the concept. */
export const SCHEMA = {
  'data.dir': define(path, './data', 'Directory for everything the node stores.'),
  listeners: define(
    listOf(listener, 1),
    [{ scheme: 'plaintext', host: '127.0.0.1', port: 9092 }],
    'Addresses to accept Kafka clients on. Port 0 picks a free port.',
  ),
  'advertised.listeners': define(
    listOf(advertisable(listener), 0),
    [],
    'Addresses that clients are told to connect to, one for each listener, if not the listeners themselves.',
  ),
  'http.listener': define(
    address,
    { host: '127.0.0.1', port: 9644 },
    'Address for the HTTP API, health checks and metrics.',
  ),
  'http.host.names': define(
    listOf(hostName, 0),
    [],
    'Further names by which anonymous HTTP callers may address this node.',
  ),
  'container.defaults.enable': define(
    boolean,
    false,
    'Set by the Docker image. The default addresses then suit the host and other containers.',
  ),
  'allow.anonymous': define(boolean, false, 'Permits a listener without authentication on a non-loopback address.'),
  'super.users': define(logins, [], 'Logins that are operators of the cluster, as well as admins of their own tenant.'),
  'admin.token': optional(token, 'Bearer token for HTTP. Generated into the data directory if unset.'),
  'metrics.token': optional(token, 'Bearer token that can read /metrics and nothing else.'),
  'metrics.partitions.max': define(
    integer(0, 1_000_000),
    20_000,
    'Most partitions that get series of their own, on each core.',
  ),
  'metrics.groups.max': define(integer(0, 100_000), 2000, 'Most groups that get series of their own, on each core.'),
  'metrics.group.partitions.max': define(
    integer(0, 250_000),
    20_000,
    'Most pairs of a group and a partition that get series of their own, on each core.',
  ),
  'log.level': define(
    oneOf('trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'),
    'info',
    'Least severe level that is logged.',
  ),
  'audit.always.enable': define(boolean, true, 'Writes the audit log whatever log.level is, short of silent.'),
  cores: define(integer(1, 64), 1, 'Event loops to run. Each is a node, with its own id, ports and journal.'),
  'memory.budget.bytes': define(
    size(8 * MiB, 2 * GiB),
    64 * MiB,
    'Memory of each core for recent records, shared by its partitions.',
  ),

  'ssl.keystore.location': optional(path, "PEM file with this node's certificate, any intermediates, and its key."),
  'ssl.key.location': optional(path, 'PEM file with the private key, if that is not in the keystore.'),
  'ssl.key.password': optional(secret, "Opens any of this node's private keys that are encrypted."),
  'ssl.truststore.location': optional(path, "PEM file with the authorities that sign clients' certificates."),
  'ssl.client.auth': define(
    oneOf('none', 'requested', 'required'),
    'none',
    'Whether clients of an ssl listener show a certificate. Those that show none are anonymous.',
  ),
  'ssl.principal.mapping.rules': define(principalRules, 'DEFAULT', "Turns a certificate's subject into a login."),
  'http.ssl.enable': define(boolean, false, 'Serves HTTPS in place of HTTP, with ssl.keystore.location.'),
  'sasl.enabled.mechanisms': define(
    listOf(oneOf('PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512', 'OAUTHBEARER'), 1),
    ['PLAIN', 'SCRAM-SHA-256', 'SCRAM-SHA-512'],
    'How clients of a SASL listener may log in.',
  ),
  'sasl.oauthbearer.jwks.endpoint.url': optional(keyUrl, 'Where the public keys that sign tokens are.'),
  'sasl.oauthbearer.jwks.endpoint.refresh.ms': define(
    duration(10_000, INT_MAX),
    HOUR_MS,
    'How often those keys are fetched again. A file is read whenever it changes.',
  ),
  'sasl.oauthbearer.expected.issuer': optional(text, 'What the iss claim of a token must be.'),
  'sasl.oauthbearer.expected.audience': define(listOf(text, 0), [], 'The aud claim of a token must hold one of these.'),
  'sasl.oauthbearer.sub.claim.name': define(text, 'sub', 'The claim that names the user.'),
  'sasl.oauthbearer.tenant.claim.name': optional(
    text,
    'The claim that names the tenant. Unset, the user is a bare name.',
  ),
  'sasl.oauthbearer.clock.skew.seconds': define(
    integer(0, 3600),
    30,
    "How far the issuer's clock may differ from ours.",
  ),
  'sasl.server.max.receive.size': define(size(KiB, MiB), 64 * KiB, 'Largest request before a login.'),
  'connections.max.login.ms': define(timerDelay, 10_000, 'Time that a new connection has for TLS and its login.'),
  'max.unauthenticated.connections': define(
    integer(1, INT_MAX),
    2048,
    'Most connections to one core that have yet to log in. One more closes the oldest of the host that has most.',
  ),
  'scheduler.pace.min.percent': define(
    integer(1, 100),
    4,
    "Least part of a core's time that busy tenants keep while they delay quiet ones. With 100 they never rest.",
  ),
  'scheduler.slack.ms': define(
    duration(0, 10_000),
    2,
    "Busy tenants are slowed when a quiet one's writes take this much more than twice their usual time.",
  ),
  'connection.failed.authentication.delay.ms': define(
    duration(0, 5000),
    100,
    'Least time before a failed login is answered.',
  ),
  'connections.max.reauth.ms': define(
    duration(0, LONG_MAX),
    0,
    'Time after which a SASL connection must log in again. With 0, only when its token expires.',
  ),

  'etcd.endpoints': define(listOf(httpUrl, 0), [], 'The etcd servers of the cluster. With none, the node runs alone.'),
  'etcd.prefix': define(
    matching(/^[!-~]{0,254}\/$/, 'up to 255 ASCII characters without spaces, ending in /'),
    '/quorate/',
    'Start of every etcd key, so that clusters can share one etcd.',
  ),
  'etcd.ssl.truststore.location': optional(
    path,
    "PEM file with the authorities of etcd's certificates, if not public ones.",
  ),
  'etcd.ssl.keystore.location': optional(
    path,
    'PEM file with the certificate that this node shows to etcd, and its key.',
  ),
  'etcd.ssl.key.location': optional(path, 'PEM file with that key, if it is not in the keystore.'),
  'node.id': define(integer(0, INT_MAX), 0, 'Id of this node. A cluster node must set it.'),
  'broker.rack': optional(
    matching(/^\P{C}{1,255}$/u, 'a name of up to 255 characters'),
    'Zone of this node. Replicas of a partition go to different zones.',
  ),
  'node.pool': optional(
    matching(/^[a-z0-9][a-z0-9._-]{0,62}$/, 'up to 63 of a-z, 0-9, ".", "_" and "-", starting with a letter or digit'),
    'Dedicates this node to the tenants that are pinned to the pool of this name.',
  ),
  'peer.listener': optional(address, 'Address to accept the other nodes on.'),
  'advertised.peer.listener': optional(
    advertisable(address),
    'Address that the other nodes are told to connect to, if not peer.listener.',
  ),
  'cluster.secret': optional(secret, 'Secret that nodes prove to each other. The same on every node.'),
  'security.inter.broker.protocol': define(
    oneOf('PLAINTEXT', 'SSL'),
    'PLAINTEXT',
    'SSL puts mutual TLS between nodes.',
  ),
  'peer.ssl.keystore.location': optional(path, 'Takes the place of ssl.keystore.location between nodes.'),
  'peer.ssl.key.location': optional(path, 'PEM file with its key, if that is not in the keystore.'),
  'peer.ssl.truststore.location': optional(
    path,
    'Takes the place of ssl.truststore.location between nodes, and makes cluster.secret optional.',
  ),
  'canary.enable': optional(
    boolean,
    'Has the node probe itself as a client would. Unset, only the nodes of a cluster do.',
  ),
  'canary.interval.ms': define(duration(10, INT_MAX), 5000, 'Time between those probes.'),
  'peer.timeout.ms': define(timerDelay, 2000, 'Silence after which another node counts as down.'),
  'replica.lag.time.max.ms': define(timerDelay, 10_000, 'How long a replica may lag and still count as in sync.'),
  'metadata.lease.ms': define(timerDelay, HOUR_MS, 'How long a node keeps serving while it cannot reach etcd.'),
  'auto.leader.rebalance.enable': define(boolean, true, 'Spreads leaders evenly, and returns them after a failover.'),
  'leader.return.delay.ms': define(
    timerDelay,
    5000,
    'How long a preferred leader must be healthy before it leads again.',
  ),
  'auto.replica.rebalance.enable': define(boolean, true, 'Moves replicas to new nodes, and away from dead ones.'),
  'replica.rebuild.delay.ms': define(timerDelay, 600_000, 'How long a node must stay dead before its replicas move.'),
  'traffic.rebalance.delay.ms': define(
    duration(1000, INT_MAX),
    300_000,
    'How long traffic must stay uneven before busy partitions move.',
  ),
  'replica.moves.max': define(integer(1, 10_000), 16, 'Replicas that the cluster moves at once by itself.'),
  'replica.move.bytes.per.second': define(
    byteRate(1024, LONG_MAX),
    64 * MiB,
    'Rate at which one node copies old records to a new replica on another.',
  ),

  'disk.reserve.bytes': define(
    size(0, LONG_MAX),
    0,
    'Free space below which writes are refused. 0 derives it from memory.budget.bytes: 448 MiB a core by default.',
  ),
  'log.scrub.interval.ms': define(timerDelay, HOUR_MS, 'Rest between two passes that read all segments back.'),
  'log.scrub.bytes.per.second': define(byteRate(1024, LONG_MAX), 16 * MiB, 'Rate at which segments are read back.'),
  'journal.accept.loss': define(
    boolean,
    false,
    'Lets a single node start with a damaged journal or a lost core, without the records that are gone.',
  ),

  'object.store.url': optional(
    objectStoreUrl,
    'Where large payloads and tiered segments go. The same on every node. Without etcd, objects/ in data.dir if unset.',
  ),
  'object.store.endpoint': optional(serviceUrl, "Address of an S3-compatible service, if it is not Amazon's."),
  'object.store.advertised.endpoint': optional(serviceUrl, 'Address at which clients reach that service, if another.'),
  'object.store.region': define(matching(/^[\w-]{1,63}$/, 'the name of a region'), 'us-east-1', "The bucket's region."),
  'object.store.access.key.id': optional(secret, "Unset, the AWS SDK's usual variables, files and roles are used."),
  'object.store.secret.access.key': optional(secret, 'The secret that goes with object.store.access.key.id.'),
  'object.store.encryption': define(
    oneOf('none', 'AES256', 'aws:kms'),
    'none',
    "Server-side encryption to ask for. With none, the bucket's default applies.",
  ),
  'object.store.kms.key.id': optional(text, "The key for aws:kms, if not the account's default."),
  'object.store.timeout.ms': define(timerDelay, 15_000, 'Silence after which a call to an S3 service is given up.'),
  'object.store.grace.ms': define(
    duration(0, LONG_MAX),
    HOUR_MS,
    'How long an object stays after the last reference to it has gone, for reads that are under way.',
  ),
  'object.catalog.num.partitions': define(
    integer(1, 1000),
    12,
    'Partitions that the catalog of objects is spread over. Read when the first object creates them.',
  ),

  'payload.max.bytes': define(
    size(256 * 1024, 120 * MiB),
    100_000_000,
    'Largest value of a record, where there is an object store. The default is 100 MB in decimal.',
  ),
  'payload.memory.bytes': define(
    size(32 * MiB, LONG_MAX),
    384 * MiB,
    'Most memory that each core gives to large payloads on their way in and out.',
  ),
  'payload.spool.bytes': define(
    size(16 * MiB, LONG_MAX),
    2048 * MiB,
    'Most disk space that each core gives to large requests until their values are stored.',
  ),
  'payload.url.expiry.ms': define(
    duration(1000, DAY_MS),
    15 * MINUTE_MS,
    'How long an upload session lasts, and the URL for an upload or a download.',
  ),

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
    64 * MiB,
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

export type SettingName = keyof typeof SCHEMA;

export type Settings = { readonly [Name in SettingName]: (typeof SCHEMA)[Name]['fallback'] } & {
  readonly givenLimits?: readonly SizeLimit[];
};

/** These hold for large payloads only if someone has set them, even to the value of their default. */
const SIZE_LIMITS = ['message.max.bytes', 'socket.request.max.bytes'] as const;
type SizeLimit = (typeof SIZE_LIMITS)[number];

/** `given` on top of `base`, remembering which size limits it names. */
export function withGiven(base: Settings, given: Partial<Settings>): Settings {
  const limits = SIZE_LIMITS.filter((name) => given[name] !== undefined || isLimitSet(base, name));
  return { ...base, ...given, ...(limits.length > 0 && { givenLimits: limits }) };
}

export function isLimitSet(settings: Settings, name: SettingName): boolean {
  return settings.givenLimits?.includes(name as SizeLimit) === true;
}

export const SETTING_NAMES = Object.keys(SCHEMA) as readonly SettingName[];

/** Kafka's coarser spellings of two durations. As in Kafka, the finest one given wins, so they are listed coarsest first. */
export const ALIASES = {
  'log.retention.hours': { setting: 'log.retention.ms', unitMs: HOUR_MS, type: orUnlimited(timeIn(HOUR_MS, 0)) },
  'log.retention.minutes': { setting: 'log.retention.ms', unitMs: MINUTE_MS, type: orUnlimited(timeIn(MINUTE_MS, 0)) },
  'log.roll.hours': { setting: 'log.roll.ms', unitMs: HOUR_MS, type: timeIn(HOUR_MS, 1) },
} as const;

export type AliasName = keyof typeof ALIASES;

const SINGLE_NODE_DEFAULTS = Object.fromEntries(SETTING_NAMES.map((name) => [name, SCHEMA[name].fallback])) as Settings;
const CLUSTER_DEFAULTS: Settings = { ...SINGLE_NODE_DEFAULTS, 'default.replication.factor': 3 };

export function defaultsFor(given: Partial<Settings>): Settings {
  return given['etcd.endpoints']?.length ? CLUSTER_DEFAULTS : SINGLE_NODE_DEFAULTS;
}

/** A setting's value as Kafka would write it, or null if it is unset. */
export function formatSetting(name: SettingName, settings: Settings): string | null {
  const { type }: Definition<unknown> = SCHEMA[name];
  return settings[name] === undefined ? null : type.format(settings[name]);
}
