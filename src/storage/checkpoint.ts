// A checkpoint is the state of every log, and the place in the journal from which to replay. The logs are encoded
// over many turns, so each entry carries the journal position up to which it already reflects the journal.
import { Reader } from '../../wire/reader.js';
import { Writer } from '../../wire/writer.js';
import type { Disk } from '../platform/disk.js';
import { type CompactionProgress, UNCOMPACTED } from './compaction/progress.js';
import type { JournalCursor, JournalLayout } from './journal-format.js';
import { type DerivedState, isPiece, LogState, type Segment } from './log-state.js';
import { readEitherCopy, writeBothCopies } from './sealed-file.js';

export const CHECKPOINT_PATH = 'checkpoint';
const FORMAT = { magic: 'QCKP', version: 1 };

export interface CheckpointHeader {
  readonly layout: JournalLayout;
  readonly replayFrom: JournalCursor;
}

export interface CheckpointEntry<Derived extends DerivedState> {
  readonly state: LogState<Derived>;
  readonly journalPosition: number;
}

/** Pieces are many, and the names of their fields would take most of the file. */
type PieceRow = [number, number, number, number, number, number, number, number, number];

type EntryFields = Pick<
  LogState,
  'identity' | 'promisedEpoch' | 'markers' | 'startOffset' | 'deletedOffset' | 'flushedOffset' | 'endOffset'
> & { segments: (Segment | PieceRow)[]; journalPosition: number; compaction?: CompactionProgress };

export function encodeEntry(state: LogState, journalPosition: number): Buffer {
  const { identity, promisedEpoch, markers, segments, startOffset, deletedOffset, flushedOffset, endOffset } = state;
  const fields = {
    identity,
    promisedEpoch,
    markers,
    segments: segments.map(toStored),
    startOffset,
    deletedOffset,
    flushedOffset,
    endOffset,
    journalPosition,
    ...(state.compaction !== UNCOMPACTED && { compaction: state.compaction }),
  };
  return encodeParts(fields satisfies EntryFields, state.derived.encode(endOffset));
}

export function writeCheckpoint(disk: Disk, header: CheckpointHeader, entries: readonly Buffer[]): Promise<void> {
  return writeBothCopies(disk, CHECKPOINT_PATH, FORMAT, [encodeParts(header, Buffer.alloc(0)), ...entries]);
}

export async function readCheckpoint<Derived extends DerivedState>(
  disk: Disk,
  newDerived: () => Derived,
): Promise<{ header: CheckpointHeader; entries: CheckpointEntry<Derived>[] } | undefined> {
  const body = await readEitherCopy(disk, CHECKPOINT_PATH, FORMAT);
  if (body === undefined) return undefined;
  const reader = new Reader(body);
  const [header] = decodeParts<CheckpointHeader>(reader);
  const entries: CheckpointEntry<Derived>[] = [];
  while (reader.remaining > 0) {
    const [{ identity, journalPosition, segments, ...fields }, derived] = decodeParts<EntryFields>(reader);
    const state = Object.assign(new LogState(identity, newDerived()), fields);
    state.segments = segments.map(fromStored);
    state.derived.load(derived);
    entries.push({ state, journalPosition });
  }
  return { header, entries };
}

function toStored(segment: Segment): Segment | PieceRow {
  if (!isPiece(segment)) return segment;
  const { serial, baseOffset, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs, packSerial, packPosition } =
    segment;
  return [serial, baseOffset, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs, packSerial, packPosition];
}

function fromStored(stored: Segment | PieceRow): Segment {
  if (!Array.isArray(stored)) return stored;
  const [serial, baseOffset, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs, packSerial, packPosition] =
    stored;
  return { serial, baseOffset, endOffset, fileBytes, dataBytes, maxTimestamp, writtenMs, packSerial, packPosition };
}

function encodeParts(fields: object, bytes: Buffer): Buffer {
  const json = Buffer.from(JSON.stringify(fields));
  const writer = new Writer(Buffer.allocUnsafe(json.length + bytes.length + 8));
  writer.bytes(json, false);
  writer.bytes(bytes, false);
  return writer.finish();
}

function decodeParts<Fields>(reader: Reader): [Fields, Buffer] {
  return [JSON.parse(reader.bytes(false).toString()) as Fields, reader.bytes(false)];
}
