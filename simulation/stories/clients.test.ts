import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { Produce } from '../../wire/generated/produce.js';
import { GroupHistory } from '../checks/group-history.js';
import { taggedBatch } from '../clients/batches.js';
import { Member } from '../clients/member.js';
import { newProducerId } from '../clients/producer.js';
import { CLIENT_HOST } from '../cluster.js';
import type { Machine } from '../machine.js';
import { expectStory, LARGE, type Stage } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

async function coordinatorAmong(stage: Stage, machines: readonly Machine[]): Promise<Machine> {
  const info = stage.cluster.allPartitions()[0]!;
  const serves = ({ nodeId }: Machine): boolean =>
    stage.cluster.copyOn(nodeId, info)?.leader?.epoch === info.assignment.epoch;
  await stage.until('there is a coordinator', () => machines.some(serves));
  return machines.find(serves)!;
}

test('a retry whose acknowledgement was lost gets its original offset, after a failover too', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    await stage.write(a);
    const batch = stage.batch({ producerId: await newProducerId(stage.cluster), baseSequence: 0 });
    const connection = stage.connect(a);
    await stage.world.sleep(5);
    const mend = stage.cluster.network.cut(a.host, CLIENT_HOST);
    stage.world.spawn(stage.send(a, batch, connection));
    await stage.until('it is committed', () => stage.history.endOffset === 2);
    a.losePower();
    mend();
    const leader = await stage.leaderAmong(b, c);
    await stage.write(leader);
    expect(await stage.send(leader, batch)).toEqual({ errorCode: ErrorCode.None, baseOffset: 1 });
    expect(stage.history.endOffset).toBe(3);
  }));

test('a batch that was appended without a majority is an unknown outcome with offset -1, and may be stored', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    const mends = [b, c].map(({ host }) => stage.cluster.network.cut(host, a.host));
    expect(await stage.send(a)).toEqual({ errorCode: ErrorCode.NotEnoughReplicasAfterAppend, baseOffset: -1 });
    for (const mend of mends) mend();
    await stage.heal();
    expect(stage.history.endOffset).toBe(1);
  }));

test('a leader that may have been replaced does not call a batch out of order, and one that is confirmed does', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    const producerId = await newProducerId(stage.cluster);
    await stage.write(a, 1, { producerId, baseSequence: 0 });
    const skipping = () => stage.send(a, stage.batch({ producerId, baseSequence: 100 }));
    expect((await skipping()).errorCode).toBe(ErrorCode.OutOfOrderSequenceNumber);
    const mend = stage.separate(a, b, c);
    expect([ErrorCode.NotLeaderOrFollower, ErrorCode.RequestTimedOut]).toContain((await skipping()).errorCode);
    mend();
  }));

test('records that are not committed are not shown', () =>
  expectStory({}, async (stage) => {
    const [a, b, c] = stage.voters;
    await stage.write(a, 2);
    const mend = stage.separate(a, b, c);
    await stage.writeInVain(a, 2);
    expect(await stage.fetch(a, 0)).toEqual({ errorCode: ErrorCode.None, next: 2 });
    mend();
  }));

test('a partition that does not exist gets an error of its own', () =>
  expectStory({}, async (stage) => {
    const batch = stage.batch();
    const partitionData = [7, -1, 0].map((index) => ({ index, records: taggedBatch(batch.batchId, batch) }));
    const request = { acks: -1, timeoutMs: 1000, topicData: [{ name: 'main', partitionData }] };
    const reply = await stage.connect(stage.voters[0]).call(Produce, 9, request, 3000);
    const outcomes = reply!.body.responses[0]!.partitionResponses.map((it) => [it.errorCode, it.baseOffset]);
    const unknown = [ErrorCode.UnknownTopicOrPartition, -1];
    expect(outcomes).toEqual([unknown, unknown, [ErrorCode.None, 0]]);
  }));

test('a fetch that is cut to size returns a prefix without gaps', () =>
  expectStory({}, async (stage) => {
    const [a] = stage.voters;
    for (let round = 0; round < 8; round++) await Promise.all([stage.write(a, 2), stage.write(a, 1, LARGE)]);
    for (const maxBytes of [1, 300, 6000]) {
      for (let offset = 0; offset < 24;) {
        const { next } = await stage.fetch(a, offset, maxBytes);
        expect(next).toBeGreaterThan(offset);
        expect(next - offset).toBeLessThan(8);
        offset = next;
      }
    }
  }));

test('after every node restarts, the watermark is right without a write', () =>
  expectStory({}, async (stage) => {
    await stage.write(stage.voters[0], 4);
    for (const machine of stage.voters) machine.kill();
    await stage.heal();
    const leader = await stage.leaderAmong(...stage.voters);
    expect(await stage.askLatest(leader)).toBe(ErrorCode.None);
    expect((await stage.fetch(leader, 0)).next).toBe(4);
  }));

test('a coordinator that loses and regains its partition knows what happened in between', () =>
  expectStory({}, async (stage) => {
    const { machines } = stage.cluster;
    const member = new Member(stage.cluster, stage.info, new GroupHistory(stage.world));
    const first = await coordinatorAmong(stage, machines);
    const others = machines.filter((machine) => machine !== first);
    expect(await member.join(stage.connect(first))).toBe(ErrorCode.None);
    expect(await member.commit(stage.connect(first), 0)).toBe(ErrorCode.None);

    const thaw = first.freeze();
    const second = await coordinatorAmong(stage, others);
    expect(await member.join(stage.connect(second))).toBe(ErrorCode.None);
    expect(await member.commit(stage.connect(second), 0)).toBe(ErrorCode.None);
    thaw();
    await stage.heal();

    second.kill();
    expect(await coordinatorAmong(stage, machines)).toBe(first);
    expect(await member.commit(stage.connect(first), 1)).toBe(ErrorCode.IllegalGeneration);
    expect(await member.read(stage.connect(first))).toBe(ErrorCode.None);
  }));

test('a coordinator waits for the repair of a damaged segment instead of stopping its node', () =>
  expectStory({}, async (stage) => {
    const { machines } = stage.cluster;
    const member = new Member(stage.cluster, stage.info, new GroupHistory(stage.world));
    const first = await coordinatorAmong(stage, machines);
    await member.join(stage.connect(first));
    for (let count = 0; count < 60; count++) await member.commit(stage.connect(first), 0);
    await stage.heal();
    first.kill();
    const { topicId } = stage.cluster.allPartitions()[0]!.topic;
    first.drive.loseFile([...first.drive.names.files.keys()].find((path) => path.includes(topicId))!);
    first.isDamaged = true;
    await stage.heal();
    for (const machine of machines) if (machine !== first) await machine.stop().then(() => stage.heal());
    expect(await member.read(stage.connect(await coordinatorAmong(stage, machines)))).toBe(ErrorCode.None);
    expect(stage.world.reached).toContain('repaired a segment from a peer');
  }));
