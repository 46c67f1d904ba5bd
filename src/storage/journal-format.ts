// The journal is a chain of frames, each starting on a fresh block and holding whole records.
//
//   frame:  crc u32 | version u32 | salt u32 | run id u32 | previous frame's crc u32 | size u32 |
//           position f64 | durable position f64 | records | zeros to the end of the block
//   record: kind u8 | log id u32 | payload size u32 | payload
//
// A position counts bytes over all journal files ever used, so it never repeats when a file is reused.
import { crc32c } from '../../wire/crc.js';
import { checkFormatVersion } from './errors.js';
import type { LogChange, LogIdentity } from './log-state.js';

export const JOURNAL_DIRECTORY = 'journal';
export const FRAME_HEADER_BYTES = 40;
export const RECORD_HEADER_BYTES = 9;
const FORMAT_VERSION = 1;

export const RecordKind = {
  Batch: 1,
  /** Only the header: the batch goes straight to its segment, and counts once a `flushed` event covers it. */
  BatchHeader: 2,
  /** A `JournalEvent` as JSON. */
  Event: 3,
} as const;

export type JournalEvent =
  | LogChange
  | { readonly kind: 'create'; readonly identity: LogIdentity }
  | { readonly kind: 'delete' }
  /** For all logs: the journal goes on past damage. Each replica id is shifted, which makes its replica a stranger. */
  | { readonly kind: 'damaged'; readonly replicaIdShift: number };

/** Fixed for the life of a data directory. */
export interface JournalLayout {
  readonly fileBytes: number;
  /** Unknown to clients, so that bytes inside an old record cannot pass for a frame. */
  readonly secret: number;
}

/** The boundary between two frames. */
export interface JournalCursor {
  readonly position: number;
  readonly previousCrc: number;
}

export interface FrameHeader extends JournalCursor {
  /** Makes a frame that is written again after a crash differ from the first, so the old successors stay cut off. */
  readonly runId: number;
  readonly sizeBytes: number;
  /** How far the journal was durable when this frame was made. A bad frame before that is damage, not a torn tail. */
  readonly durablePosition: number;
}

export function fileNumberOf(layout: JournalLayout, position: number): number {
  return Math.floor(position / layout.fileBytes);
}

export function journalPath(fileNumber: number): string {
  return `${JOURNAL_DIRECTORY}/${String(fileNumber).padStart(12, '0')}.journal`;
}

export function fileNumbersIn(names: readonly string[]): number[] {
  const numbers = names.filter((name) => /^\d+\.journal$/.test(name)).map((name) => Number.parseInt(name, 10));
  return numbers.sort((a, b) => a - b);
}

function saltOf(layout: JournalLayout, position: number): number {
  return (layout.secret ^ fileNumberOf(layout, position)) >>> 0;
}

/** Returns the frame's checksum. */
export function writeFrameHeader(frame: Buffer, layout: JournalLayout, header: FrameHeader): number {
  frame.writeUInt32BE(FORMAT_VERSION, 4);
  frame.writeUInt32BE(saltOf(layout, header.position), 8);
  frame.writeUInt32BE(header.runId, 12);
  frame.writeUInt32BE(header.previousCrc, 16);
  frame.writeUInt32BE(header.sizeBytes, 20);
  frame.writeDoubleBE(header.position, 24);
  frame.writeDoubleBE(header.durablePosition, 32);
  const crc = crc32c(frame.subarray(4, header.sizeBytes));
  frame.writeUInt32BE(crc, 0);
  return crc;
}

/** The intact frame that was written for `position`, if that is what `file` holds there. */
export function readFrameHeader(
  file: Buffer,
  layout: JournalLayout,
  position: number,
): (FrameHeader & { readonly crc: number }) | undefined {
  const at = position % layout.fileBytes;
  if (at + FRAME_HEADER_BYTES > file.length) return undefined;
  if (file.readUInt32BE(at + 8) !== saltOf(layout, position) || file.readDoubleBE(at + 24) !== position)
    return undefined;
  const sizeBytes = file.readUInt32BE(at + 20);
  if (sizeBytes < FRAME_HEADER_BYTES || at + sizeBytes > file.length) return undefined;
  const crc = file.readUInt32BE(at);
  if (crc !== crc32c(file.subarray(at + 4, at + sizeBytes))) return undefined;
  checkFormatVersion(journalPath(fileNumberOf(layout, position)), file.readUInt32BE(at + 4), FORMAT_VERSION);
  return {
    crc,
    runId: file.readUInt32BE(at + 12),
    previousCrc: file.readUInt32BE(at + 16),
    sizeBytes,
    position,
    durablePosition: file.readDoubleBE(at + 32),
  };
}
