import { majorityOf } from '../../src/replication/assignment.js';
import { epochOfRecord, type Markers } from '../../src/storage/epochs.js';
import { lastIndexAtMost } from '../../src/storage/search.js';
import type { KeyHistory } from '../../src/storage/testing/key-history.js';
import {
  BATCH_HEADER_BYTES,
  batchBaseOffset,
  batchBaseSequence,
  batchCrcMatches,
  batchEndOffset,
  BatchField,
  batchLeaderEpoch,
  batchMaxTimestamp,
  batchProducerEpoch,
  batchProducerId,
  batchSizeBytes,
} from '../../wire/batch.js';
import { type DecodedRecord, readRecords } from '../../wire/record-reader.js';
import { batchIdOf } from '../clients/batches.js';
import type { World } from '../fakes/world.js';
import type { Decisions } from './decisions.js';
import { Isolation, kindOf } from './isolation.js';
import type { TransactionHistory } from './transactions.js';

export interface Entry {
  readonly baseOffset: number;
  readonly endOffset: number;
  readonly epoch: number;
  readonly crc: number;
  readonly batchId: number | undefined;
  readonly kind: 'plain' | 'transactional' | 'commit' | 'abort';
  readonly producerId: number;
  readonly producerEpoch: number;
  readonly sequence: number;
  readonly timestampMs: number;
  /** Kept only if the topic is compacted. */
  readonly bytes: Buffer | undefined;
  committedMs: number;
}

export interface HistorySurroundings {
  readonly world: World;
  readonly machines: readonly { readonly zone: string; readonly durableBatchIds: ReadonlySet<number> }[];
  readonly refusedBatches: ReadonlyMap<number, string>;
  readonly transactions: TransactionHistory;
  readonly decisions: Decisions;
}

/** The one true log of a partition: whatever any leader has counted as committed. Everything else is held against it. */
export class History {
  readonly entries: Entry[] = [];
  endOffset = 0;
  /** The latest epoch whose leader has committed anything. */
  commitEpoch = -1;
  /** The highest start offset that any copy has had. */
  startOffset = 0;
  /** How far a client has asked for records to be deleted. */
  deletableOffset = 0;
  /** How far a client has been told that they are. */
  deletedOffset = 0;
  isBeingDeleted = false;
  readonly isolation: Isolation;
  private readonly baseOffsets: number[] = [];
  /** Every batch that any copy has held, by epoch and offset. */
  private readonly written: Map<number, Entry>[] = [];
  private readonly leaders = new Map<number, object>();
  private readonly nextSequences = new Map<string, number>();
  private readonly batchIds = new Set<number>();

  constructor(
    private readonly surroundings: HistorySurroundings,
    readonly name: string,
    /** For a compacted topic. */
    readonly keys?: KeyHistory,
    private readonly holdsDecisions = false,
  ) {
    this.isolation = new Isolation(surroundings.transactions);
  }

  /** Every copy still serves the records from here on. */
  get keptOffset(): number {
    return Math.max(this.startOffset, this.deletableOffset);
  }

  get stableOffset(): number {
    return Math.min(this.endOffset, this.isolation.firstOpenOffset);
  }

  violate(rule: string, detail: string): void {
    this.surroundings.world.violate(rule, `${this.name}: ${detail}`);
  }

  entryHolding(offset: number): Entry | undefined {
    return offset < this.endOffset ? this.entries[lastIndexAtMost(this.baseOffsets, offset)] : undefined;
  }

  /** Whether a log with these markers has everything that is committed below `endOffset`. */
  agreesBelow(markers: Markers, startOffset: number, endOffset: number): boolean {
    return (
      endOffset <= startOffset || epochOfRecord(markers, endOffset - 1) === this.entryHolding(endOffset - 1)?.epoch
    );
  }

  noteLeader(epoch: number, leader: object): void {
    if (this.leaders.has(epoch)) this.violate('one leader per epoch', `epoch ${epoch} has a second leader`);
    this.leaders.set(epoch, leader);
  }

  noteWritten(batches: Buffer): void {
    for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
      const baseOffset = batchBaseOffset(batches, at);
      const epoch = batchLeaderEpoch(batches, at);
      const ofEpoch = (this.written[epoch] ??= new Map());
      const known = ofEpoch.get(baseOffset);
      if (this.isRemnant(batches, at)) {
        this.surroundings.world.reach('a follower was sent compacted batches');
        this.checkRemnant(batches, at);
      } else if (known === undefined) {
        const entry = entryAt(batches, at, this.keys !== undefined);
        ofEpoch.set(baseOffset, entry);
        if (entry.kind === 'commit') this.surroundings.decisions.noteCommitMarker(entry);
      } else if (known.crc !== crcAt(batches, at))
        this.violate('logs match', `two batches have epoch ${epoch} and offset ${baseOffset}`);
    }
  }

  /** A leader with these markers counts everything below `endOffset` as committed. */
  commit(markers: Markers, endOffset: number): void {
    this.commitEpoch = Math.max(this.commitEpoch, markers.at(-1)!.epoch);
    while (this.endOffset < endOffset) {
      const entry = this.written[epochOfRecord(markers, this.endOffset)]?.get(this.endOffset);
      if (entry === undefined) return this.violate('logs match', `no batch starts at offset ${this.endOffset}`);
      entry.committedMs = this.surroundings.world.nowMs;
      this.entries.push(entry);
      this.baseOffsets.push(entry.baseOffset);
      this.endOffset = entry.endOffset;
      if (entry.bytes !== undefined) this.keys?.add(entry.bytes, recordsOf(entry.bytes));
      if (this.holdsDecisions) this.surroundings.decisions.noteCommitted(recordsOf(entry.bytes!));
      if (entry.batchId !== undefined) this.checkCommitted(entry, entry.batchId);
      this.isolation.add(entry);
    }
  }

  /** A reply that left its node at `sentMs` gave the batch this offset. */
  checkAcknowledged(batchId: number, baseOffset: number, sentMs: number): void {
    const entry = this.entryHolding(baseOffset);
    if (entry?.batchId === batchId && entry.baseOffset === baseOffset && entry.committedMs <= sentMs) return;
    this.violate('acknowledged means committed', `batch ${batchId} was acknowledged at offset ${baseOffset}`);
  }

  checkRefused(batchId: number): void {
    if (!this.batchIds.has(batchId)) return;
    const reason = this.surroundings.refusedBatches.get(batchId);
    if (reason !== undefined) this.violate('refused means absent', `batch ${batchId} is committed despite ${reason}`);
  }

  /** The batches must be the committed ones from `offset` on, less what compaction may take. Returns the offset after them. */
  checkRead(batches: Buffer, offset: number, sentMs: number): number {
    let next = offset;
    for (let at = 0; at < batches.length; at += batchSizeBytes(batches, at)) {
      for (; this.keys?.mayGo(next) === true && next < batchBaseOffset(batches, at); next++);
      if (this.isRemnant(batches, at) && batchBaseOffset(batches, at) <= next && next < batchEndOffset(batches, at)) {
        this.surroundings.world.reach('a read gave compacted batches');
        this.checkRemnant(batches, at);
        next = batchEndOffset(batches, at);
        continue;
      }
      const entry = this.entryHolding(next);
      const isSame =
        entry?.baseOffset === batchBaseOffset(batches, at) &&
        entry.epoch === batchLeaderEpoch(batches, at) &&
        entry.crc === crcAt(batches, at) &&
        batchCrcMatches(batches, at);
      if (!isSame || entry.committedMs > sentMs) {
        this.violate('reads are committed', `a read gave something else than the committed batch at offset ${next}`);
        return Infinity;
      }
      next = entry.endOffset;
    }
    return next;
  }

  /** Whether the batch stands for committed records of a compacted topic, and is not as it was written. */
  private isRemnant(batches: Buffer, at: number): boolean {
    const entry = this.keys && this.entryHolding(batchBaseOffset(batches, at));
    return entry?.epoch === batchLeaderEpoch(batches, at) && entry.crc !== crcAt(batches, at);
  }

  private checkRemnant(batches: Buffer, at: number): void {
    const batch = batches.subarray(at, at + batchSizeBytes(batches, at));
    const fault = this.keys!.faultOf(batch, recordsOf(batch));
    if (fault !== undefined) this.violate('compaction keeps the latest', fault);
  }

  private checkCommitted({ baseOffset, endOffset, producerId, producerEpoch, sequence }: Entry, batchId: number): void {
    const { machines } = this.surroundings;
    const holders = machines.filter(({ durableBatchIds }) => durableBatchIds.has(batchId));
    const zoneCount = new Set(holders.map(({ zone }) => zone)).size;
    if (zoneCount < majorityOf(Math.min(machines.length, 3))) {
      this.violate('committed means durable', `batch ${batchId} at ${baseOffset} is durable in ${zoneCount} zones`);
    }
    if (this.batchIds.has(batchId)) this.violate('no duplicates', `batch ${batchId} is at ${baseOffset} again`);
    this.batchIds.add(batchId);
    this.checkRefused(batchId);
    if (producerId < 0) return;
    const producer = `${producerId}/${producerEpoch}`;
    const expected = this.nextSequences.get(producer) ?? 0;
    if (sequence !== expected) {
      this.violate(
        'producer order',
        `producer ${producerId} has sequence ${sequence} at ${baseOffset}, not ${expected}`,
      );
    }
    this.nextSequences.set(producer, sequence + endOffset - baseOffset);
  }
}

function crcAt(batches: Buffer, at: number): number {
  return batches.readInt32BE(at + BatchField.Crc);
}

export function recordsOf(batch: Buffer): DecodedRecord[] {
  return readRecords(batch, batch.subarray(BATCH_HEADER_BYTES));
}

function entryAt(batches: Buffer, at: number, keepsBytes: boolean): Entry {
  return {
    bytes: keepsBytes ? Buffer.from(batches.subarray(at, at + batchSizeBytes(batches, at))) : undefined,
    baseOffset: batchBaseOffset(batches, at),
    endOffset: batchEndOffset(batches, at),
    epoch: batchLeaderEpoch(batches, at),
    crc: crcAt(batches, at),
    batchId: batchIdOf(batches, at + batchSizeBytes(batches, at)),
    kind: kindOf(batches, at),
    producerId: batchProducerId(batches, at),
    producerEpoch: batchProducerEpoch(batches, at),
    sequence: batchBaseSequence(batches, at),
    timestampMs: batchMaxTimestamp(batches, at),
    committedMs: Infinity,
  };
}
