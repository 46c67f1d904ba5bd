import { ok } from 'node:assert';
import { expect, test, vi } from 'vitest';
import { Watermark } from '../../src/storage/disk-space.js';
import { SegmentDamageError, unlessDamaged } from '../../src/storage/errors.js';
import type { Log } from '../../src/storage/log.js';
import { isPiece } from '../../src/storage/log-state.js';
import { batchBaseOffset, stampBatch } from '../../wire/batch.js';
import { taggedBatch } from '../clients/batches.js';
import type { World } from '../fakes/world.js';
import { expectToHold } from '../testing.js';
import { type BaseOffsets, StorageRig } from './model.js';

vi.mock('../../src/platform/aligned-memory.js', () => import('../fakes/aligned-memory.js'));

const KIB = 1024;
const LOG_COUNT = 32;
const LIMITS = {
  memoryBytes: 1024 * KIB,
  directBytesMin: 16 * KIB,
  flushBytes: 128 * KIB,
  journalFileBytes: 256 * KIB,
  checkpointBytes: 1024 * KIB,
  pieceBytesMax: 4 * KIB,
  packLogsMin: 8,
  piecesPerMove: 8,
  moveRoundMs: 100_000,
};
const FILLER_BYTES = { small: 500, medium: 3500, large: 8 * KIB, direct: 20 * KIB };

/** Many logs, whose batches have one record each. */
class Crowd {
  readonly rig: StorageRig;
  private readonly written: Buffer[][] = [];
  private batchCount = 0;

  constructor(
    readonly world: World,
    limits: Partial<typeof LIMITS>,
  ) {
    this.rig = new StorageRig(world, { ...LIMITS, ...limits });
  }

  get logs(): Log<BaseOffsets>[] {
    return [...this.rig.storage.logs.values()];
  }

  files(ending: string): string[] {
    return [...this.rig.drive.names.files.keys()].filter((path) => path.endsWith(ending));
  }

  /** Adds a batch to each log, and flushes them together. */
  async lap(
    sizeOf: (log: Log<BaseOffsets>) => keyof typeof FILLER_BYTES = () => 'small',
    logs = this.logs,
  ): Promise<void> {
    const { storage } = this.rig;
    await new Promise<void>((resolve) => storage.whenRoom(LOG_COUNT * FILLER_BYTES.large, resolve));
    for (const log of logs) this.append(log, FILLER_BYTES[sizeOf(log)]);
    await Promise.all(logs.map((log) => storage.flush(log)));
  }

  append(log: Log<BaseOffsets>, fillerBytes = FILLER_BYTES.small): void {
    const batch = taggedBatch(++this.batchCount, { recordCount: 1, fillerBytes, timestampMs: 0 });
    stampBatch(batch, 0, log.state.endOffset, log.state.lastEpoch);
    (this.written[log.state.identity.logId] ??= []).push(batch);
    log.append(batch, 0);
  }

  /** Gives the first log a piece with offsets 0 and 1 in epoch 0, and 2 and 3 in epoch 1. */
  async packTwoEpochs(): Promise<Log<BaseOffsets>> {
    const log = this.logs[0]!;
    this.append(log);
    this.append(log);
    log.promise(1);
    log.appendMarker(1);
    this.append(log);
    await this.lap(undefined, this.logs.slice(0, LIMITS.packLogsMin));
    await this.rig.storage.commit.durable();
    ok(isPiece(log.state.segments[0]), 'the batches are in no pack');
    return log;
  }

  async idle(ms: number): Promise<void> {
    for (let step = 0; step < 50; step++) await this.world.sleep(ms / 50).then(() => this.rig.storage.reviewPacks());
  }

  /** Checks every batch on disk, and names the logs that have one that cannot be read. */
  async findUnreadable(): Promise<number[]> {
    const logIds: number[] = [];
    for (const log of this.logs) {
      const { logId } = log.state.identity;
      for (const [offset, batch] of this.written[logId]!.entries()) {
        const reading = log.readSegment(log.state.segmentHolding(offset), offset, offset + 1, 1);
        const found = await reading.catch(unlessDamaged);
        if (found === undefined) logIds.push(logId);
        else ok(found.chunks[0]!.equals(batch), `log ${logId} differs at ${offset}`);
      }
    }
    return logIds;
  }

  readonly borrow = async (log: Log, offset: number): Promise<Buffer | undefined> =>
    this.written[log.state.identity.logId]!.find((batch) => batchBaseOffset(batch, 0) === offset);
}

async function withCrowd(
  script: (crowd: Crowd) => Promise<void>,
  { logCount = LOG_COUNT, ...limits }: Partial<typeof LIMITS> & { logCount?: number } = {},
): Promise<void> {
  for (let seed = 0; seed < 3; seed++) {
    await expectToHold(seed, async (world) => {
      const crowd = new Crowd(world, limits);
      await crowd.rig.open();
      for (let logId = 0; logId < logCount; logId++) {
        const log = crowd.rig.storage.createLog({ logId, topicId: 'topic', partition: logId });
        log.promise(0);
        log.appendMarker(0);
      }
      await script(crowd);
    });
  }
}

test('a few logs never share a pack', () =>
  withCrowd(async (crowd) => {
    await crowd.lap(undefined, crowd.logs.slice(0, LIMITS.packLogsMin - 1));
    expect(crowd.world.reached).not.toContain('a pack was being written');
    expect(crowd.files('.segment')).toHaveLength(LIMITS.packLogsMin - 1);
  }));

test('under steady load the pieces stay few, each log keeps one file, and most flushes need no write of their own', () =>
  withCrowd(async (crowd) => {
    const lapCount = 60;
    for (let lap = 0; lap < lapCount; lap++) {
      await crowd.lap();
      const pieceCounts = crowd.logs.map(({ state }) => state.segments.filter(isPiece).length);
      expect(Math.max(...pieceCounts)).toBeLessThanOrEqual(2 * LIMITS.piecesPerMove);
    }
    await crowd.idle(2.5 * LIMITS.moveRoundMs);
    expect([crowd.files('.pack').length, crowd.files('.segment').length]).toEqual([0, LOG_COUNT]);
    const inodes = crowd.files('.segment').map((path) => crowd.rig.drive.names.files.get(path));
    const ownWrites = crowd.rig.drive.writes.filter(({ inode }) => inodes.includes(inode));
    expect(ownWrites.length).toBeLessThanOrEqual(LOG_COUNT * (lapCount / LIMITS.piecesPerMove + 2));
    expect(await crowd.findUnreadable()).toEqual([]);
  }));

test('a log whose flushes are small, large and direct by turns keeps one file', () =>
  withCrowd(async (crowd) => {
    const [mixed] = crowd.logs;
    for (let lap = 0; lap < 20; lap++) {
      const size = (['small', 'large', 'small', 'direct'] as const)[lap % 4]!;
      await crowd.lap((log) => (log === mixed ? size : 'small'));
    }
    expect(mixed!.state.segments.map(isPiece)).toEqual([false]);
    expect(await crowd.findUnreadable()).toEqual([]);
  }));

test('damage to a pack costs only the piece that it hits, and the pack goes once that is repaired', () =>
  withCrowd(async (crowd) => {
    const { storage, drive } = crowd.rig;
    await crowd.lap();
    await crowd.lap();
    const piece = crowd.logs[20]!.state.segments.find(isPiece)!;
    const path = `segments/${piece.packSerial}.pack`;
    drive.names.files.get(path)!.flipBit(piece.packPosition + 200, 0);
    await crowd.idle(2.5 * LIMITS.moveRoundMs);
    expect([storage.repairs.damagedCount, crowd.files('.pack')]).toEqual([1, [path]]);
    expect(await crowd.findUnreadable()).toEqual([20]);
    await storage.repairs.repairAll(crowd.borrow);
    await crowd.idle(1000);
    expect([await crowd.findUnreadable(), crowd.files('.pack')]).toEqual([[], []]);
  }));

test('a full disk gets back what deleted logs had in packs within seconds', () =>
  withCrowd(async (crowd) => {
    const { storage, space } = crowd.rig;
    for (let lap = 0; lap < 3; lap++) await crowd.lap();
    for (const log of crowd.logs.filter((_, index) => index % 8 > 0)) storage.deleteLog(log);
    await crowd.idle(5000);
    expect(crowd.files('.pack')).not.toEqual([]);
    space.watermark = Watermark.NoWrites;
    await crowd.idle(5000);
    expect([crowd.files('.pack').length, crowd.files('.segment').length]).toEqual([0, LOG_COUNT / 8]);
    expect(await crowd.findUnreadable()).toEqual([]);
  }));

test('with no room to copy pieces, flushes of every size go on, and the pieces are moved later', () =>
  withCrowd(async (crowd) => {
    crowd.rig.space.roomToCompactBytes = -1;
    for (const size of ['small', 'large', 'small', 'small'] as const) await crowd.lap(() => size);
    await crowd.idle(2.5 * LIMITS.moveRoundMs);
    for (const { state } of crowd.logs) expect(state.segments.map(isPiece)).toEqual([true, false, true, true]);
    crowd.rig.space.roomToCompactBytes = Infinity;
    await crowd.idle(2.5 * LIMITS.moveRoundMs);
    expect([await crowd.findUnreadable(), crowd.files('.pack')]).toEqual([[], []]);
  }));

test('a piece that a truncation leaves wholly below the start is neither damage nor a reason to keep its pack', () =>
  withCrowd(
    async (crowd) => {
      const log = await crowd.packTwoEpochs();
      log.trim(3);
      log.truncate({ epoch: 1, offset: 3 });
      await crowd.idle(2.5 * LIMITS.moveRoundMs);
      expect([crowd.rig.alarms, crowd.files('.pack')]).toEqual([[], []]);
    },
    { piecesPerMove: 64 },
  ));

test('a repair that the start of the log overtakes reports no further damage', () =>
  withCrowd(
    async (crowd) => {
      const { storage, drive, alarms } = crowd.rig;
      const log = await crowd.packTwoEpochs();
      const piece = log.state.segments[0]!;
      drive.names.files.get(`segments/${piece.packSerial}.pack`)!.flipBit(piece.packPosition! + 200, 0);
      await log.readSegment(piece, 0, 1, 1).catch(unlessDamaged);
      const borrowed: number[] = [];
      const borrow = (log: Log, offset: number): Promise<Buffer | undefined> => {
        if (borrowed.push(offset) === 2) log.trim(3);
        return crowd.borrow(log, offset);
      };
      await storage.repairs.repairAll(borrow);
      await crowd.idle(2.5 * LIMITS.moveRoundMs);
      expect([borrowed, alarms.length, crowd.files('.pack')]).toEqual([[0, 0], 1, []]);
    },
    { piecesPerMove: 64 },
  ));

test('a read that ends after its segment was repaired reports no further damage', () =>
  withCrowd(
    async (crowd) => {
      const { storage, drive, alarms } = crowd.rig;
      const log = await crowd.packTwoEpochs();
      const piece = log.state.segments[0]!;
      drive.names.files.get(`segments/${piece.packSerial}.pack`)!.flipBit(piece.packPosition! + 200, 0);
      await log.readSegment(piece, 0, 1, 1).catch(unlessDamaged);
      await storage.repairs.repairAll(crowd.borrow);
      await expect(log.readSegment(piece, 0, 1, 1)).rejects.toThrow(SegmentDamageError);
      expect([storage.repairs.repaired.value, storage.repairs.damagedCount, alarms.length]).toEqual([1, 0, 1]);
    },
    { piecesPerMove: 64 },
  ));

test('with little room, the pieces of quiet logs do not keep the packs of busy ones for long', () => {
  const memoryBytes = 64 * KIB;
  return withCrowd(
    async (crowd) => {
      const [busy, quiet] = [crowd.logs.slice(0, 8), crowd.logs.slice(8)];
      crowd.rig.space.roomToCompactBytes = 1024 * KIB;
      let packCountMax = 0;
      for (let lap = 0; lap < quiet.length / 2; lap++) {
        await crowd.lap(() => 'medium', [...busy, ...quiet.slice(2 * lap, 2 * lap + 2)]);
        packCountMax = Math.max(packCountMax, crowd.files('.pack').length);
      }
      // Each lap writes one pack of 40 KiB, and a pack may see two rounds.
      expect(packCountMax * 40 * KIB).toBeLessThan(2 * LIMITS.piecesPerMove * memoryBytes);
      expect(await crowd.findUnreadable()).toEqual([]);
    },
    { logCount: 168, memoryBytes },
  );
});

test('a write that waits for space does not hold up the removal of other files', () =>
  withCrowd(async (crowd) => {
    const { storage, drive } = crowd.rig;
    const [stuck, other] = crowd.logs as [Log<BaseOffsets>, Log<BaseOffsets>];
    await crowd.lap(() => 'large', [stuck, other]);
    const stuckPath = crowd.files('.segment').find((path) => path.startsWith('segments/topic.0.'))!;
    drive.holds = (path) => path === stuckPath;
    crowd.append(stuck, FILLER_BYTES.direct);
    await crowd.idle(1000);
    storage.deleteLog(stuck);
    storage.deleteLog(other);
    await crowd.idle(1000);
    expect(crowd.files('.segment')).toEqual([stuckPath]);
    drive.holds = undefined;
    await crowd.idle(1000);
    expect(crowd.files('.segment')).toEqual([]);
  }));
