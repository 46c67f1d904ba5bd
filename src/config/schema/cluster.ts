import { address, advertisable, httpUrl } from '../address.js';
import { define, optional, path, timerDelay } from '../definition.js';
import { byteRate, duration, HOUR_MS, INT_MAX, integer, LONG_MAX, MiB } from '../quantities.js';
import { boolean, listOf, matching, oneOf, secret } from '../values.js';

/** How nodes find and trust each other, and move leaders and replicas. */
export const CLUSTER_SETTINGS = {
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
};
