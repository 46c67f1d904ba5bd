// Storage alone on a fake drive, beside plain arrays that say what each log must hold.
import { ok } from 'node:assert';
import { Watermark } from '../../src/storage/disk-space.js';
import { comparePositions, ORIGIN, type Position } from '../../src/storage/epochs.js';
import { SegmentDamageError, StorageClosedError } from '../../src/storage/errors.js';
import type { StorageLimits } from '../../src/storage/limits.js';
import type { Log } from '../../src/storage/log.js';
import { type DerivedState, isPiece } from '../../src/storage/log-state.js';
import { Storage } from '../../src/storage/storage.js';
import { batchBaseOffset, batchEndOffset, batchLeaderEpoch, stampBatch } from '../../wire/batch.js';
import { taggedBatch } from '../clients/batches.js';
import { FakeDisk } from '../fakes/disk.js';
import { Drive } from '../fakes/drive.js';
import { listeningLogger } from '../fakes/logger.js';
import { FakeProcess } from '../fakes/process.js';
import type { World } from '../fakes/world.js';
import { drawLimits } from '../plan.js';

const LOG_IDS = [0, 1, 2];
const SUSPECT = 'a file under suspicion';

/** Remembers the base offset of every batch, also below the start of the log. */
export class BaseOffsets implements DerivedState {
  offsets: number[] = [];

  append(buffer: Buffer, at: number): void {
    this.offsets.push(batchBaseOffset(buffer, at));
  }

  truncate(endOffset: number): void {
    this.offsets = this.offsets.filter((offset) => offset < endOffset);
  }

  encode(endOffset: number): Buffer {
    return Buffer.from(JSON.stringify(this.offsets.filter((offset) => offset < endOffset)));
  }

  load(encoded: Buffer): void {
    this.offsets = JSON.parse(encoded.toString()) as number[];
  }
}

export interface ModelLog {
  readonly replicaId: number;
  readonly promisedEpoch: number;
  readonly startOffset: number;
  readonly end: Position;
  readonly markers: readonly Position[];
  readonly batches: readonly Buffer[];
  readonly derived: readonly number[];
}

export function cutTo(model: ModelLog, to: Position): ModelLog {
  return {
    ...model,
    end: to,
    markers: model.markers.filter(({ epoch }) => epoch <= to.epoch),
    batches: model.batches.filter((batch) => batchBaseOffset(batch, 0) < to.offset),
    derived: model.derived.filter((offset) => offset < to.offset),
  };
}

export class StorageRig {
  readonly drive: Drive;
  storage!: Storage<BaseOffsets>;
  process!: FakeProcess;
  /** For each log, every state since the last one that is known to be durable. Undefined stands for no log. */
  readonly versions: (ModelLog | undefined)[][] = LOG_IDS.map(() => [undefined]);
  readonly space = { watermark: Watermark.None as Watermark, roomToCompactBytes: Infinity, spend() {} };
  readonly limits: StorageLimits;
  /** What storage has logged as errors by itself. */
  readonly alarms: string[] = [];
  private isRepairing = false;
  private batchCount = 0;
  private lastEpoch = 0;

  constructor(
    readonly world: World,
    limits: Partial<StorageLimits> = {},
  ) {
    this.drive = new Drive(world, 'storage', world.dice.scale(0.1, 5));
    this.limits = { ...drawLimits(world.dice), ...limits };
  }

  async open(): Promise<void> {
    const { world, limits } = this;
    const clock = (this.process = new FakeProcess(world));
    this.isRepairing = false;
    this.storage = await Storage.open({
      disk: new FakeDisk(this.drive, clock),
      clock,
      random: world.dice,
      logger: listeningLogger((level, message) => {
        if (level === 'error' && !message.startsWith(SUSPECT)) this.alarms.push(message);
      }),
      limits,
      space: this.space,
      damagePolicy: 'refuse',
      newDerived: () => new BaseOffsets(),
      fail: world.crashed,
    });
  }

  crash(): void {
    this.process.isAlive = false;
    if (this.world.dice.chance(0.3)) this.drive.processEnded();
    else this.drive.losePower();
  }

  modelOf(logId: number): ModelLog | undefined {
    return this.versions[logId]!.at(-1);
  }

  /** Does one random thing to one log, and the same to its model. */
  async change(): Promise<void> {
    const { storage, world } = this;
    const { dice } = world;
    const logId = dice.pick(LOG_IDS);
    const log = storage.logs.get(logId);
    const model = this.modelOf(logId);
    const roll = dice.fraction();
    let next: ModelLog | undefined;
    if (log === undefined || model === undefined) next = this.create(logId);
    else if (roll < 0.02) storage.deleteLog(log);
    else if (model.end.epoch < 0 || roll < 0.1) next = this.mark(logId, log, model);
    else if (roll < 0.17) next = this.truncate(log, model);
    else if (roll < 0.24) next = this.trim(log, model);
    else if (roll < 0.26) next = this.restart(log, model);
    else next = await this.append(log, model);
    world.trace?.(`log ${logId} is ${next && JSON.stringify({ ...next, batches: undefined, derived: undefined })}`);
    this.versions[logId]!.push(next);
  }

  async awaitDurable(): Promise<void> {
    ok(await this.storage.commit.durable(), 'the journal has stopped');
    for (const versions of this.versions) versions.splice(0, versions.length - 1);
  }

  /** Reads from a random place, with a random limit, and compares. */
  async read(logId: number): Promise<void> {
    const { dice } = this.world;
    const model = this.modelOf(logId);
    if (model === undefined || model.startOffset === model.end.offset) return;
    const offset = dice.integer(model.startOffset, model.end.offset - 1);
    await this.expectBatches(logId, offset, dice.pick([1, 3000, Infinity]));
  }

  /** Has an intact segment rewritten as if it were damaged, which must change nothing that can be read. */
  async repair(logId: number): Promise<void> {
    const { world } = this;
    const { logs, repairs } = this.storage;
    const log = logs.get(logId);
    const segment = world.dice.pick(log?.state.segments ?? []);
    if (log === undefined || segment === undefined || this.isRepairing) return;
    this.isRepairing = true;
    const repairedCount = repairs.repaired.value;
    repairs.note(log, segment, new SegmentDamageError(SUSPECT, segment.baseOffset, segment.endOffset - 1));
    await repairs.repairAll(async ({ state }, offset) =>
      this.modelOf(state.identity.logId)?.batches.find((batch) => batchBaseOffset(batch, 0) === offset),
    );
    if (isPiece(segment) && repairs.repaired.value > repairedCount) world.reach('a piece was repaired');
    this.isRepairing = false;
  }

  /** Lets the work race whatever happens next. */
  meanwhile(work: Promise<void>): void {
    work.catch((error: unknown) => {
      if (!(error instanceof StorageClosedError)) this.world.crashed(error);
    });
  }

  /** Resolves to the offset after what was read. */
  async expectBatches(logId: number, offset: number, maxBytes: number): Promise<number> {
    const model = this.modelOf(logId)!;
    const { chunks, endOffset } = await this.storage.logs.get(logId)!.read(offset, model.end.offset, maxBytes);
    const wanted = model.batches.filter((it) => batchEndOffset(it, 0) > offset && batchEndOffset(it, 0) <= endOffset);
    ok(endOffset > offset, `log ${logId} gives nothing at ${offset}`);
    ok(Buffer.concat(chunks).equals(Buffer.concat(wanted)), `log ${logId} differs from ${offset} on`);
    return endOffset;
  }

  /** Whether the log's state, apart from its bytes, is the model's. */
  matches(logId: number, model: ModelLog | undefined): boolean {
    const state = this.storage.logs.get(logId)?.state;
    if (state === undefined || model === undefined) return state === model;
    const kept = (markers: readonly Position[]) => markers.filter(({ offset }) => offset >= model.startOffset);
    const { identity, promisedEpoch, startOffset, end, markers, derived } = state;
    return (
      JSON.stringify([identity.replicaId, promisedEpoch, startOffset, end, kept(markers), derived.offsets]) ===
      JSON.stringify([
        model.replicaId,
        model.promisedEpoch,
        model.startOffset,
        model.end,
        kept(model.markers),
        model.derived,
      ])
    );
  }

  private create(logId: number): ModelLog {
    const { replicaId } = this.storage.createLog({ logId, topicId: 'topic', partition: logId }).state.identity;
    return { replicaId, promisedEpoch: -1, startOffset: 0, end: ORIGIN, markers: [ORIGIN], batches: [], derived: [] };
  }

  private mark(logId: number, log: Log, model: ModelLog): ModelLog {
    const epoch = ++this.lastEpoch;
    log.promise(epoch);
    this.versions[logId]!.push({ ...model, promisedEpoch: epoch });
    log.appendMarker(epoch);
    const end = { epoch, offset: model.end.offset };
    return { ...model, promisedEpoch: epoch, end, markers: [...model.markers, end] };
  }

  private async append(log: Log, model: ModelLog): Promise<ModelLog> {
    const { storage, world, limits } = this;
    const { dice } = world;
    const fillerBytes = Math.floor(dice.scale(1, dice.pick([limits.directBytesMin, 20_000])));
    const batch = taggedBatch(++this.batchCount, { recordCount: dice.integer(1, 3), fillerBytes, timestampMs: 0 });
    stampBatch(batch, 0, model.end.offset, model.end.epoch);
    log.roll = { segmentBytes: dice.pick([2000, 30_000]), segmentMs: Infinity };
    await new Promise<void>((resolve) => {
      const append = (): void => resolve(log.append(batch, 0));
      if (storage.hasRoom(batch.length)) append();
      else storage.whenRoom(batch.length, append);
    });
    const end = { epoch: model.end.epoch, offset: batchEndOffset(batch, 0) };
    return { ...model, end, batches: [...model.batches, batch], derived: [...model.derived, model.end.offset] };
  }

  private truncate(log: Log, model: ModelLog): ModelLog {
    const afterBatches = model.batches.map((it) => ({ epoch: batchLeaderEpoch(it, 0), offset: batchEndOffset(it, 0) }));
    const places = [...model.markers, ...afterBatches].filter(({ offset }) => offset >= model.startOffset);
    const to = this.world.dice.pick(places.sort(comparePositions).slice(-6));
    if (to === undefined) return model;
    this.world.reach('truncated');
    log.truncate(to);
    return cutTo(model, to);
  }

  private trim(log: Log, model: ModelLog): ModelLog {
    const offset = this.world.dice.pick([0, ...model.batches.map((batch) => batchEndOffset(batch, 0))]);
    const startOffset = Math.max(model.startOffset, Math.min(offset, log.durable.offset));
    log.trim(offset);
    return { ...model, startOffset };
  }

  private restart(log: Log, model: ModelLog): ModelLog {
    const { dice } = this.world;
    const offset = Math.max(1, model.end.offset + dice.integer(-3, 10));
    const marker = { epoch: model.promisedEpoch, offset: offset - 1 };
    const derived = [offset - 1];
    log.restartAt({ marker, offset, derivedBase64: Buffer.from(JSON.stringify(derived)).toString('base64') });
    return {
      ...model,
      startOffset: offset,
      end: { epoch: marker.epoch, offset },
      markers: [marker],
      batches: [],
      derived,
    };
  }
}
