import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { loseStore, move } from '../faults/faults.js';
import { expectStory, LARGE } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

test('an entry of an older epoch is not committed by being on a majority (figure 8)', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    let mend = stage.separate(a, b, c);
    await stage.writeInVain(a, 2, LARGE);
    a.losePower();
    mend();

    // B wins the next epoch, and only B ever holds its marker.
    while (stage.copyOn(b)!.replica.leader === undefined) await stage.world.next('a new leader was elected', 5000);
    mend = stage.separate(b, c);
    await stage.until('the marker is durable', () => stage.copyOn(b)!.log.durable.epoch === 1);
    b.losePower();
    mend();

    // A wins the third, and gets its first old entry to C but not its second, nor the marker after that.
    const secondSegment = stage.segmentPaths(a)[1];
    a.drive.holds = (path) => path === secondSegment;
    a.start();
    await stage.until('C has the first entry', () => stage.copyOn(c)!.log.durable.offset === 1);
    await stage.world.sleep(2500);
    expect(stage.copyOn(a)!.replica.leader).toBeDefined();
    expect(stage.history.endOffset).toBe(0);
    expect((await stage.fetch(a, 0)).errorCode).toBe(ErrorCode.NotLeaderOrFollower);

    a.losePower();
    a.drive.holds = undefined;
    b.start();
    expect(await stage.leaderAmong(b, c)).toBe(b);
    expect(stage.copyOn(c)!.log.state.endOffset).toBe(0);
  }));

test('writes are refused without a majority, and a stale copy is never elected', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    b.kill();
    await stage.write(a, 3);
    c.kill();
    await stage.world.sleep(50);
    expect((await stage.send(a)).errorCode).toBe(ErrorCode.NotEnoughReplicas);

    a.kill();
    b.start();
    await stage.world.sleep(5000);
    expect(stage.copyOn(b)!.replica.leader).toBeUndefined();
    c.start();
    expect(await stage.leaderAmong(b, c)).toBe(c);
  }));

test('a later epoch beats a longer log, whose tail is then cut where the epochs part', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    await stage.write(a, 2);
    const mend = stage.separate(a, b, c);
    await stage.writeInVain(a, 5);
    a.losePower();
    mend();
    await stage.write(await stage.leaderAmong(b, c));
    b.losePower();
    a.start();
    expect(await stage.leaderAmong(a, c)).toBe(c);
    await stage.write(c, 4);
    await stage.heal();
    expect(stage.history.endOffset).toBe(7);
  }));

test('a wiped replica does not vote, and is rebuilt without traffic', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    c.kill();
    await stage.write(a, 3);
    a.kill();
    b.kill();
    b.drive.wipe();
    b.start();
    c.start();
    await stage.world.sleep(10_000);
    expect(stage.info.assignment.leader).toBeNull();
    await stage.heal();
    expect(stage.copyOn(b)!.log.state.endOffset).toBe(3);
  }));

test('a leader that restarts does not resume its epoch', () =>
  expectStory({}, async (stage) => {
    const [a] = stage.voters;
    await stage.write(a);
    a.losePower();
    await stage.heal();
    expect(stage.info.assignment.epoch).toBeGreaterThan(0);
  }));

test('a new leader commits the tail that it inherits without new traffic', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    const mends = [b, c].map(({ host }) => stage.cluster.network.cut(host, a.host));
    await stage.writeInVain(a, 3);
    await stage.world.sleep(20);
    a.kill();
    for (const mend of mends) mend();
    expect(stage.history.endOffset).toBe(0);
    expect(await stage.fetch(await stage.leaderAmong(b, c), 0)).toEqual({ errorCode: ErrorCode.None, next: 3 });
  }));

test('a leader that wakes up stale acknowledges nothing, gives no offset and deposes nobody', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    const thaw = a.freeze();
    const leader = await stage.leaderAmong(b, c);
    const { epoch } = stage.info.assignment;
    await stage.write(leader, 2);
    stage.world.spawn(loseStore(stage.cluster, [a], stage.world.sleep(3000)));
    const answers = Promise.all([stage.send(a), stage.askLatest(a)]);
    thaw();
    const [{ errorCode }, latestErrorCode] = await answers;
    expect(errorCode).not.toBe(ErrorCode.None);
    expect(latestErrorCode).not.toBe(ErrorCode.None);
    await stage.heal();
    expect(stage.info.assignment.epoch).toBe(epoch);
  }));

test('a fetch that names an old leader epoch is fenced', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    a.kill();
    const leader = await stage.leaderAmong(b, c);
    const topics = [{ topic: 'main', partitions: [{ partition: 0, currentLeaderEpoch: 0 }] }];
    const reply = await stage.connect(leader).call(Fetch, 11, { topics }, 1000);
    expect(reply!.body.responses[0]!.partitions[0]!.errorCode).toBe(ErrorCode.FencedLeaderEpoch);
  }));

test('a slow disk and short pauses cause no election', () =>
  expectStory({}, async (stage) => {
    const [a] = stage.voters;
    for (const { drive } of stage.voters) drive.slowness = 50;
    for (const machine of [...stage.voters, ...stage.voters]) {
      await stage.write(a, 3);
      await stage.world.sleep(600).then(machine.freeze());
      await stage.world.sleep(300);
    }
    expect(stage.info.assignment.epoch).toBe(0);
  }));

test('a peer that lost power and is back at once is reached again, though its old connections never closed', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    b.losePower();
    await stage.heal();
    c.kill();
    await stage.write(a);
  }));

test('a node that only the controller can hear is not elected over and over', () =>
  expectStory({ nodeCount: 4 }, async (stage) => {
    const [, b, c, d] = stage.cluster.machines;
    move(stage.cluster, stage.info, [b!.nodeId, c!.nodeId, d!.nodeId]);
    await stage.heal();
    const leader = await stage.leaderAmong(b!, c!, d!);
    const { epoch } = stage.info.assignment;
    const mend = stage.separate(leader, ...[b!, c!, d!].filter((machine) => machine !== leader));
    await stage.world.sleep(5000);
    expect(stage.info.assignment.epoch - epoch).toBeLessThan(10);
    mend();
  }));

test('a clean stop hands leadership over first, and the preferred leader gets it back', () =>
  expectStory({ settings: { 'auto.leader.rebalance.enable': true, 'leader.return.delay.ms': 500 } }, async (stage) => {
    const [a, b] = stage.voters;
    await stage.write(a);
    await a.stop();
    expect(stage.copyOn(b)!.leader).toBeDefined();
    a.start();
    await stage.write(await stage.leaderAmong(a));
  }));
