// Wires one node together over whatever clock, disk, network and store it is given, so that a simulation runs the
// same code as a real process.
import { usesSasl } from './config/address.js';
import type { ClusterView } from './control/view.js';
import { FrontDoor } from './kafka/front-door.js';
import { wireCanary } from './node/canary.js';
import { Cluster } from './node/cluster.js';
import { openFoundation } from './node/foundation.js';
import type { NodeParts } from './node/parts.js';
import { startServing } from './node/services.js';
import type { PartitionSet } from './partition/partition-set.js';
import type { Address } from './platform/network.js';
import { Authenticator } from './service/authentication.js';
import { untilReady } from './service/readiness.js';
import type { Services } from './service/services.js';

export type { NodeParts };

export interface RunningNode {
  readonly clusterId: string;
  /** As advertised. */
  readonly listeners: readonly Address[];
  /** Resolves once topics can be created and groups joined. */
  readonly ready: Promise<void>;
  readonly view: ClusterView;
  readonly partitions: PartitionSet;
  readonly services: Services;
  readonly authenticator: Authenticator;
}

export async function openNode(given: NodeParts): Promise<RunningNode> {
  let hasFailed = false;
  const parts: NodeParts = {
    ...given,
    fail(error) {
      hasFailed = true;
      given.fail(error);
    },
  };
  const { settings, teardown } = parts;
  const frontDoor = new FrontDoor(parts);
  teardown.add(() => frontDoor.close());
  const listeners: Address[] = [];
  for (const [index, address] of settings.listeners.entries()) {
    const { host, port } = settings['advertised.listeners'][index] ?? {};
    const bound = await frontDoor.listen(address);
    listeners.push({ host: host ?? bound.host, port: port ?? bound.port });
  }

  const foundation = await openFoundation(parts);
  const loginKey = settings.listeners.some(usesSasl) ? await foundation.registration.findLoginKey() : '';
  const cluster = new Cluster({ ...parts, network: parts.peerNetwork ?? parts.network }, foundation);
  await cluster.join(listeners);
  const { services, partitions, catalog, leave } = startServing(parts, foundation, cluster);
  services.connectionSurvey.sources.push(frontDoor.connections);
  // At shutdown, leadership goes first, then the clients, and then the parts that served them.
  teardown.add(() => frontDoor.close());
  teardown.add(() => (hasFailed ? undefined : leave()));

  const { view, identity } = foundation;
  const holdsLease = (): boolean => cluster.contact.holdsLease;
  const authenticator = new Authenticator({ ...parts, tenants: view.tenants, loginKey, holdsLease });
  teardown.add(view.subscribe(({ tenants }) => frontDoor.gatekeeper.tenantsChanged(tenants)));
  const readiness = {
    ...parts,
    view,
    membership: cluster.liveness,
    topics: services.topics,
    isAtOdds: () => cluster.isAtOdds,
    isStopped: () => teardown.hasBegun,
  };
  const canServe = parts.allCoresJoined?.then(() => untilReady(readiness)) ?? untilReady(readiness);
  const ready = canServe.then(() => frontDoor.open(services, authenticator, () => cluster.isolation.isCutOff));
  const { calls, liveness: membership } = cluster;
  void ready.then(wireCanary(parts, { nodeId: identity.nodeId, view, membership, catalog, calls }, frontDoor));
  return { clusterId: identity.clusterId, listeners, ready, view, partitions, services, authenticator };
}
