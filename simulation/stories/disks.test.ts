import { expect, test, vi } from 'vitest';
import { BLOCK_BYTES } from '../../src/platform/disk.js';
import { ErrorCode } from '../../wire/errors.js';
import { GroupHistory } from '../checks/group-history.js';
import { Member } from '../clients/member.js';
import type { Machine } from '../machine.js';
import { expectStory, LARGE, type Stage } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

/** A large batch starts on the block after the header of its segment. */
const IN_LARGE_BATCH = BLOCK_BYTES + 500;

function flipBit(machine: Machine, path: string, position: number): void {
  machine.drive.names.files.get(path)!.flipBit(position, 3);
  machine.isDamaged = true;
}

/** Writes a batch, lets the journal be sealed, and damages the frame that holds the batch. */
async function damageLastWrite(stage: Stage, leader: Machine, victim: Machine): Promise<void> {
  await stage.world.sleep(50);
  const writeCount = victim.drive.writes.length;
  await stage.write(leader);
  await stage.world.sleep(50);
  victim.losePower();
  const { inode, position } = victim.drive.writes[writeCount]!;
  inode.flipBit(position + 100, 3);
  victim.isDamaged = true;
}

for (const nodeCount of [1, 3]) {
  test(`what is acknowledged survives a power failure of all ${nodeCount} at that moment, in a new segment too`, () =>
    expectStory({ nodeCount }, async (stage) => {
      for (let round = 0; round < 8; round++) {
        await stage.write(await stage.leaderAmong(...stage.voters), 1, round % 2 === 0 ? LARGE : {});
        for (const machine of stage.voters) machine.losePower();
        await stage.heal();
      }
      expect(stage.history.endOffset).toBe(8);
    }));
}

test('a failed sync stops the node, and the write is not acknowledged', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const [only] = stage.voters;
    await stage.world.sleep(1500);
    const { process } = only;
    only.drive.failsNextWrite = true;
    expect((await stage.send(only)).errorCode).not.toBe(ErrorCode.None);
    await stage.until('the process has ended', () => !process!.isAlive);
  }));

test('a failed sync during recovery stops the node too, and is not taken for damage', () =>
  expectStory({}, async (stage) => {
    const [a, b] = stage.voters;
    await stage.write(a);
    const { voters } = stage.info.assignment;
    b.kill();
    b.drive.holds = (path) => path.endsWith('.journal');
    b.start();
    await stage.world.sleep(100);
    b.drive.failsNextWrite = true;
    b.drive.holds = undefined;
    await stage.heal();
    expect(stage.world.reached).toContain('a node stopped itself');
    expect(stage.info.assignment.voters).toEqual(voters);
  }));

test('the scrub finds a flipped bit, a short file and a lost file, and peers repair them', () =>
  expectStory({ settings: { 'log.scrub.interval.ms': 1000 } }, async (stage) => {
    const [a, b] = stage.voters;
    await stage.write(a, 6, LARGE);
    await stage.heal();
    b.kill();
    const damaged = stage.segmentPaths(b).slice(0, 3);
    flipBit(b, damaged[0]!, IN_LARGE_BATCH);
    b.drive.names.files.get(damaged[1]!)!.cutTo(BLOCK_BYTES);
    b.drive.loseFile(damaged[2]!);
    b.start();
    await stage.until('they are replaced', () => {
      const paths = stage.segmentPaths(b);
      return paths.length === 6 && !damaged.some((path) => paths.includes(path));
    });
    expect(stage.world.reached).toContain('repaired a segment from a peer');
  }));

test('a single node refuses to serve a damaged batch, and serves the others', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const [only] = stage.voters;
    await stage.write(only, 3, LARGE);
    only.kill();
    const path = stage.segmentPaths(only)[1]!;
    flipBit(only, path, IN_LARGE_BATCH);
    only.start();
    await stage.leaderAmong(only);
    expect(await stage.fetch(only, 0)).toEqual({ errorCode: ErrorCode.None, next: 1 });
    expect(await stage.fetch(only, 1)).toEqual({ errorCode: ErrorCode.KafkaStorageError, next: 1 });
    expect(await stage.fetch(only, 2)).toEqual({ errorCode: ErrorCode.None, next: 3 });
    flipBit(only, path, IN_LARGE_BATCH);
  }));

test('a replica with a damaged journal does not form a majority with a laggard', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    c.kill();
    await damageLastWrite(stage, a, b);
    a.kill();
    b.start();
    c.start();
    await stage.world.sleep(10_000);
    expect(stage.info.assignment.leader).toBeNull();
    await stage.heal();
    expect(stage.copyOn(b)!.log.state.endOffset).toBe(1);
  }));

test('a single node with a damaged journal says what is affected, and does not start', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const [only] = stage.voters;
    await stage.write(only, 2);
    await damageLastWrite(stage, only, only);
    const { inode, position } = only.drive.writes.at(-2)!;
    only.mayRefuse = true;
    only.start();
    await stage.until('it gives up', () => only.process === undefined);
    expect(only.refusal).toContain(`${stage.info.topic.topicId} partition 0 from offset 2`);
    inode.flipBit(position + 100, 3);
  }));

test('a damaged copy of the checkpoint or the identity costs no data', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const [only] = stage.voters;
    await stage.write(only, 3, LARGE);
    for (const path of ['checkpoint', 'checkpoint.copy', 'identity', 'identity.copy']) {
      await only.stop();
      flipBit(only, path, 20);
      await stage.heal();
    }
    expect(stage.segmentPaths(only)).toHaveLength(3);
  }));

test('empty and lost index files are rebuilt', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const [only] = stage.voters;
    await stage.write(only, 3, LARGE);
    await only.stop();
    const [first, second] = stage.segmentPaths(only, 'index');
    only.drive.names.files.get(first!)!.cutTo(0);
    only.drive.loseFile(second!);
    await stage.heal();
    for (const offset of [0, 1]) expect((await stage.fetch(only, offset)).next).toBe(offset + 1);
  }));

test('retention stops at the commit offset', () =>
  expectStory({ topicConfig: { 'retention.ms': '1' } }, async (stage) => {
    const [a, b, c] = stage.voters;
    await stage.write(a, 2, LARGE);
    const mend = stage.separate(a, b, c);
    await stage.writeInVain(a, 2, LARGE);
    await stage.world.sleep(500);
    expect(stage.copyOn(a)!.log.state.startOffset).toBe(2);
    mend();
  }));

test("an empty copy begins at its leader's start, not at whatever arrives first", () =>
  expectStory({ topicConfig: { 'retention.bytes': '12000' } }, async (stage) => {
    const [a, b] = stage.voters;
    b.kill();
    b.drive.wipe();
    await stage.write(a, 8, LARGE);
    await stage.until('retention has run', () => stage.history.startOffset === 5);
    await stage.heal();
    expect(stage.copyOn(b)!.log.state).toMatchObject({ startOffset: 5, endOffset: 8 });
  }));

test('a full disk refuses writes, while reads, offset commits and a restart work, and then recovers by itself', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const { cluster, world } = stage;
    const [only] = stage.voters;
    await stage.write(only, 2, LARGE);
    await stage.until('the ballast is laid', () => only.drive.names.files.has('reserve'));
    await world.sleep(100);
    const free = only.drive.fill(0);
    await world.sleep(500);
    expect((await stage.send(only)).errorCode).toBe(ErrorCode.KafkaStorageError);
    const member = new Member(cluster, stage.info, new GroupHistory(world));
    expect(await member.join(stage.connect(only))).toBe(ErrorCode.None);
    expect(await member.commit(stage.connect(only), 0)).toBe(ErrorCode.None);
    only.kill();
    await stage.heal();
    expect((await stage.fetch(only, 1)).next).toBe(2);
    free();
    await world.sleep(500);
    await stage.write(only);
  }));

test('a quota that is used up counts as a full disk, although the free space does not show it', () =>
  expectStory({ nodeCount: 1 }, async (stage) => {
    const { world } = stage;
    const [only] = stage.voters;
    await stage.write(only, 2, LARGE);
    only.drive.isQuota = true;
    const free = only.drive.fill(0);
    const waiting = stage.send(only, stage.batch(LARGE));
    await world.sleep(1000);
    expect((await stage.send(only)).errorCode).toBe(ErrorCode.KafkaStorageError);
    free();
    await waiting;
    await world.sleep(1000);
    await stage.write(only);
  }));

test('a log whose start has passed a marker restarts from records that only the journal has', () =>
  expectStory(
    { topicConfig: { 'retention.ms': '3600000' }, settings: { 'log.retention.check.interval.ms': 60_000 } },
    async (stage) => {
      const [a, b, c] = stage.voters;
      await stage.write(a);
      a.kill();
      const leader = await stage.leaderAmong(b, c);
      await stage.write(leader, 2);
      await stage.heal();
      // No segment exists yet, so retention would wait. A deletion of records does not.
      leader.process!.defer(() => stage.copyOn(leader)!.leader!.trim(2));
      await stage.world.sleep(20);
      expect(stage.copyOn(a)!.log.state).toMatchObject({ startOffset: 2, flushedOffset: 0 });
      await a.stop();
    },
  ));
