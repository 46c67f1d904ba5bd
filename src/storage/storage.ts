import type { Clock } from '../platform/clock.js';
import { BLOCK_BYTES } from '../platform/disk.js';
import { randomId } from '../platform/random.js';
import { Admission, type Lane } from './admission.js';
import { type DiskSpace, Watermark } from './disk-space.js';
import { writeDurableMark } from './durable-mark.js';
import { Flusher } from './flusher.js';
import { GroupCommit } from './group-commit.js';
import { Journal } from './journal.js';
import { JournalFiles } from './journal-files.js';
import type { StorageLimits } from './limits.js';
import { Log, type LogHost } from './log.js';
import { type DerivedState, isPiece, type LogIdentity, LogState, type Segment } from './log-state.js';
import { MemoryRing } from './memory-ring.js';
import { Reclaimer } from './reclaimer.js';
import { cutAtGap, recover, type Recovered, type RecoveryParts } from './recovery.js';
import { Repairs } from './repair.js';
import { SegmentFiles } from './segment-files.js';
import { SegmentReader } from './segment-reader.js';
import { SegmentWriter } from './segment-writer.js';

/** Appends wait while the disk is this many frames behind. */
const UNWRITTEN_FRAMES_MAX = 8;

/** How much of the memory budget a burst may fill while the disk is short of space. */
const SMALL_BURST_SHARE = 1 / 8;

export interface StorageParts<Derived extends DerivedState> extends RecoveryParts<Derived> {
  readonly clock: Clock;
  readonly space: Pick<DiskSpace, 'watermark' | 'spend' | 'roomToCompactBytes'>;
  /** A write failed. Nothing more will become durable, and the node must stop. */
  readonly fail: (error: unknown) => void;
}

/** All the logs of one node, over one journal and one memory budget. */
export class Storage<Derived extends DerivedState = DerivedState> implements LogHost {
  readonly logs = new Map<number, Log<Derived>>();
  readonly limits: StorageLimits;
  readonly ring: MemoryRing;
  readonly journal: Journal;
  readonly commit: GroupCommit;
  readonly reader: SegmentReader;
  readonly repairs: Repairs;
  private readonly journalFiles: JournalFiles;
  private readonly segmentFiles: SegmentFiles;
  private readonly flusher: Flusher;
  private readonly reclaimer: Reclaimer;
  private removals: Promise<void> = Promise.resolve();
  /** Of files that are in use. A write may be waiting for the very space that the other removals will free. */
  private waitingRemovals: Promise<void> = Promise.resolve();
  private readonly admission = new Admission((sizeBytes) => this.fits(sizeBytes));
  private marking: Promise<void> = Promise.resolve();
  private markedPosition = 0;
  private hasWaited = false;

  static async open<Derived extends DerivedState>(parts: StorageParts<Derived>): Promise<Storage<Derived>> {
    const recovered = await recover(parts);
    const storage = new Storage(parts, recovered);
    if (recovered.damageEvent !== undefined) storage.journal.addEvent(0, recovered.damageEvent);
    storage.reload(recovered);
    // No replica may be seen under its new id before that id is durable.
    if (recovered.damageEvent !== undefined) await storage.commit.durable();
    return storage;
  }

  private constructor(
    private readonly parts: StorageParts<Derived>,
    { header, journalEnd, journalFileNumbers, nextSerial, logs }: Recovered<Derived>,
  ) {
    const { disk, clock, random, limits, space, fail } = parts;
    const freed = (): void => this.admitWaiters();
    this.limits = limits;
    // The budget may have been lowered since the recovered batches were accepted.
    const spaceFor = ({ length }: Buffer): number =>
      length < limits.directBytesMin ? length : length + 2 * BLOCK_BYTES;
    const recoveredBytes = logs.flatMap(({ batches }) => batches).reduce((sum, batch) => sum + spaceFor(batch), 0);
    const ring = (this.ring = new MemoryRing(Math.max(limits.memoryBytes, recoveredBytes), limits.directBytesMin));
    const journalFiles = (this.journalFiles = new JournalFiles(disk, journalFileNumbers));
    const runId = random.bytes(4).readUInt32BE();
    const journal = (this.journal = new Journal(
      journalFiles,
      header.layout,
      limits.journalFrameBytes,
      runId,
      journalEnd,
    ));
    const commit = (this.commit = new GroupCommit(journal, clock, freed, fail));
    const files = (this.segmentFiles = new SegmentFiles(disk, limits.openSegmentsMax, nextSerial));
    const reader = (this.reader = new SegmentReader(disk, files, limits.indexIntervalBytes));
    this.repairs = new Repairs(this.newSegmentWriter(), parts.logger);
    const flusher = (this.flusher = new Flusher({ disk, clock, limits, ring, files, reader, space, fail }));
    this.reclaimer = new Reclaimer(
      { disk, clock, limits, ring, journal, journalFiles, commit, flusher, logs: this.logs, space, freed, fail },
      header,
    );
  }

  /** The log's replica id is durable no later than its first promise. */
  createLog(name: Omit<LogIdentity, 'replicaId'>): Log<Derived> {
    const identity = { ...name, replicaId: randomId(this.parts.random) };
    const log = new Log(new LogState(identity, this.parts.newDerived()), this);
    this.journal.addEvent(identity.logId, { kind: 'create', identity });
    this.logs.set(identity.logId, log);
    return log;
  }

  /** Takes effect at once; `commit.durable()` says when it is final. */
  deleteLog(log: Log<Derived>): void {
    const { identity, segments } = log.state;
    log.deleted = true;
    log.active = undefined;
    log.onDurable = undefined;
    this.logs.delete(identity.logId);
    this.journal.addEvent(identity.logId, { kind: 'delete' });
    this.discard(log, segments);
  }

  newSegmentWriter(): SegmentWriter {
    const { indexIntervalBytes } = this.limits;
    return new SegmentWriter({ disk: this.parts.disk, files: this.segmentFiles, indexIntervalBytes });
  }

  /** For how long the oldest write that is under way has been. */
  get writingMs(): number {
    return Math.max(this.commit.writingMs, this.flusher.writingMs);
  }

  /** The disk's watermark, but at least 1 if appends have had to wait for the disk since the last call. */
  takePressure(): number {
    const pressure = Math.max(this.parts.space.watermark, this.hasWaited ? 1 : 0);
    this.hasWaited = this.admission.nextBytes !== undefined;
    return pressure;
  }

  /** When logs last became more durable. */
  get lastWriteMs(): number {
    return this.commit.lastWriteMs;
  }

  /** Whether a batch may be appended now. */
  hasRoom(sizeBytes: number): boolean {
    return this.admission.hasRoom(sizeBytes);
  }

  /** Calls back, in turn and never at once, at a moment when `hasRoom` is true. */
  whenRoom(sizeBytes: number, resume: () => void, lane: Lane = 'producers', tenant = ''): void {
    if (this.admission.nextBytes === undefined) this.parts.clock.defer(() => this.admitWaiters());
    this.admission.wait(sizeBytes, lane, resume, tenant);
    this.hasWaited = true;
  }

  /** Resolves once every batch that the log has now is in a segment. */
  flush(log: Log): Promise<void> {
    return new Promise((resolve) => this.flusher.drain(log, resolve));
  }

  /** Brings the log's sealed offset up to `offset`, unless the log changes meanwhile or has pieces that cannot be moved. */
  async seal(log: Log, offset: number): Promise<void> {
    if (offset > log.state.flushedOffset) await this.flush(log);
    if (offset > log.sealedOffset) await this.flusher.mover.moveNow([log]);
    if (offset > (log.active?.segment.baseOffset ?? Infinity)) log.sealActive();
  }

  /** Call several times a second, so that packs are emptied even if nothing more is written. */
  reviewPacks(): void {
    this.flusher.mover.review();
  }

  appended(log: Log, sizeBytes: number): void {
    const direct = this.ring.isDirect(sizeBytes);
    this.parts.space.spend(sizeBytes);
    if (direct || log.unflushedBytes >= this.limits.flushBytes) this.flusher.request(log, direct);
  }

  discard(log: Log, segments: readonly Segment[]): void {
    const durable = this.commit.durable();
    // One file at a time: freeing a large one occupies an I/O thread for long.
    const removeAll = async (): Promise<void> => {
      if (!(await durable)) return;
      for (const segment of segments) {
        const remove = (): Promise<void> => this.segmentFiles.remove(log.state.identity, segment);
        if (!this.segmentFiles.isInUse(segment)) await remove();
        else this.waitingRemovals = this.waitingRemovals.then(remove).catch(this.parts.fail);
      }
    };
    this.removals = this.removals.then(removeAll).catch(this.parts.fail);
  }

  /** Call about once a second. A journal that is later found shorter than this is damaged, not torn. */
  markDurable(): Promise<void> {
    return (this.marking = this.marking.then(async () => {
      if (this.markedPosition === this.journal.recordsEnd) return;
      this.markedPosition = this.journal.recordsEnd;
      await writeDurableMark(this.parts.disk, this.markedPosition);
    }));
  }

  /** There is nothing to flush: the next start replays the journal, exactly as after a crash. */
  async close(): Promise<void> {
    this.admission.clear();
    await Promise.all([this.reclaimer.close(), this.flusher.close()]);
    await this.removals;
    await this.waitingRemovals;
    try {
      await this.commit.close();
      await this.markDurable();
    } finally {
      await Promise.all([this.journalFiles.close(), this.segmentFiles.close()]);
    }
  }

  private fits(sizeBytes: number): boolean {
    const { limits } = this;
    return (
      this.fitsInMemory(sizeBytes) &&
      this.journal.unwrittenBytes < UNWRITTEN_FRAMES_MAX * limits.journalFrameBytes &&
      this.reclaimer.journalBytes < 2 * limits.checkpointBytes
    );
  }

  private fitsInMemory(sizeBytes: number): boolean {
    return this.ring.hasRoom(sizeBytes, this.parts.space.watermark >= Watermark.SmallBursts ? SMALL_BURST_SHARE : 1);
  }

  private admitWaiters(): void {
    this.admission.admit();
    const { nextBytes } = this.admission;
    this.reclaimer.consider(nextBytes !== undefined && !this.fitsInMemory(nextBytes));
  }

  /** Puts the batches that only the journal has back into memory. */
  private reload({ logs }: Recovered<Derived>): void {
    for (const recovered of logs) {
      const { state, batches } = recovered;
      const log = new Log(state, this);
      this.logs.set(state.identity.logId, log);
      const pieces = state.segments.filter(isPiece);
      for (const piece of pieces) this.segmentFiles.keep(piece);
      if (pieces.length > 0) this.flusher.mover.adopt(log);
      const cut = cutAtGap(recovered);
      if (cut !== undefined) log.truncate(cut);
      for (const batch of batches) log.keepInMemory(batch, 0, batch.length);
    }
  }
}
