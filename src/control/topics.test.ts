import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { SYSTEM_TENANT } from '../tenancy/principal.js';
import { draining } from './node-changes.js';
import { PARTITIONS_PER_CLUSTER_MAX } from './partition-quota.js';
import { keys } from './records.js';
import { Refusal } from './refusal.js';
import { put } from './store/testing/recorder.js';
import { MetadataRig } from './testing/metadata-rig.js';
import type { TopicSpec } from './topic-draft.js';
import { PARTITIONS_PER_TOPIC_MAX, TOPIC_CONFIG_BYTES_MAX } from './topic-limits.js';
import { TopicCatalog } from './topics.js';

function spec(name: string, partitionCount = 1, replicaCount = 3): TopicSpec {
  return { tenant: 't', name, config: {}, partitionCount, replicaCount };
}

function join(rig: MetadataRig) {
  const node = rig.connect();
  const catalog = new TopicCatalog(node);
  const codes = async (work: Promise<unknown[]>) =>
    (await rig.finish(work)).map((outcome) => (outcome instanceof Refusal ? outcome.errorCode : ErrorCode.None));
  return {
    ...node,
    catalog,
    create: (...specs: TopicSpec[]) => codes(catalog.create(specs, 1000)),
    remove: (...names: string[]) =>
      codes(
        catalog.delete(
          names.map((name) => node.view.topic('t', name)!),
          1000,
        ),
      ),
  };
}

describe('TopicCatalog', () => {
  it('creates a thousand concurrent topics in a few transactions, evenly, and deletes them too', async () => {
    const node = join(new MetadataRig());
    const names = Array.from({ length: 1000 }, (_, at) => `topic-${at}`);
    const codes = await Promise.all([
      node.create(...names.slice(5).map((name) => spec(name))),
      ...names.slice(0, 5).map((name) => node.create(spec(name))),
    ]);
    expect(new Set(codes.flat())).toEqual(new Set([ErrorCode.None]));
    expect(node.store.transactionCount).toBe(9);
    const leaders = [...node.view.allTopics()].map(({ record }) => record.placement[0]?.[0]);
    expect([0, 1, 2].map((nodeId) => leaders.filter((leader) => leader === nodeId).length)).toEqual([334, 333, 333]);

    expect(new Set(await node.remove(...names))).toEqual(new Set([ErrorCode.None]));
    expect([...node.view.allTopics()]).toEqual([]);
    expect(node.view.tombstones.size).toBe(1000);
  });

  it('gives a name to one of several nodes with stale views, and never shares a log id', async () => {
    const rig = new MetadataRig();
    const nodes = [join(rig), join(rig), join(rig)];
    for (const { store } of nodes) store.lagging = true;
    const codes = await Promise.all(nodes.map((node, at) => node.create(spec('shared', 2), spec(`own-${at}`, 3))));
    expect(codes.map(([shared]) => shared)).toEqual([
      ErrorCode.None,
      ErrorCode.TopicAlreadyExists,
      ErrorCode.TopicAlreadyExists,
    ]);
    const logIds = [...rig.connect().view.allTopics()].flatMap(({ partitions }) =>
      partitions.map(({ logId }) => logId),
    );
    expect(logIds).toEqual([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
  });

  it('recognises its own creation and deletion after the reply was lost', async () => {
    const node = join(new MetadataRig());
    Object.assign(node.store, { lagging: true, repliesToLose: 1 });
    expect(await node.create(spec('a', 4))).toEqual([ErrorCode.None]);
    expect(node.view.counter('log-id').value).toBe(4);
    node.store.repliesToLose = 1;
    expect(await node.remove('a')).toEqual([ErrorCode.None]);
    expect(node.view.topic('t', 'a')).toBeUndefined();
  });

  it('never reuses the id of an attempt that was applied and then deleted', async () => {
    const rig = new MetadataRig();
    const [creator, deleter] = [join(rig), join(rig)];
    creator.store.repliesToLose = 1;
    const creating = creator.catalog.create([spec('a')], 1000);
    await rig.clock.settle();
    await deleter.remove('a');
    await rig.finish(creating);
    expect(creator.view.tombstones.size).toBe(1);
    expect(creator.view.tombstones.has(creator.view.topic('t', 'a')!.topicId)).toBe(false);
  });

  it('leaves a tombstone that names every node, and no partition record', async () => {
    const rig = new MetadataRig(['a', 'b', 'c', 'a', 'b']);
    const node = join(rig);
    await node.create(spec('a', 1, 1));
    const { topicId, partitions } = node.view.topic('t', 'a')!;
    await rig.elect(partitions[0]!);
    rig.deadNodeIds.add(4);
    await node.remove('a');
    expect(node.view.tombstones.get(topicId)?.value).toEqual({ topicId, nodeIds: [0, 1, 2, 3, 4] });
    expect(rig.server.table.entries().filter(({ key }) => /^(topics|partitions)\//.test(key))).toEqual([]);
  });

  it('pins the partitions of a topic that was placed by hand', async () => {
    const node = join(new MetadataRig());
    await node.create({ ...spec('manual'), placement: [[2, 1, 0]] }, spec('automatic'));
    const pinned = (name: string) => node.view.topic('t', name)?.partitions[0]?.assignment.pinned;
    expect([pinned('manual'), pinned('automatic')]).toEqual([true, undefined]);
  });

  it('avoids drained and full nodes, names them when too few are left, and still places internal topics', async () => {
    const rig = new MetadataRig(['a', 'b', 'c', 'a']);
    const node = join(rig);
    await node.store.transact(draining(node.view.nodes.get(0)!));
    await node.create(spec('a', 8));
    expect(new Set(node.view.topic('t', 'a')?.record.placement.flat())).toEqual(new Set([1, 2, 3]));
    rig.fullNodeIds.add(3);
    expect(await node.catalog.create([spec('b')], 'rehearse')).toMatchObject([
      {
        errorCode: ErrorCode.InvalidReplicationFactor,
        message: expect.stringContaining('broker 0 is being drained and broker 3 is past its first disk watermark'),
      },
    ]);
    expect(await node.create(spec('b', 1, 2), { ...spec('c'), tenant: SYSTEM_TENANT })).toEqual([0, 0]);
  });

  it("spreads a tenant's leaders even when others' topics come in between", async () => {
    const node = join(new MetadataRig());
    const specs = ['a', 'b', 'c'].flatMap((name) => ['t', 'u', 'v'].map((tenant) => ({ ...spec(name, 1), tenant })));
    for (const each of specs.slice(0, 4)) await node.create(each);
    await node.create(...specs.slice(4));
    for (const tenant of ['t', 'u', 'v']) {
      const leaders = Array.from(node.view.topicsOf(tenant), ({ record }) => record.placement[0]![0]);
      expect(new Set(leaders)).toEqual(new Set([0, 1, 2]));
    }
  });

  it('does not delete a topic that has taken the name of the one it was given', async () => {
    const rig = new MetadataRig();
    const [stale, fresh] = [join(rig), join(rig)];
    await fresh.create(spec('a'));
    stale.store.lagging = true;
    await fresh.remove('a');
    await fresh.create(spec('a', 2));
    await stale.remove('a');
    expect(fresh.view.topic('t', 'a')?.partitions).toHaveLength(2);
  });

  it('refuses a name that collides within its tenant, until the other topic is gone', async () => {
    const node = join(new MetadataRig());
    expect(await node.create(spec('a.b'), spec('a_b'), { ...spec('a_b'), tenant: 'u' })).toEqual([
      ErrorCode.None,
      ErrorCode.InvalidTopicException,
      ErrorCode.None,
    ]);
    await node.remove('a.b');
    expect(await node.create(spec('a_b'))).toEqual([ErrorCode.None]);
  });

  it('times out while the store is away, gives up the change, and works again afterwards', async () => {
    const rig = new MetadataRig();
    const node = join(rig);
    node.store.away = true;
    expect(await node.create(spec('a'))).toEqual([ErrorCode.RequestTimedOut]);
    node.store.away = false;
    expect(await node.create(spec('b'))).toEqual([ErrorCode.None]);
    expect([...node.view.allTopics()].map(({ name }) => name)).toEqual(['b']);
  });

  it('answers at once, and keeps no timer, when the store is closed', async () => {
    const rig = new MetadataRig();
    const node = join(rig);
    await node.store.close();
    expect(await node.create(spec('a'))).toEqual([ErrorCode.RequestTimedOut]);
    expect([rig.clock.monotonicMs(), rig.clock.timerCount]).toEqual([0, 0]);
  });

  it('enforces the limits of a topic and of the cluster', async () => {
    const node = join(new MetadataRig(['a', 'b', 'c', 'd']));
    const config = { 'retention.ms': '0'.repeat(TOPIC_CONFIG_BYTES_MAX) };
    expect(
      await node.create(spec('a', PARTITIONS_PER_TOPIC_MAX + 1, 1), spec('b', PARTITIONS_PER_TOPIC_MAX, 4), {
        ...spec('c'),
        config,
      }),
    ).toEqual([ErrorCode.InvalidPartitions, ErrorCode.InvalidPartitions, ErrorCode.InvalidConfig]);

    const length = PARTITIONS_PER_CLUSTER_MAX / PARTITIONS_PER_TOPIC_MAX;
    const largest = Array.from({ length }, (_, at) => spec(`large-${at}`, PARTITIONS_PER_TOPIC_MAX));
    expect(await node.create(...largest, spec('more'))).toEqual([
      ...largest.map(() => ErrorCode.None),
      ErrorCode.PolicyViolation,
    ]);
    await node.remove('large-0');
    expect(await node.create(spec('more'))).toEqual([ErrorCode.None]);
  });

  it('keeps log ids below 2^32', async () => {
    const node = join(new MetadataRig());
    await put(node.store, keys.counter('log-id'), JSON.stringify({ next: 2 ** 32 - 2 }));
    expect(await node.create(spec('a', 2), spec('b'))).toEqual([ErrorCode.None, ErrorCode.PolicyViolation]);
  });
});
