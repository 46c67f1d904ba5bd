// What nodes say to each other. A frame's first byte gives its kind. Appends and acknowledgements are binary, one
// entry for each partition; everything else is JSON.
import { viewOf } from '../../wire/integers.js';
import { copiedBytes, lentBytes, type Loan, LOAN_BYTES_MIN, NO_LOANS } from '../../wire/loans.js';
import { bufferPool } from '../platform/buffer-pool.js';
import { FRAME_PREFIX_BYTES, type Link } from '../platform/network.js';
import type { Watermark } from '../storage/disk-space.js';
import type { Markers, Position } from '../storage/epochs.js';
import type { LogStart } from '../storage/log-state.js';
import type { Slice } from '../storage/tail.js';

export const PEER_PROTOCOL_VERSION = 1;

export const FrameKind = { Json: 1, Appends: 2, Acknowledgements: 3, Parcel: 4 } as const;

/** What a node says of its own health. */
export interface Standing {
  readonly reachesStore: boolean;
  /** It is shutting down. */
  readonly isLeaving: boolean;
  /** Its disk has not finished a write for seconds. */
  readonly isStalled: boolean;
  readonly watermark: Watermark;
}

export interface Heartbeat {
  readonly kind: 'heartbeat';
  /** The process ids of the peers that the sender hears. */
  readonly hears: readonly number[];
  readonly standing: Standing;
}

/** For the partitions that the sender leads: the followers that are not caught up. */
export interface Lagging {
  readonly kind: 'lagging';
  readonly followers: readonly (readonly [logId: number, nodeId: number])[];
}

export interface Fence {
  readonly kind: 'fence';
  readonly logId: number;
  readonly epoch: number;
}

/** The answer to a fence. The promise and the position are durable. */
export interface Report {
  readonly kind: 'report';
  readonly logId: number;
  readonly epoch: number;
  readonly replicaId: number;
  readonly position: Position;
  /** Part of the log cannot be read, so the replica should lead only if no other can. */
  readonly isDamaged: boolean;
}

/** To a leader: hand over to the preferred leader now. */
export interface GiveWay {
  readonly kind: 'giveWay';
  readonly logId: number;
}

interface CallIdentity {
  readonly callId: number;
  readonly callerProcessId: number;
}

export interface PeerCall extends CallIdentity {
  readonly kind: 'call';
  readonly name: string;
  readonly request: unknown;
}

export interface PeerAnswer extends CallIdentity {
  readonly kind: 'answer';
  readonly answer: unknown;
}

export type Notice = Lagging | Fence | Report | GiveWay | PeerCall | PeerAnswer;
export type ControlMessage = Heartbeat | Notice;

/** From a leader: cut back to what we have in common, and say where that is. */
export interface Sync {
  readonly kind: 'sync';
  readonly logId: number;
  readonly epoch: number;
  readonly markers: Markers;
  readonly startOffset: number;
}

/** From a leader that no longer has what the follower needs next. */
export interface Restart {
  readonly kind: 'restart';
  readonly logId: number;
  readonly epoch: number;
  readonly start: LogStart;
  /** A copy that is not clean this far may hold a key whose tombstone is gone, and must start over whatever it has. */
  readonly horizonOffset: number;
}

export interface Synced {
  readonly kind: 'synced';
  readonly logId: number;
  readonly epoch: number;
  readonly replicaId: number;
  /** Null if the logs have nothing in common. */
  readonly position: Position | null;
  readonly cleanOffset: number;
}

/** The follower did not take a message of `epoch`. */
export interface Rejected {
  readonly kind: 'rejected';
  readonly logId: number;
  readonly epoch: number;
  readonly promisedEpoch: number;
}

/** To any copy: send the batches from `offset` on, if yours are of this epoch too. One is asked for at a time. */
export interface Borrow {
  readonly kind: 'borrow';
  readonly logId: number;
  readonly epoch: number;
  readonly offset: number;
  readonly endOffset: number;
  /** The borrower's. */
  readonly cleanOffset: number;
  readonly horizonOffset: number;
}

export interface Lent {
  readonly kind: 'lent';
  readonly batchesBase64: string | null;
}

export type LeaderMessage = Sync | Restart | Borrow;
export type FollowerMessage = Synced | Rejected | Lent;

export interface AppendHeader {
  readonly logId: number;
  readonly epoch: number;
  /** The follower's log must end exactly here. */
  readonly previous: Position;
  /** The epoch of the batches. If it is later than `previous`, its marker comes first. */
  readonly batchEpoch: number;
  readonly commitOffset: number;
  readonly startOffset: number;
  readonly deletedOffset: number;
  /** Echoed in the acknowledgement, to show that the follower still honoured the epoch after it was raised. */
  readonly confirmRound: number;
  readonly batchBytes: number;
  /** The leader's, from before it read the batches. The follower compacts as far. */
  readonly cleanOffset: number;
  readonly horizonOffset: number;
}

export interface Append extends AppendHeader {
  readonly batches: Slice | undefined;
}

export interface Acknowledgement {
  readonly logId: number;
  readonly epoch: number;
  readonly replicaId: number;
  readonly durable: Position;
  /** As far as it is durable. */
  readonly deletedOffset: number;
  readonly confirmRound: number;
  /** Consumers read from the follower, so it wants to hear of each commit without waiting for the next append. */
  readonly hasReaders: boolean;
  readonly durableCleanOffset: number;
}

export const APPEND_HEADER_BYTES = 76;
export const ACKNOWLEDGEMENT_BYTES = 53;
export const FRAME_HEADER_BYTES = FRAME_PREFIX_BYTES + 1;

export function sendFrame(link: Link, kind: number, memory: Buffer, end: number, loans = NO_LOANS): void {
  memory.writeInt32BE(end + lentBytes(loans) - FRAME_PREFIX_BYTES, 0);
  memory[FRAME_PREFIX_BYTES] = kind;
  link.send(memory.subarray(0, end), memory, loans);
}

export function sendJson(link: Link, value: unknown): void {
  const text = JSON.stringify(value);
  const memory = bufferPool.take(FRAME_HEADER_BYTES + Buffer.byteLength(text));
  sendFrame(link, FrameKind.Json, memory, FRAME_HEADER_BYTES + memory.write(text, FRAME_HEADER_BYTES));
}

export function sendAppends(link: Link, appends: readonly Append[]): void {
  let sizeBytes = FRAME_HEADER_BYTES;
  for (const { batches } of appends) sizeBytes += APPEND_HEADER_BYTES + (batches ? copiedBytes(batches.chunks) : 0);
  const loans: Loan[] = [];
  const memory = bufferPool.take(sizeBytes);
  const view = viewOf(memory);
  let at = FRAME_HEADER_BYTES;
  for (const append of appends) {
    view.setUint32(at, append.logId);
    view.setInt32(at + 4, append.epoch);
    view.setInt32(at + 8, append.previous.epoch);
    view.setFloat64(at + 12, append.previous.offset);
    view.setInt32(at + 20, append.batchEpoch);
    view.setFloat64(at + 24, append.commitOffset);
    view.setFloat64(at + 32, append.startOffset);
    view.setFloat64(at + 40, append.confirmRound);
    view.setUint32(at + 48, append.batchBytes);
    view.setFloat64(at + 52, append.deletedOffset);
    view.setFloat64(at + 60, append.cleanOffset);
    view.setFloat64(at + 68, append.horizonOffset);
    at += APPEND_HEADER_BYTES;
    if (append.batches === undefined) continue;
    for (const chunk of append.batches.chunks) {
      if (chunk.length >= LOAN_BYTES_MIN) loans.push({ at, bytes: chunk });
      else {
        memory.set(chunk, at);
        at += chunk.length;
      }
    }
  }
  sendFrame(link, FrameKind.Appends, memory, at, loans);
}

export function sendAcknowledgements(link: Link, acknowledgements: readonly Acknowledgement[]): void {
  const memory = bufferPool.take(FRAME_HEADER_BYTES + acknowledgements.length * ACKNOWLEDGEMENT_BYTES);
  const view = viewOf(memory);
  let at = FRAME_HEADER_BYTES;
  for (const acknowledgement of acknowledgements) {
    view.setUint32(at, acknowledgement.logId);
    view.setInt32(at + 4, acknowledgement.epoch);
    view.setFloat64(at + 8, acknowledgement.replicaId);
    view.setInt32(at + 16, acknowledgement.durable.epoch);
    view.setFloat64(at + 20, acknowledgement.durable.offset);
    view.setFloat64(at + 28, acknowledgement.confirmRound);
    view.setUint8(at + 36, acknowledgement.hasReaders ? 1 : 0);
    view.setFloat64(at + 37, acknowledgement.deletedOffset);
    view.setFloat64(at + 45, acknowledgement.durableCleanOffset);
    at += ACKNOWLEDGEMENT_BYTES;
  }
  sendFrame(link, FrameKind.Acknowledgements, memory, at);
}

/** Reads the entries of one binary frame. */
export class EntryReader {
  private readonly view: DataView;

  constructor(buffer: Buffer) {
    this.view = viewOf(buffer);
  }

  appendHeader(at: number): AppendHeader {
    const { view } = this;
    return {
      logId: view.getUint32(at),
      epoch: view.getInt32(at + 4),
      previous: { epoch: view.getInt32(at + 8), offset: view.getFloat64(at + 12) },
      batchEpoch: view.getInt32(at + 20),
      commitOffset: view.getFloat64(at + 24),
      startOffset: view.getFloat64(at + 32),
      confirmRound: view.getFloat64(at + 40),
      batchBytes: view.getUint32(at + 48),
      deletedOffset: view.getFloat64(at + 52),
      cleanOffset: view.getFloat64(at + 60),
      horizonOffset: view.getFloat64(at + 68),
    };
  }

  acknowledgement(at: number): Acknowledgement {
    const { view } = this;
    return {
      logId: view.getUint32(at),
      epoch: view.getInt32(at + 4),
      replicaId: view.getFloat64(at + 8),
      durable: { epoch: view.getInt32(at + 16), offset: view.getFloat64(at + 20) },
      confirmRound: view.getFloat64(at + 28),
      hasReaders: view.getUint8(at + 36) === 1,
      deletedOffset: view.getFloat64(at + 37),
      durableCleanOffset: view.getFloat64(at + 45),
    };
  }
}
