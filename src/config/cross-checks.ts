import { type Address, formatAddress, isLoopback, isWildcard, listener } from './address.js';
import { CORE_ID_STEP } from './cores.js';
import { checkObjectStore } from './object-store.js';
import { displaySize, MiB } from './quantities.js';
import type { Settings } from './schema.js';
import { admitsAnonymous, checkSecurity } from './security-checks.js';
import { SettingError } from './setting-error.js';

/** The rules that span settings. `given` holds only what was set, without defaults. */
export function checkTogether(settings: Settings, given: Partial<Settings>): void {
  checkListeners(settings);
  checkSecurity(settings);
  checkObjectStore(settings);
  if (settings['etcd.endpoints'].length > 0) checkClusterNode(given);
  else checkSingleNode(settings);
  if (settings.cores > 1) checkCores(settings);
  checkBatchLimit('message.max.bytes', settings['message.max.bytes'], settings);

  const { 'group.min.session.timeout.ms': minMs, 'group.max.session.timeout.ms': maxMs } = settings;
  if (minMs > maxMs) {
    throw new SettingError(
      `group.min.session.timeout.ms cannot be ${minMs}; allowed: at most group.max.session.timeout.ms, which is ${maxMs}`,
    );
  }
  const { 'group.consumer.heartbeat.interval.ms': intervalMs, 'group.consumer.session.timeout.ms': sessionMs } =
    settings;
  if (intervalMs >= sessionMs) {
    throw new SettingError(
      `group.consumer.heartbeat.interval.ms cannot be ${intervalMs}; allowed: less than group.consumer.session.timeout.ms, which is ${sessionMs}`,
    );
  }
}

const BATCHES_PER_BUDGET = 4;

/** A batch is held whole in memory, and must leave room for others to make progress. */
export function batchBytesCeiling(settings: Settings): number {
  return Math.floor(settings['memory.budget.bytes'] / BATCHES_PER_BUDGET);
}

export function checkBatchLimit(name: string, limitBytes: number, settings: Settings): void {
  const ceilingBytes = batchBytesCeiling(settings);
  if (limitBytes <= ceilingBytes) return;
  const neededBytes = Math.ceil((limitBytes * BATCHES_PER_BUDGET) / MiB) * MiB;
  throw new SettingError(
    `${name} cannot be ${limitBytes}; allowed: at most ${displaySize(ceilingBytes)}, a quarter of the broker's ` +
      `memory.budget.bytes. This value needs memory.budget.bytes=${displaySize(neededBytes)}`,
  );
}

function checkListeners(settings: Settings): void {
  const { listeners, 'advertised.listeners': advertised } = settings;
  if (advertised.length > 0 && advertised.length !== listeners.length) {
    throw new SettingError(
      `advertised.listeners cannot be ${advertised.map(formatAddress).join()}; ` +
        `allowed: one address for each of the listeners (${listeners.map(formatAddress).join()}), in their order`,
    );
  }
  for (const [index, bound] of listeners.entries()) {
    // An address without a scheme reads as plaintext, and takes that of its listener.
    const told = advertised[index];
    if (told !== undefined && told.scheme !== 'plaintext' && told.scheme !== bound.scheme) {
      throw new SettingError(
        `advertised.listeners cannot have ${listener.format(told)}; allowed: the scheme of its listener, ${listener.format(bound)}`,
      );
    }
    const lacks: string[] = [];
    if (!isLoopback(bound.host) && admitsAnonymous(bound, settings) && !settings['allow.anonymous']) {
      const login = bound.scheme === 'ssl' ? 'ssl.client.auth=required' : 'the scheme sasl_ssl';
      lacks.push(
        `${login} or --allow-anonymous (allow.anonymous), since anyone who can reach it may read and delete every topic`,
      );
    }
    if (isWildcard(bound.host) && advertised.length === 0) {
      lacks.push('--advertise HOST:PORT (advertised.listeners), since clients cannot connect to a wildcard');
    }
    if (lacks.length > 0) {
      throw new SettingError(`listeners has ${formatAddress(bound)}, which needs ${lacks.join(', and ')}`);
    }
  }
}

const PORT_MAX = 65_535;

function checkCores(settings: Settings): void {
  const { cores, 'node.id': nodeId } = settings;
  if (nodeId >= CORE_ID_STEP) {
    throw new SettingError(
      `node.id cannot be ${nodeId}; allowed: below ${CORE_ID_STEP} if cores is above 1, as further cores take the ids from there`,
    );
  }
  const rangesOf = (name: 'listeners' | 'peer.listener' | 'advertised.listeners' | 'advertised.peer.listener') =>
    [settings[name] ?? []].flat().map((address) => portRange(name, address, cores));
  const bound = [...rangesOf('listeners'), ...rangesOf('peer.listener')];
  const advertised = [...rangesOf('advertised.listeners'), ...rangesOf('advertised.peer.listener')];
  const prefix = `with cores=${cores}, each core takes the next port`;
  const tooHigh = [...bound, ...advertised].find(({ lastPort }) => lastPort > PORT_MAX);
  if (tooHigh !== undefined) throw new SettingError(`${prefix}, so ${tooHigh.text} goes past ${PORT_MAX}`);
  for (const ranges of [[...bound, portRange('http.listener', settings['http.listener'], 1)], advertised]) {
    for (const [index, range] of ranges.entries()) {
      const other = ranges.slice(index + 1).find((candidate) => overlap(range, candidate));
      if (other !== undefined) throw new SettingError(`${prefix}, so ${range.text} overlaps ${other.text}`);
    }
  }
}

interface PortRange extends Address {
  readonly lastPort: number;
  readonly text: string;
}

function portRange(name: string, address: Address, count: number): PortRange {
  const lastPort = address.port + count - 1;
  return { ...address, lastPort, text: `${name} (${formatAddress(address)}${count > 1 ? ` to ${lastPort}` : ''})` };
}

function overlap(a: PortRange, b: PortRange): boolean {
  const sharesHost = a.host === b.host || isWildcard(a.host) || isWildcard(b.host);
  return sharesHost && a.port !== 0 && b.port !== 0 && a.port <= b.lastPort && b.port <= a.lastPort;
}

const CLUSTER_NEEDS = [
  ['node.id', '--node-id'],
  ['broker.rack', '--zone'],
  ['peer.listener', '--peer'],
  ['cluster.secret', 'QUORATE_CLUSTER_SECRET'],
] as const;

function checkClusterNode(given: Partial<Settings>): void {
  // An authority that signs only nodes' certificates proves as much as the secret does.
  const needsSecret = given['peer.ssl.truststore.location'] === undefined;
  const missing = CLUSTER_NEEDS.filter(
    ([name]) => given[name] === undefined && (needsSecret || name !== 'cluster.secret'),
  );
  if (missing.length > 0) {
    const list = missing.map(([name, usualWay]) => `${name} (${usualWay})`).join(', ');
    throw new SettingError(`etcd.endpoints makes this a cluster node, which also needs ${list}`);
  }
  const peer = given['peer.listener'];
  if (peer !== undefined && isWildcard(peer.host) && given['advertised.peer.listener'] === undefined) {
    throw new SettingError(
      `peer.listener is ${formatAddress(peer)}, which needs --advertise-peer HOST:PORT (advertised.peer.listener), ` +
        'since other nodes cannot connect to a wildcard',
    );
  }
}

function checkSingleNode(settings: Settings): void {
  // A node that was meant for a cluster must not quietly accept writes alone.
  for (const name of ['peer.listener', 'advertised.peer.listener'] as const) {
    const peer = settings[name];
    if (peer === undefined) continue;
    throw new SettingError(`${name} is ${formatAddress(peer)}, but a cluster node also needs etcd.endpoints (--etcd)`);
  }
  if (settings['node.pool'] !== undefined)
    throw new SettingError('node.pool needs etcd.endpoints (--etcd), as the internal topics must have shared nodes');
  const replicaCount = settings['default.replication.factor'];
  if (replicaCount > 1) {
    throw new SettingError(
      `default.replication.factor cannot be ${replicaCount}; allowed: 1, unless etcd.endpoints is set`,
    );
  }
}
