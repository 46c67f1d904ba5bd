import { agreeOnMark, MARK_OWNER } from '../coordinator/objects/mark-rule.js';
import { withMark } from '../objects/marked-store.js';
import { ObjectMetrics } from '../objects/object-metrics.js';
import type { ObjectStore } from '../objects/store.js';
import { ObjectCatalog, type ObjectCatalogParts } from '../service/object-catalog.js';
import { collectObjects, exportCatalogMetrics } from '../service/object-collector.js';
import { every, type NodeParts } from './parts.js';

const COLLECT_EVERY_MS = 1000;

export interface Objects {
  /** Undefined on a cluster node without `object.store.url`, which still keeps its share of the catalog. */
  readonly store: ObjectStore | undefined;
  readonly catalog: ObjectCatalog;
  readonly objectMetrics: ObjectMetrics;
}

/** The catalog of objects, and its collector. */
export function wireObjects(parts: NodeParts & ObjectCatalogParts, clusterId: string): Objects {
  const { objectStore, settings, metrics, clock, teardown } = parts;
  const catalog = new ObjectCatalog(parts);
  const askForMark = catalog.define('mark', agreeOnMark);
  const agree = (proposal: string | null) => askForMark(MARK_OWNER, proposal);
  const mayMark = settings['object.store.url'] !== undefined;
  const store = objectStore && withMark(objectStore, { clusterId, agree, mayMark, clock, random: parts.random });
  const objectMetrics = new ObjectMetrics(parts);
  teardown.add(() => store?.close());
  teardown.add(() => catalog.runtime.close());
  exportCatalogMetrics(catalog, metrics, clock, settings['object.store.grace.ms']);
  if (store !== undefined)
    every(parts, COLLECT_EVERY_MS, () => collectObjects({ catalog, store, objectMetrics, settings, clock }));
  return { store, catalog, objectMetrics };
}
