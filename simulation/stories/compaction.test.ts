import { expect, test, vi } from 'vitest';
import { ABORTS_PER_PAGE } from '../../src/partition/aborted-index.js';
import { abortedBetween } from '../../src/partition/aborted-reads.js';
import { Cleaner } from '../../src/partition/cleaner.js';
import { exportCompactionMetrics } from '../../src/partition/compaction-metrics.js';
import type { Partition } from '../../src/partition/partition.js';
import { sweepRetention } from '../../src/partition/retention-sweep.js';
import { Watermark } from '../../src/storage/disk-space.js';
import type { Storage } from '../../src/storage/storage.js';
import { Metrics } from '../../src/telemetry/metrics.js';
import { BatchFlag, batchIsTransactional } from '../../wire/batch.js';
import { encodeBatch, splitBatches } from '../../wire/records.js';
import { recordsOf } from '../checks/history.js';
import { listeningLogger } from '../fakes/logger.js';
import { move } from '../faults/faults.js';
import type { Machine } from '../machine.js';
import { expectStory, LARGE, type Stage } from './stage.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const EAGER = {
  topicConfig: { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '10', 'delete.retention.ms': '0' },
  settings: { 'log.cleaner.backoff.ms': 50, 'log.cleaner.dedupe.buffer.size': 1 << 20, 'log.scrub.interval.ms': 250 },
};

function put(stage: Stage, leader: Machine, name: string): Promise<void> {
  return stage.write(leader, 1, { keys: [{ name, isDeleted: false }] });
}

/** A batch's last record carries its tag, so the tombstone comes before one of another key. */
function remove(stage: Stage, leader: Machine, name: string): Promise<void> {
  const keys = [
    { name: 'other', isDeleted: false },
    { name, isDeleted: true },
  ];
  return stage.write(leader, 1, { recordCount: 2, keys });
}

/** Past the checks of a produce request, but like one it waits for room in memory. */
function append(stage: Stage, machine: Machine, batch: () => Buffer): Promise<void> {
  const leader = stage.copyOn(machine)!;
  return new Promise((resolve) =>
    machine.process!.defer(() => {
      const bytes = batch();
      (leader.log['host'] as Storage).whenRoom(bytes.length, () =>
        leader.awaitCommit({ endOffset: leader.append(bytes) + 1, settle: () => resolve() }),
      );
    }),
  );
}

function untilSwept(stage: Stage, machines: readonly Machine[]): Promise<void> {
  const isSwept = (machine: Machine): boolean => {
    const { sweptOffset = 0, horizonOffset = 0 } = stage.copyOn(machine)?.log.state.compaction ?? {};
    return Math.min(sweptOffset, horizonOffset) >= stage.history.endOffset - 1;
  };
  return stage.until('the tombstones are gone', () => machines.every(isSwept));
}

async function keysOf({ log }: Partition): Promise<string[]> {
  const keys: string[] = [];
  for (let offset = 0; offset < log.state.endOffset;) {
    const { chunks, endOffset } = await log.read(offset, log.state.endOffset, Infinity);
    keys.push(
      ...splitBatches(chunks[0]!)
        .flatMap(recordsOf)
        .map(({ key }) => String(key)),
    );
    offset = endOffset;
  }
  return keys;
}

test('a copy that is behind in compacting catches up under a new leader, although nothing is written', () =>
  expectStory({ ...EAGER, topicConfig: { ...EAGER.topicConfig, 'max.compaction.lag.ms': '500' } }, async (stage) => {
    const { voters, history } = stage;
    const [a, b, c] = voters;
    const cleanOffsetOn = (machine: Machine) => stage.copyOn(machine)?.log.state.compaction.cleanOffset;
    await put(stage, a, 'key');
    await put(stage, a, 'key');
    await stage.heal();
    await put(stage, a, 'key');
    await stage.until('the copy has the record', () => stage.copyOn(c)!.log.durable.offset === history.endOffset);
    expect(cleanOffsetOn(c)).toBeLessThan(history.endOffset);
    c.kill();
    await stage.until('the leader has compacted', () => cleanOffsetOn(a) === history.endOffset);
    await stage.world.sleep(100);
    // Neither knows after its restart what is committed.
    for (const machine of [a, b]) machine.kill();
    for (const machine of [a, c]) machine.start();
    expect(await stage.leaderAmong(a, c)).toBe(a);
    await stage.until('the copy has compacted', () => cleanOffsetOn(c) === history.endOffset);
  }));

test('a former copy that has missed a tombstone starts over when it is given the partition again', () =>
  expectStory({ ...EAGER, nodeCount: 6 }, async (stage) => {
    const { cluster, voters } = stage;
    const [a, b, c] = voters;
    const spare = cluster.machines[(c.nodeId + 3) % 6]!;
    await put(stage, a, 'gone');
    await put(stage, a, 'other');
    await untilSwept(stage, voters);
    await c.stop();
    move(cluster, stage.info, [a.nodeId, b.nodeId, spare.nodeId]);
    await stage.until('the spare votes', () =>
      stage.info.assignment.voters.some(({ nodeId }) => nodeId === spare.nodeId),
    );
    await remove(stage, await stage.leaderAmong(a, b, spare), 'gone');
    await untilSwept(stage, [a, b, spare]);
    move(cluster, stage.info, [a.nodeId, b.nodeId, c.nodeId]);
    await stage.until('the move has begun', () => stage.info.assignment.nodeIds.includes(c.nodeId));
    await stage.heal();
    expect(await keysOf(stage.copyOn(c)!)).toEqual(['other']);
  }));

test('a lost segment is not repaired from a copy that still has a deleted value', () =>
  expectStory(EAGER, async (stage) => {
    const [a, b, c] = stage.voters;
    await put(stage, a, 'gone');
    await put(stage, a, 'other');
    await untilSwept(stage, stage.voters);
    const { topicId } = stage.info.topic;
    for (const { drive } of [b, c]) drive.holds = (path) => path.includes(topicId);
    await remove(stage, a, 'gone');
    const { log } = stage.copyOn(a)!;
    await stage.until('the leader has compacted', () => log.state.compaction.cleanOffset === 4);
    await stage.world.sleep(100);
    a.kill();
    a.isDamaged = true;
    for (const path of stage.segmentPaths(a)) a.drive.names.files.delete(path);
    a.start();
    await stage.world.sleep(2000);
    for (const { drive } of [b, c]) drive.holds = undefined;
    await stage.heal();
    await untilSwept(stage, stage.voters);
    for (const machine of stage.voters) expect(await keysOf(stage.copyOn(machine)!)).toEqual(['other']);
  }));

test('aborted records go and hide nothing, an open transaction stays, and a new copy agrees', () =>
  expectStory({ ...EAGER, settings: { ...EAGER.settings, 'log.segment.bytes': 1 << 16 } }, async (stage) => {
    const [a, b] = stage.voters;
    const leader = stage.copyOn(a)!;
    const sequences = [0, 0, 0];
    const write = (producerId: number, key: string) =>
      append(stage, a, () => {
        const options = { producerId, producerEpoch: 0, baseSequence: sequences[producerId]!++ };
        const records = [{ key: Buffer.from(key), value: Buffer.from('a long value'), timestampMs: 1 }];
        return encodeBatch(records, { ...options, flags: BatchFlag.Transactional });
      });
    const end = (producerId: number, isCommit: boolean) => {
      const marker = { producerId, producerEpoch: 0, isCommit, coordinatorEpoch: 0, serial: sequences[producerId]! };
      return append(stage, a, () => leader.producers.transactions!.markerBatch(marker, leader.log.state.endOffset, 1));
    };

    // While this is open nothing is compacted, so the aborts outgrow what memory keeps of them.
    await write(0, 'kept');
    for (let count = 0; count < 2.2 * ABORTS_PER_PAGE; count++) {
      await write(1, 'kept');
      await end(1, false);
    }
    await stage.world.sleep(300);
    expect(leader.log.state.compaction.cleanOffset).toBe(0);
    await end(0, true);
    const openOffset = leader.log.state.endOffset;
    await write(2, 'kept');
    const isSwept = () =>
      leader.log.state.compaction.horizonOffset === openOffset &&
      leader.log.state.compaction.sweptOffset === openOffset;
    await stage.until('the markers are gone', isSwept);
    b.kill();
    b.drive.wipe();
    await stage.heal();
    for (const copy of stage.voters.map((machine) => stage.copyOn(machine)!)) {
      await stage.until('the copy knows what is committed', () => copy.stableOffset === openOffset);
      const keys = await keysOf(copy);
      expect(keys.filter((key) => key === 'kept')).toHaveLength(2);
      expect(keys.length, 'only the last markers of each producer stay').toBeLessThan(8);
      expect(copy.producers.summarize().map(({ lastSequence }) => lastSequence + 1)).toEqual(sequences);
      expect(copy.producers.transactions!.openCount).toBe(1);
      await stage.world.sleep(200);
      expect(await abortedBetween(copy.log, 0, openOffset)).toEqual([]);
    }
  }));

test('an open transaction holds compaction back even if a client has deleted its first records', () =>
  expectStory(
    { ...EAGER, topicConfig: { ...EAGER.topicConfig, 'cleanup.policy': 'compact,delete' } },
    async (stage) => {
      const [a] = stage.voters;
      const { log, leader } = stage.copyOn(a)!;
      const records = ['a', 'b'].map((key) => ({ key: Buffer.from(key), value: Buffer.from('open'), timestampMs: 1 }));
      const options = { producerId: 0, producerEpoch: 0, baseSequence: 0, flags: BatchFlag.Transactional };
      await append(stage, a, () => encodeBatch(records, options));
      stage.history.deletableOffset = 1;
      expect(await leader!.deleteBefore(1)).toBe(true);
      await stage.world.sleep(500);
      expect(batchIsTransactional((await log.read(1, 2, 1)).chunks[0]!, 0)).toBe(true);
    },
  ));

test('retention spares a topic that becomes compacted while the sweep waits for the disk', () =>
  expectStory({ settings: { 'log.retention.check.interval.ms': 60_000 } }, async (stage) => {
    const [a] = stage.voters;
    const copy = stage.copyOn(a)!;
    await stage.write(a);
    const { config, log } = copy;
    copy.configure({ ...config, retentionBytes: 0, localRetention: { ...config.localRetention, retentionBytes: 0 } });
    const flush = () => (log['host'] as Storage).flush(log).then(() => copy.configure(config));
    await sweepRetention([copy], { flush }, a.process!, Infinity);
    expect(log.state).toMatchObject({ startOffset: 0, flushedOffset: 1 });
  }));

test('a pass that has filled the disk is not repeated until there is more room', () =>
  expectStory(
    { topicConfig: { 'cleanup.policy': 'compact' }, settings: { 'log.segment.bytes': 1 << 20 } },
    async (stage) => {
      const [a] = stage.voters;
      for (const name of ['a', 'a', 'b', 'c'])
        await stage.write(a, 1, { ...LARGE, keys: [{ name, isDeleted: false }] });
      const copy = stage.copyOn(a)!;
      const space = { watermark: Watermark.None, roomToCompactBytes: 0, spend() {} };
      const storage = copy.log['host'] as Storage;
      const writer = storage.newSegmentWriter();
      const begin = writer.begin.bind(writer);
      const attempts = vi.spyOn(writer, 'begin').mockImplementation((...args) => {
        space.roomToCompactBytes -= 15_000;
        begin(...args);
      });
      const cleaner = new Cleaner({
        storage: {
          seal: (log, offset) => storage.seal(log, offset),
          repairs: storage.repairs,
          newSegmentWriter: () => writer,
        },
        space,
        settings: a.settings,
        clock: a.process!,
        random: stage.world.dice,
        logger: listeningLogger(() => {}),
        counters: exportCompactionMetrics(new Map(), new Metrics()),
        isStopped: () => false,
      });
      // The node's own cleaner must not get there first.
      vi.spyOn(copy, 'mayNeedCompaction', 'get').mockReturnValue(false);
      copy.replica.compactionGoal = 4;
      const outcomes = [];
      for (const roomBytes of [10_000, 10_000, 11_000, 30_000]) {
        space.roomToCompactBytes = roomBytes;
        await cleaner.sweep(() => [copy]);
        outcomes.push(`${attempts.mock.calls.length} attempts, clean to ${copy.log.state.compaction.cleanOffset}`);
      }
      expect(outcomes).toEqual([...Array<string>(3).fill('1 attempts, clean to 0'), '2 attempts, clean to 4']);
    },
  ));
