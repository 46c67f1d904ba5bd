import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { DeleteRecords } from '../../wire/generated/delete-records.js';
import { move } from '../faults/faults.js';
import type { Machine } from '../machine.js';
import { expectStory, LARGE, type Stage } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const TIMEOUT_MS = 5000;

async function deleteBefore(stage: Stage, leader: Machine, offset: number): Promise<void> {
  const topics = [{ name: stage.info.topic.name, partitions: [{ partitionIndex: 0, offset }] }];
  stage.history.deletableOffset = offset;
  const reply = await stage.connect(leader).call(DeleteRecords, 2, { topics, timeoutMs: TIMEOUT_MS }, TIMEOUT_MS);
  expect(reply?.body.topics[0]?.partitions).toMatchObject([{ errorCode: ErrorCode.None, lowWatermark: offset }]);
}

async function expectFirstOffset(stage: Stage, among: Machine[], offset: number): Promise<void> {
  const leader = await stage.leaderAmong(...among);
  expect(stage.copyOn(leader)?.log.state.firstOffset).toBe(offset);
}

for (const nodeCount of [1, 3]) {
  test(`an acknowledged deletion survives a power failure of all ${nodeCount} at that moment`, () =>
    expectStory({ nodeCount }, async (stage) => {
      const { voters, world, history } = stage;
      for (let round = 0; round < 8; round++) {
        const leader = await stage.leaderAmong(...voters);
        await stage.write(leader, 3, { recordCount: 3, ...(round % 2 === 0 && LARGE) });
        const offset = history.endOffset - world.dice.integer(0, 4);
        await deleteBefore(stage, leader, offset);
        for (const machine of voters) machine.losePower();
        // The leader stays away, so a follower's disk must have had it.
        for (const machine of voters) if (nodeCount === 1 || machine !== leader) machine.start();
        await expectFirstOffset(stage, voters, offset);
        await stage.heal();
      }
    }));
}

test('a leader that missed a deletion learns of it from the one copy that has it', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    await stage.write(a, 2, { recordCount: 3 });
    await stage.heal();
    b.kill();
    await deleteBefore(stage, a, 4);
    a.kill();
    b.start();
    expect(await stage.leaderAmong(b, c)).toBe(b);
    await expectFirstOffset(stage, [b], 4);
  }));

test('a deletion inside a batch follows the partition to new nodes', () =>
  expectStory({ nodeCount: 6 }, async (stage) => {
    const { cluster, voters } = stage;
    await stage.write(voters[0], 6, { recordCount: 3, ...LARGE });
    await deleteBefore(stage, voters[0], 13);
    const nodeIds = voters.map(({ nodeId }) => (nodeId + 3) % 6);
    move(cluster, stage.info, nodeIds);
    const spares = nodeIds.map((nodeId) => cluster.machines[nodeId]!);
    await expectFirstOffset(stage, spares, 13);
    expect(await stage.fetch(await stage.leaderAmong(...spares), 13)).toMatchObject({ errorCode: ErrorCode.None });
  }));
