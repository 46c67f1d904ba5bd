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
export function wireObjects(parts: NodeParts & ObjectCatalogParts): Objects {
  const { objectStore: store, settings, metrics, clock, teardown } = parts;
  const catalog = new ObjectCatalog(parts);
  const objectMetrics = new ObjectMetrics(parts);
  teardown.add(() => store?.close());
  teardown.add(() => catalog.runtime.close());
  exportCatalogMetrics(catalog, metrics, clock, settings['object.store.grace.ms']);
  if (store !== undefined)
    every(parts, COLLECT_EVERY_MS, () => collectObjects({ catalog, store, objectMetrics, settings, clock }));
  return { store, catalog, objectMetrics };
}
