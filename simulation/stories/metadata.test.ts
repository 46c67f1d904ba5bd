import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { createTopic, deleteTopic } from '../clients/admin.js';
import { loseStore, move } from '../faults/faults.js';
import { expectStory, LARGE } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

test('while the store is away, serving goes on for the lease, stops, and resumes without a restart', () =>
  expectStory({ settings: { 'metadata.lease.ms': 3000 } }, async (stage) => {
    const { cluster, world } = stage;
    const [a] = stage.voters;
    const outage = loseStore(cluster, cluster.machines, world.sleep(8000));
    await world.sleep(1500);
    await stage.write(a);
    await world.sleep(3000);
    expect((await stage.send(a)).errorCode).toBe(ErrorCode.NotLeaderOrFollower);
    await outage;
    await world.sleep(1000);
    await stage.write(a);
  }));

test('a node that starts while the store is away waits for it', () =>
  expectStory({}, async (stage) => {
    const [, b] = stage.voters;
    b.kill();
    const outage = loseStore(stage.cluster, [b], stage.world.sleep(20_000));
    b.start();
    const { process } = b;
    await outage;
    await stage.heal();
    expect(b.process).toBe(process);
  }));

test('transactions that time out and are applied late give no epoch two leaders', () =>
  expectStory({}, async (stage) => {
    for (const { storeRoute } of stage.voters) storeRoute.timeoutChance = 0.7;
    for (let round = 0; round < 6; round++) {
      const leader = await stage.leaderAmong(...stage.voters);
      leader.kill();
      await stage.heal();
    }
    expect(stage.info.assignment.epoch).toBeGreaterThanOrEqual(6);
  }));

test('a voter leaves only once its successor has caught up, however fast the moves follow each other', () =>
  expectStory({ nodeCount: 6 }, async (stage) => {
    const { cluster, world, voters } = stage;
    await stage.write(voters[0], 10, LARGE);
    const spares = voters.map(({ nodeId }) => cluster.machines[(nodeId + 3) % 6]!);
    for (const { drive } of spares) drive.holds = (path) => path.startsWith('segments/');
    for (let count = 1; count <= 3; count++) {
      const wanted = [...spares.slice(0, count), ...voters.slice(count)];
      move(
        cluster,
        stage.info,
        wanted.map(({ nodeId }) => nodeId),
      );
      await world.sleep(600);
      expect(stage.info.assignment.voters.map(({ nodeId }) => cluster.machines[nodeId])).toEqual(voters);
    }
    voters[0].losePower();
    for (const { drive } of spares) drive.holds = undefined;
    await stage.write(await stage.leaderAmong(...spares));
    await stage.heal();
    await world.sleep(100);
    expect(voters.flatMap((machine) => stage.segmentPaths(machine))).toEqual([]);
  }));

test('a node that missed a deletion, a creation under the same name and a move applies them all', () =>
  expectStory({ nodeCount: 4 }, async (stage) => {
    const { cluster } = stage;
    const old = await createTopic(cluster, 'again', 4);
    move(cluster, stage.info, [1, 2, 0]);
    await stage.heal();
    const absent = cluster.machines[0]!;
    const outage = loseStore(cluster, [absent], stage.world.sleep(10_000));
    await deleteTopic(cluster, old);
    await createTopic(cluster, 'again', 2);
    move(cluster, stage.info, [1, 2, 3]);
    await outage;
    await stage.heal();
    absent.losePower();
    await stage.heal();
    expect(stage.copyOn(absent)).toBeUndefined();
  }));

test('a single node keeps its topics and records whenever it loses power', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const { cluster, world } = stage;
    const [only] = stage.voters;
    for (let round = 0; round < 25; round++) {
      await stage.write(await stage.leaderAmong(only));
      const created = createTopic(cluster, `topic-${round}`, 1);
      await world.sleep(round / 5);
      only.losePower();
      only.start();
      await world.sleep(round);
      only.kill();
      await stage.heal();
      await created;
    }
    expect(cluster.allPartitions()).toHaveLength(27);
    expect(stage.history.endOffset).toBe(25);
  }));
