import { nodeIdOfCore } from '../config/cores.js';
import { holdersOf } from '../replication/assignment.js';
import type { NodeRecord } from './records.js';
import type { Stored } from './stored.js';
import type { ClusterView } from './view.js';

/** The registered cores of a host that it no longer runs. Throws if any of them still holds a replica. */
export function surplusCores(view: ClusterView, hostId: number, coreCount: number): Stored<NodeRecord>[] {
  const further = [...view.nodes.values()].filter(({ value }) => value.hostId === hostId);
  const surplus = further.filter(({ value }) => value.nodeId >= nodeIdOfCore(hostId, coreCount));
  if (surplus.length === 0) return surplus;

  const counts = replicaCounts(view);
  const busyIds = surplus.map(({ value }) => value.nodeId).filter((nodeId) => counts.has(nodeId));
  if (busyIds.length === 0) return surplus;

  busyIds.sort((a, b) => a - b);
  let neededCount = coreCount;
  while (nodeIdOfCore(hostId, neededCount) <= busyIds.at(-1)!) neededCount++;
  const holdings = busyIds.map((nodeId) => `node ${nodeId} holds ${counts.get(nodeId)} replica(s)`);
  throw new Error(
    `cores cannot go down to ${coreCount} while ${holdings.join(' and ')}; start with --cores ${neededCount}, ` +
      'and empty those nodes with "quorate cluster drain"',
  );
}

/** Without etcd each replica is the only one, so a core that starts empty cannot be rebuilt. */
export function refuseLostCore(view: ClusterView, nodeId: number): void {
  const count = replicaCounts(view).get(nodeId);
  if (count === undefined) return;
  throw new Error(
    `the data directory of node ${nodeId} is missing or empty, but it should hold ${count} partition(s); put it back, ` +
      'or start with journal.accept.loss=true and delete the topics that have no leader',
  );
}

function replicaCounts(view: ClusterView): Map<number, number> {
  const counts = new Map<number, number>();
  for (const topic of view.allTopics())
    for (const { assignment } of topic.partitions)
      for (const nodeId of holdersOf(assignment)) counts.set(nodeId, (counts.get(nodeId) ?? 0) + 1);
  return counts;
}
