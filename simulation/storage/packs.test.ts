import { ok } from 'node:assert';
import { expect, test, vi } from 'vitest';
import { Watermark } from '../../src/storage/disk-space.js';
import { unlessDamaged } from '../../src/storage/errors.js';
import type { Log } from '../../src/storage/log.js';
import { isPiece } from '../../src/storage/log-state.js';
import { batchBaseOffset, stampBatch } from '../../wire/batch.js';
import { taggedBatch } from '../clients/batches.js';
import type { World } from '../fakes/world.js';
import { expectToHold } from '../testing.js';
import { StorageRig } from './model.js';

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
const FILLER_BYTES = { small: 500, large: 8 * KIB, direct: 20 * KIB };

/** Many logs, whose batches have one record each. */
class Crowd {
  readonly rig: StorageRig;
  private readonly written = Array.from({ length: LOG_COUNT }, (): Buffer[] => []);
  private batchCount = 0;

  constructor(readonly world: World) {
    this.rig = new StorageRig(world, LIMITS);
  }

  get logs(): Log[] {
    return [...this.rig.storage.logs.values()];
  }

  files(ending: string): string[] {
    return [...this.rig.drive.names.files.keys()].filter((path) => path.endsWith(ending));
  }

  /** Adds a batch to each log, and flushes them together. */
  async lap(sizeOf: (log: Log) => keyof typeof FILLER_BYTES = () => 'small', logs = this.logs): Promise<void> {
    const { storage } = this.rig;
    await new Promise<void>((resolve) => storage.whenRoom(LOG_COUNT * FILLER_BYTES.large, resolve));
    for (const log of logs) {
      const fillerBytes = FILLER_BYTES[sizeOf(log)];
      const batch = taggedBatch(++this.batchCount, { recordCount: 1, fillerBytes, timestampMs: 0 });
      stampBatch(batch, 0, log.state.endOffset, 0);
      this.written[log.state.identity.logId]!.push(batch);
      log.append(batch, 0);
    }
    await Promise.all(logs.map((log) => storage.flush(log)));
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

async function withCrowd(script: (crowd: Crowd) => Promise<void>): Promise<void> {
  for (let seed = 0; seed < 3; seed++) {
    await expectToHold(seed, async (world) => {
      const crowd = new Crowd(world);
      await crowd.rig.open();
      for (let logId = 0; logId < LOG_COUNT; logId++) {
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
