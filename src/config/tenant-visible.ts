/**
 * The broker configs that a tenant may see: the defaults and limits that govern its own topics, groups and requests.
 * The rest can name other tenants, users or private addresses. A new setting is hidden until it is listed here.
 */
const VISIBLE_PREFIXES = [
  'auto.create.topics.enable',
  'broker.id',
  'broker.rack',
  'compression.',
  'connections.max.idle.ms',
  'default.replication.factor',
  'delete.topic.enable',
  'failure.policy',
  'fetch.max.bytes',
  'follower.fetch.clients',
  'group.',
  'inter.broker.protocol.version',
  'log.clean',
  'log.flush.',
  'log.local.retention.',
  'log.message.',
  'log.remote.retention.ms',
  'log.retention.',
  'log.roll.',
  'log.segment.',
  'message.max.bytes',
  'min.insync.replicas',
  'node.id',
  'num.partitions',
  'offset.metadata.max.bytes',
  'offsets.',
  'payload.max.bytes',
  'producer.id.expiration.ms',
  'redrive.',
  'retry.',
  'socket.request.max.bytes',
  'transaction.',
  'transactional.',
  'unclean.leader.election.enable',
];

export function isVisibleToTenants(name: string): boolean {
  return VISIBLE_PREFIXES.some((prefix) => name.startsWith(prefix));
}
