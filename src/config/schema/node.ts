import { address, advertisable, hostName, listener } from '../address.js';
import { define, optional, path } from '../definition.js';
import { GiB, integer, MiB, size } from '../quantities.js';
import { boolean, listOf, logins, oneOf, token } from '../values.js';

/** Where a node keeps its data, where it listens and what it reports. */
export const NODE_SETTINGS = {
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
};
