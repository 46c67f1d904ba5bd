import {
  abandonSegment,
  intendSegment,
  nextSegments,
  openSegments,
  reviseSegments,
} from '../coordinator/objects/segment-rules.js';
import type { PartitionSet } from '../partition/partition-set.js';
import type { SegmentCatalog } from '../partition/tiers/segment-catalog.js';
import { Succession } from '../partition/tiers/succession.js';
import { Tiers } from '../partition/tiers/tiers.js';
import type { Objects } from './objects.js';
import { every, type NodeParts } from './parts.js';

/** A node without a store still answers for its share of the catalog. It deletes nothing of a tiered partition. */
export function wireTiers(parts: NodeParts, clusterId: string, objects: Objects, partitions: PartitionSet): void {
  const { store, objectMetrics } = objects;
  const catalog: SegmentCatalog = {
    exists: () => objects.catalog.exists,
    open: objects.catalog.define('openSegments', openSegments),
    next: objects.catalog.define('nextSegments', nextSegments),
    intend: objects.catalog.define('intendSegment', intendSegment),
    revise: objects.catalog.define('reviseSegments', reviseSegments),
    abandon: objects.catalog.define('abandonSegment', abandonSegment),
  };
  const shared = { ...parts, catalog, partitions: partitions.byLogId, isStopped: () => parts.teardown.hasBegun };
  partitions.succession = new Succession({ ...shared, nodeId: parts.settings['node.id'] });
  if (store === undefined) return;
  const tiers = new Tiers({ ...shared, clusterId, store, objectMetrics });
  partitions.remoteOf = (partition, leader) => tiers.remoteOf(partition, leader);
  every(parts, parts.settings['remote.log.manager.task.interval.ms'], () => tiers.review());
}
