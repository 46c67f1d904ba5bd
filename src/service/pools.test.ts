import { expect, test } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { defaultSettings } from '../config/settings.js';
import { AssignmentWriter } from '../control/assignment-writer.js';
import { TenantWriter } from '../control/tenant-writer.js';
import { MetadataRig } from '../control/testing/metadata-rig.js';
import type { TopicSpec } from '../control/topic-draft.js';
import { TopicCatalog } from '../control/topics.js';
import { silentLogger } from '../telemetry/logger.js';
import { Metrics } from '../telemetry/metrics.js';
import { ANONYMOUS, DEFAULT_TENANT as tenant, SYSTEM_TENANT } from '../tenancy/principal.js';
import { Access } from './access.js';
import { Audit } from './audit.js';
import { MoveService } from './moves.js';
import { NodeService } from './nodes.js';
import { PoolService } from './pools.js';

/** Nodes 0 to 2 are shared, 3 to 5 are in pool gold, and 6 to 8 in pool narrow, which has only two zones. */
function start() {
  const poolNames = { 3: 'gold', 4: 'gold', 5: 'gold', 6: 'narrow', 7: 'narrow', 8: 'narrow' };
  const rig = new MetadataRig('abcabcaab'.split(''), poolNames);
  const settings = defaultSettings({ 'default.replication.factor': 3 });
  const node = {
    ...rig.connect(),
    settings,
    metrics: new Metrics(),
    logger: silentLogger,
    audit: new Audit(silentLogger),
  };
  const access = new Access(node);
  const catalog = new TopicCatalog(node);
  const pools = new PoolService({ ...node, access, tenantWriter: new TenantWriter(node) });
  const writer = new AssignmentWriter(node.store, node.view, rig.clock, (error) => expect.unreachable(String(error)));
  const parts = { ...node, access, writer, requestHandover() {}, isStopped: () => false };
  const create = async (name: string, changes: Partial<TopicSpec> = {}) => {
    const spec = { tenant, name, config: {}, partitionCount: 3, replicaCount: 3, ...changes };
    return (await rig.finish(catalog.create([spec], 1000)))[0];
  };
  const nodesOf = (name: string, owner = tenant) => new Set(node.view.topic(owner, name)?.record.placement.flat());
  const pin = (pool?: string) => rig.finish(pools.pin(ANONYMOUS, tenant, pool));
  const services = { pools, moves: new MoveService(parts), nodes: new NodeService(parts) };
  return { rig, view: node.view, catalog, ...services, create, nodesOf, pin };
}

const refusal = (errorCode: ErrorCode, text: string) => ({ errorCode, message: expect.stringContaining(text) });

test('a pin is refused, with the cause, unless an operator asks and the pool has the zones for it', async () => {
  const { rig, view, pools, create, pin } = start();
  const stranger = { tenant, user: 'eve' };
  expect(await pools.pin(stranger, tenant, 'gold')).toMatchObject({ errorCode: ErrorCode.ClusterAuthorizationFailed });
  expect(await pools.describe(stranger, tenant)).toMatchObject({ errorCode: ErrorCode.ClusterAuthorizationFailed });
  expect(await rig.finish(pools.pin(ANONYMOUS, SYSTEM_TENANT, 'gold'))).toMatchObject(
    refusal(ErrorCode.ResourceNotFound, 'no tenant'),
  );
  expect(await pin('tin')).toMatchObject(refusal(ErrorCode.ResourceNotFound, 'No node is in pool'));
  expect(await pin('narrow')).toMatchObject(
    refusal(ErrorCode.PolicyViolation, 'a new topic: the brokers are in 2 zone'),
  );
  expect(view.tenants.poolOf(tenant)).toBeUndefined();

  await create('orders');
  await pin('gold');
  rig.fullNodeIds.add(1);
  expect(await pin()).toMatchObject(refusal(ErrorCode.PolicyViolation, 'topic orders: too few zones'));
  expect(view.tenants.poolOf(tenant)).toBe('gold');
});

test('topics, added partitions and chosen assignments keep to the pool, and others keep out of it', async () => {
  const { rig, view, catalog, moves, create, nodesOf, pin } = start();
  const outside = refusal(ErrorCode.InvalidReplicaAssignment, "not in this tenant's pool");
  expect(await create('in', { placement: [[3, 1, 2]], partitionCount: 1 })).toMatchObject(outside);
  await pin('gold');
  await create('orders');
  await create('internal', { tenant: SYSTEM_TENANT });
  const topic = view.topic(tenant, 'orders')!;
  await rig.finish(catalog.grow([{ topic, partitionCount: 6, placement: undefined }], 1000));
  expect([nodesOf('orders'), nodesOf('internal', SYSTEM_TENANT)]).toEqual([new Set([3, 4, 5]), new Set([0, 1, 2])]);

  const nodeIds = [0, 4, 5];
  expect(await create('out', { placement: [nodeIds], partitionCount: 1 })).toMatchObject(outside);
  expect(await catalog.grow([{ topic, partitionCount: 7, placement: [nodeIds] }], 'rehearse')).toMatchObject([outside]);
  const request = { topic: 'orders', index: 0, nodeIds };
  const reassigning = moves.reassign(ANONYMOUS, [request], { timeoutMs: 1000, allowResizing: true });
  expect(await rig.finish(reassigning)).toMatchObject([{ refusal: outside }]);
  expect(await create('wide', { replicaCount: 4 })).toMatchObject(
    refusal(ErrorCode.InvalidReplicationFactor, "in this tenant's pool, only 3 broker(s)"),
  );
});

test('the status follows each partition into the pool, and shows what cannot get there', async () => {
  const { rig, view, pools, nodes, create, pin } = start();
  await create('orders');
  const { partitions } = view.topic(tenant, 'orders')!;
  for (const partition of partitions) await rig.elect(partition);
  expect(await pin('gold')).toEqual({
    tenant,
    pool: 'gold',
    nodeIds: [3, 4, 5],
    partitions: { placed: 0, moving: 0, waiting: 3, stuck: 0 },
  });

  const votersOn = (nodeIds: number[]) => ({ nodeIds, voters: nodeIds.map((nodeId) => ({ nodeId, replicaId: 1 })) });
  await rig.elect(partitions[0]!, votersOn([3, 4, 5]));
  await rig.elect(partitions[1]!, { nodeIds: [3, 4, 5] });
  await rig.elect(partitions[2]!, votersOn([3, 4, 2]));
  rig.deadNodeIds.add(5);
  expect(await rig.finish(pools.describe(ANONYMOUS, tenant))).toMatchObject({
    partitions: { placed: 1, moving: 1, waiting: 0, stuck: 1 },
  });
  expect((await rig.finish(nodes.list())).slice(2, 4)).toMatchObject([
    { pool: null, stuck: { noTarget: 1 } },
    { pool: 'gold', acceptsReplicas: true },
  ]);
});
