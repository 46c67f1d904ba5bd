import { BALANCE_EVERY_MS, Balancer } from '../control/balancer.js';
import { TenantWriter } from '../control/tenant-writer.js';
import { TopicCatalog } from '../control/topics.js';
import { type TrafficReport, TrafficWatch } from '../control/traffic-watch.js';
import { Cleaner } from '../partition/cleaner.js';
import { exportCompactionMetrics } from '../partition/compaction-metrics.js';
import { depart } from '../partition/departure.js';
import { exportHotSpots } from '../partition/hot-spots.js';
import { exportPartitionMetrics } from '../partition/partition-metrics.js';
import { PartitionSet } from '../partition/partition-set.js';
import { TRIM_EVERY_MS, trimProducers } from '../partition/producer-budget.js';
import { sweepRetention } from '../partition/retention-sweep.js';
import { Steward } from '../partition/steward.js';
import { honourTombstones } from '../partition/tombstones.js';
import { TrafficMeter } from '../partition/traffic-meter.js';
import { holdersOf } from '../replication/assignment.js';
import { Access } from '../service/access.js';
import { Audit } from '../service/audit.js';
import { AclService } from '../service/acls.js';
import { ClusterService } from '../service/cluster.js';
import { ConfigService } from '../service/configs.js';
import { FetchService } from '../service/fetch.js';
import { OFFSETS_TOPIC } from '../service/group-router.js';
import { GroupService } from '../service/groups.js';
import { LagService } from '../service/lag.js';
import { exportLagMetrics } from '../service/lag-metrics.js';
import { Locator } from '../service/locator.js';
import { LogDirService } from '../service/log-dirs.js';
import { MoveService } from '../service/moves.js';
import { NodeService } from '../service/nodes.js';
import { OBJECTS_TOPIC } from '../service/object-catalog.js';
import { OffsetService } from '../service/offsets.js';
import { PoolService } from '../service/pools.js';
import { ProduceService } from '../service/produce.js';
import { ProducerService } from '../service/producers.js';
import { QuotaService } from '../service/quotas.js';
import { RecordDeletionService } from '../service/record-deletion.js';
import { ReadAhead } from '../service/read-ahead.js';
import type { Services } from '../service/services.js';
import { TopicService } from '../service/topics.js';
import { TrafficCounters } from '../service/traffic-counters.js';
import { TransactionAdminService } from '../service/transaction-admin.js';
import { TRANSACTIONS_TOPIC } from '../service/transactions.js';
import { peerViewSync } from '../service/view-sync.js';
import { ZoneRoutes } from '../service/zone-routes.js';
import { wireAdministration } from './administration.js';
import type { Cluster } from './cluster.js';
import type { Foundation } from './foundation.js';
import { type Objects, wireObjects } from './objects.js';
import { wireMessaging } from './messaging.js';
import { wireMirrors } from './mirrors.js';
import { every, type NodeParts, REVIEW_MS } from './parts.js';
import { payloadBytesOf, wireLinks, wirePayloads } from './payloads.js';
import { wireLedger } from './quotas.js';
import { wireScheduler } from './scheduling.js';
import { wireTenants } from './tenants.js';
import { wireTiers } from './tiers.js';
import { wireTransactions } from './transactions.js';

export interface Serving {
  readonly services: Services;
  readonly partitions: PartitionSet;
  readonly catalog: TopicCatalog;
  /** Hands leadership over before a clean stop. */
  readonly leave: () => Promise<void>;
}

export function startServing(parts: NodeParts, foundation: Foundation, cluster: Cluster): Serving {
  const { settings, metrics, teardown } = parts;
  const { replicas, liveness, writer, contact, requestHandover } = cluster;
  const syncPeers = peerViewSync({
    nodeId: replicas.nodeId,
    membership: liveness,
    calls: cluster.calls,
    syncView: contact.syncView,
  });
  const shared = {
    ...parts,
    ...foundation,
    nodeId: replicas.nodeId,
    access: new Access({ view: foundation.view, settings }),
    membership: liveness,
    audit: new Audit(parts.logger, parts.settings['audit.always.enable']),
    tenantWriter: new TenantWriter({ ...parts, ...foundation, syncPeers }),
    syncPeers,
    writer,
    requestHandover,
    mayServe: () => cluster.mayServe,
    syncView: contact.syncView,
    confirmView: contact.confirmView,
    isStopped: () => teardown.hasBegun,
  };
  const groups: GroupService = new GroupService({ ...shared, admitGroup: (tenant) => ledger.admitGroup(tenant) });
  teardown.add(() => groups.close());
  const catalog = new TopicCatalog(shared);
  const topics = new TopicService({ ...shared, catalog });
  const producers = new ProducerService(shared);
  const { markers, transactions, transactionOffsets } = wireTransactions({
    ...shared,
    calls: cluster.calls,
    groups,
    topics,
    producers,
    partitionOf: (logId) => partitions.byLogId.get(logId),
  });
  teardown.add(() => transactions.runtime.close());
  const objects = wireObjects(
    { ...shared, calls: cluster.calls, topics },
    foundation.identity.clusterId,
    replicas.processId,
  );
  const partitions: PartitionSet = new PartitionSet({
    ...shared,
    replicas,
    coordinators: new Map([
      [OFFSETS_TOPIC, groups.leadershipListener],
      [TRANSACTIONS_TOPIC, transactions.runtime],
      [OBJECTS_TOPIC, objects.catalog.runtime],
    ]),
  });
  teardown.add(() => partitions.close());
  const groupCount = (tenant: string): number => groups.router.groupCount(tenant);
  const waitingBytes = (tenant: string): number => groups.router.waitingUsage(tenant, 'sizeBytes');
  const payloadBytes = (tenant: string): number => payloadBytesOf(objects.catalog, tenant);
  const ledger = wireLedger(
    { ...shared, partitions: partitions.byLogId, groupCount, waitingBytes, payloadBytes },
    cluster,
  );
  const scheduler = wireScheduler({ ...shared, ledger }, cluster);
  wireTiers(parts, foundation.identity.clusterId, objects, partitions);
  partitions.start();
  const leave = tendPartitions(parts, foundation, cluster, partitions, objects);
  const meter = new TrafficMeter(partitions.byLogId, parts.clock);
  const askTraffic = cluster.calls.define<null, TrafficReport>('traffic', () => Promise.resolve(meter.report()));
  const traffic = new TrafficWatch({ ...shared, askTraffic });
  every(parts, traffic.periodMs, () => traffic.sample());
  const balancer = new Balancer({ ...shared, traffic });
  every(parts, BALANCE_EVERY_MS, () => balancer.tick());

  const dataPath = {
    ...shared,
    locator: new Locator({ ...shared, partitions }),
    counters: new TrafficCounters(metrics),
    scheduler,
  };
  const administered = {
    configs: new ConfigService({ ...shared, catalog }),
    nodes: new NodeService(shared),
    offsets: new OffsetService(dataPath),
  };
  const links = wireLinks(parts, foundation);
  const payloads = wirePayloads(
    {
      ...dataPath,
      links,
      router: groups.router,
      calls: cluster.calls,
      partitionOf: (logId) => partitions.byLogId.get(logId),
      meterOf: (tenant) => ledger.meterOf(tenant),
    },
    objects,
  );
  const direct = {
    ...administered,
    ...wireAdministration({ ...dataPath, ...administered, topics, router: groups.router, calls: cluster.calls }),
    access: shared.access,
    acls: new AclService(shared),
    cluster: new ClusterService(shared),
    topics,
    logDirs: new LogDirService({ ...shared, partitions }),
    recordDeletion: new RecordDeletionService(dataPath),
    moves: new MoveService(shared),
    pools: new PoolService(shared),
    ...wireTenants({ ...shared, catalog, calls: cluster.calls, groups, transactions }),
    producers,
    quotas: new QuotaService({ ...shared, ledger }),
    scheduler,
    produce: new ProduceService({ ...dataPath, transactions, payloads }),
    payloads,
    links,
    fetch: new FetchService({
      ...dataPath,
      zones: new ZoneRoutes({ ...dataPath, partitions }),
      readAhead: new ReadAhead(parts.clock),
      fetchBytesMax: settings['fetch.max.bytes'],
    }),
    groups,
    lag: new LagService({ ...shared, partitions: partitions.byLogId, router: groups.router, calls: cluster.calls }),
    transactions,
    transactionOffsets,
    transactionAdmin: new TransactionAdminService({ ...dataPath, markers, transactions }),
  };
  const mirrors = wireMirrors({
    ...dataPath,
    catalog,
    payloads,
    markers,
    meterOf: (tenant) => ledger.meterOf(tenant),
    bounds: direct.bounds,
    fetch: direct.fetch,
    router: groups.router,
    calls: cluster.calls,
    bulk: cluster.bulk,
    partitions: partitions.byLogId,
  });
  const messaging = wireMessaging({
    ...dataPath,
    ...direct,
    catalog,
    router: groups.router,
    calls: cluster.calls,
    bulk: cluster.bulk,
    partitions: partitions.byLogId,
  });
  const services: Services = { ...direct, ...messaging, mirrors };
  every(parts, REVIEW_MS, () => {
    services.cluster.review();
    const pressure = foundation.storage.takePressure();
    scheduler.setPressure(pressure);
    ledger.setPressure(pressure);
  });
  exportLagMetrics(services.lag, { ...shared, router: groups.router });
  services.producers.start();
  teardown.add(() => services.producers.close());
  teardown.add(() => services.produce.close());
  return { services, partitions, catalog, leave };
}

function tendPartitions(
  parts: NodeParts,
  { storage, store, view, space }: Foundation,
  cluster: Cluster,
  partitionSet: PartitionSet,
  { catalog }: Objects,
): () => Promise<void> {
  const partitions = partitionSet.byLogId;
  const { settings, clock, metrics, teardown } = parts;
  const { replicas, liveness, writer } = cluster;
  const { nodeId } = replicas;
  const steward = new Steward({
    nodeId,
    partitions,
    replicas,
    liveness,
    writer,
    repairs: storage.repairs,
    settings,
    clock,
  });
  teardown.add(() => steward.close());
  cluster.onGiveWay = (logId) => steward.returnNow(logId);
  exportPartitionMetrics({ ...parts, partitions, view, membership: liveness });
  exportHotSpots({ ...parts, partitions });

  every(parts, REVIEW_MS, () => steward.review());
  every(parts, TRIM_EVERY_MS, () => trimProducers(() => partitions.values(), parts));
  const dropObjects = (topicIds: readonly string[]): Promise<boolean> => catalog.dropTopics(topicIds);
  every(parts, REVIEW_MS, () => honourTombstones({ nodeId, view, store, storage, dropObjects }));
  every(parts, REVIEW_MS, () =>
    storage.repairs.repairAll((log, offset, endOffset) => {
      const assignment = partitions.get(log.state.identity.logId)?.info.assignment;
      return replicas.borrow(assignment === undefined ? [] : holdersOf(assignment), log, offset, endOffset);
    }),
  );
  every(parts, settings['log.retention.check.interval.ms'], () =>
    sweepRetention(partitions.values(), storage, clock, settings['producer.id.expiration.ms']),
  );
  const counters = exportCompactionMetrics(partitions, metrics);
  // Apart, so that a long pass over a large topic never lets a coordinator's log grow.
  for (const isInternal of [true, false]) {
    const cleaner = new Cleaner({ ...parts, storage, space, counters, isStopped: () => teardown.hasBegun });
    const sweeps = every(parts, settings['log.cleaner.backoff.ms'], () =>
      cleaner.sweep(() =>
        [...partitions.values()].filter((each) => each.isInternal === isInternal && each.mayNeedCompaction),
      ),
    );
    if (!isInternal) partitionSet.onCompactionDue = () => sweeps.hasten();
  }
  return () => depart({ nodeId, partitions, liveness, steward, clock, announce: () => cluster.announceLeaving() });
}
