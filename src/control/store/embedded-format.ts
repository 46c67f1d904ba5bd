// The embedded store's two files. Both are made of frames:
//
//   frame     CRC-32C of the rest (4 bytes), format version (4), payload length (4), JSON payload
//   snapshot  a SnapshotHeader, then frames of entries
//   log       two Marks, then Commits; each frame starts on a block of its own
//
// A mark is written after each commit and before anyone hears of it. So a log that ends short of its mark is
// damaged, while a bad frame beyond the mark is a write that a crash cut off. The two marks are written in turn,
// so that a crash can tear only one. After a snapshot the log starts again at its first commit block; the frames
// of earlier laps are told apart by their old revisions.
import { crc32c } from '@node-rs/crc32';
import { alignUp, BLOCK_BYTES } from '../../platform/disk.js';
import type { StoreEntry, StoreOperation } from './store.js';
import { Table } from './table.js';

export const DIRECTORY = 'metadata';
export const SNAPSHOT_PATH = `${DIRECTORY}/snapshot`;
export const LOG_PATH = `${DIRECTORY}/log`;
export const FIRST_COMMIT_POSITION = 2 * BLOCK_BYTES;

const FORMAT_VERSION = 1;
const MARK_POSITIONS = [0, BLOCK_BYTES];
const FRAME_HEADER_BYTES = 12;
const ENTRIES_PER_FRAME = 2000;

interface SnapshotHeader {
  readonly revision: number;
  readonly entryCount: number;
}

interface Mark {
  readonly revision: number;
}

/** Transactions with consecutive revisions that shared one write. */
export interface Commit {
  readonly firstRevision: number;
  readonly transactions: readonly (readonly StoreOperation[])[];
}

/** The files cannot be trusted. Carrying on would forget topics and reuse epochs. */
export class StoreDamagedError extends Error {
  constructor(path: string, problem: string) {
    super(`${path} in the data directory is damaged: ${problem}. Restore the data directory from a backup.`);
  }
}

export function encodeFrame(payload: SnapshotHeader | Mark | Commit | readonly StoreEntry[]): Buffer {
  const text = JSON.stringify(payload);
  const frame = Buffer.alloc(FRAME_HEADER_BYTES + Buffer.byteLength(text));
  frame.writeUInt32BE(FORMAT_VERSION, 4);
  frame.writeUInt32BE(frame.length - FRAME_HEADER_BYTES, 8);
  frame.write(text, FRAME_HEADER_BYTES);
  frame.writeUInt32BE(crc32c(frame.subarray(4)), 0);
  return frame;
}

export function emptyLog(revision: number): Buffer {
  const log = Buffer.alloc(FIRST_COMMIT_POSITION);
  for (const position of MARK_POSITIONS) encodeFrame({ revision }).copy(log, position);
  return log;
}

export function* snapshotFrames(table: Table): Iterable<Buffer> {
  const entries = table.entries();
  yield encodeFrame({ revision: table.revision, entryCount: entries.length });
  for (let at = 0; at < entries.length; at += ENTRIES_PER_FRAME) {
    yield encodeFrame(entries.slice(at, at + ENTRIES_PER_FRAME));
  }
}

/** The content that the files describe. */
export function recover(snapshot: Buffer | undefined, log: Buffer): Table {
  const table = snapshot === undefined ? new Table() : decodeSnapshot(snapshot);
  const marks = MARK_POSITIONS.flatMap((position) => decodeFrame<Mark>(LOG_PATH, log, position) ?? []);
  if (marks.length === 0) throw new StoreDamagedError(LOG_PATH, 'its header is unreadable');

  let frame = decodeFrame<Commit>(LOG_PATH, log, FIRST_COMMIT_POSITION);
  while (frame?.payload.firstRevision === table.revision + 1) {
    for (const operations of frame.payload.transactions) table.apply(operations);
    frame = decodeFrame<Commit>(LOG_PATH, log, alignUp(frame.end));
  }

  const committed = Math.max(...marks.map((mark) => mark.payload.revision));
  if (table.revision >= committed) return table;
  if (snapshot === undefined) throw new StoreDamagedError(SNAPSHOT_PATH, 'it is missing');
  throw new StoreDamagedError(LOG_PATH, `revision ${committed} was committed, but it ends at ${table.revision}`);
}

function decodeSnapshot(file: Buffer): Table {
  let position = 0;
  const next = <Payload>(): Payload => {
    const frame = decodeFrame<Payload>(SNAPSHOT_PATH, file, position);
    if (frame === undefined) throw new StoreDamagedError(SNAPSHOT_PATH, `it is unreadable from byte ${position}`);
    position = frame.end;
    return frame.payload;
  };
  const { revision, entryCount } = next<SnapshotHeader>();
  const entries: StoreEntry[] = [];
  while (entries.length < entryCount) entries.push(...next<StoreEntry[]>());
  return new Table(revision, entries);
}

function decodeFrame<Payload>(
  path: string,
  file: Buffer,
  start: number,
): { payload: Payload; end: number } | undefined {
  if (start + FRAME_HEADER_BYTES > file.length) return undefined;
  const end = start + FRAME_HEADER_BYTES + file.readUInt32BE(start + 8);
  if (end > file.length || crc32c(file.subarray(start + 4, end)) !== file.readUInt32BE(start)) return undefined;
  const version = file.readUInt32BE(start + 4);
  if (version !== FORMAT_VERSION) {
    throw new Error(`${path} has format version ${version}, but this release reads only version ${FORMAT_VERSION}`);
  }
  return { payload: JSON.parse(file.toString('utf8', start + FRAME_HEADER_BYTES, end)) as Payload, end };
}
