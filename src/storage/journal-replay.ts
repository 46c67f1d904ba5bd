import { allocateAligned } from '../platform/aligned-memory.js';
import { alignUp, BLOCK_BYTES, type Disk } from '../platform/disk.js';
import { unlessUnreadable } from './block-reader.js';
import {
  fileNumberOf,
  FRAME_HEADER_BYTES,
  type JournalCursor,
  type JournalLayout,
  journalPath,
  readFrameHeader,
  RECORD_HEADER_BYTES,
} from './journal-format.js';

/** The payload's memory is reused after the call. */
export type RecordVisitor = (position: number, kind: number, logId: number, payload: Buffer) => void;

export interface ReplayEnd {
  readonly cursor: JournalCursor;
  /** Set if records that were durable are missing after the cursor. It says where. */
  readonly damage: string | undefined;
}

/** Visits every record from `start` to the end of the chain of frames. */
export async function replayJournal(
  disk: Disk,
  layout: JournalLayout,
  fileNumbers: readonly number[],
  start: JournalCursor,
  visit: RecordVisitor,
): Promise<ReplayEnd> {
  const firstNumber = fileNumberOf(layout, start.position);
  const startInFile = start.position % layout.fileBytes;
  const missing = `${journalPath(firstNumber)} is missing or shorter than its checkpoint says`;
  let damage = startInFile > 0 && !fileNumbers.includes(firstNumber) ? missing : undefined;

  const memory = allocateAligned(layout.fileBytes);
  let end = start;
  for (const fileNumber of fileNumbers.filter((candidate) => candidate >= firstNumber)) {
    const content = await readWhole(disk, journalPath(fileNumber), memory);
    if (content === undefined) {
      damage ??= `${journalPath(fileNumber)} cannot be read`;
      continue;
    }
    if (fileNumber === firstNumber && content.length < startInFile) damage = missing;
    const fileStart = fileNumber * layout.fileBytes;
    // The search goes on past the end of the chain: a later frame may show that the break is not a torn tail.
    for (let position = Math.max(fileStart, end.position); position < fileStart + content.length;) {
      const frame = readFrameHeader(content, layout, position);
      if (frame === undefined) {
        position += BLOCK_BYTES;
        continue;
      }
      const next = position + alignUp(frame.sizeBytes);
      if (frame.previousCrc === end.previousCrc && (position === end.position || position === fileStart)) {
        visitRecords(content.subarray(position - fileStart), position, frame.sizeBytes, visit);
        end = { position: next, previousCrc: frame.crc };
        // The chain goes on past damage only where an earlier recovery has dealt with it.
        damage = undefined;
      } else if (frame.durablePosition > end.position) {
        const path = journalPath(fileNumberOf(layout, end.position));
        damage ??= `${path} is damaged at byte ${end.position % layout.fileBytes}, before its durable end`;
      }
      position = next;
    }
  }
  return { cursor: end, damage };
}

async function readWhole(disk: Disk, path: string, memory: Buffer): Promise<Buffer | undefined> {
  const file = await disk.open(path, 'existing').catch(unlessUnreadable);
  if (file === undefined) return undefined;
  try {
    // What is replayed will be reported as durable. A sync that fails is not damage: it stops the node.
    await file.sync();
    return await file.read(memory, 0).then((sizeBytes) => memory.subarray(0, sizeBytes), unlessUnreadable);
  } finally {
    await file.close();
  }
}

function visitRecords(frame: Buffer, framePosition: number, sizeBytes: number, visit: RecordVisitor): void {
  for (let at = FRAME_HEADER_BYTES; at < sizeBytes;) {
    const end = at + RECORD_HEADER_BYTES + frame.readUInt32BE(at + 5);
    visit(framePosition + at, frame[at]!, frame.readUInt32BE(at + 1), frame.subarray(at + RECORD_HEADER_BYTES, end));
    at = end;
  }
}
