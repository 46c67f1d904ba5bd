// A segment file is a header, then record batches as consumers get them. Each write is padded to the end of its
// block and the next starts on a fresh one, so no block is ever written twice and no crash can tear an old record.
// A pack is written once. It holds pieces of many logs, each laid out as a segment file and starting on a fresh block.
import { alignUp, BLOCK_BYTES } from '../platform/disk.js';
import { isPiece, type LogIdentity, type Segment } from './log-state.js';

export const SEGMENT_DIRECTORY = 'segments';
export const SEGMENT_HEADER_BYTES = 8;
/** No batch starts with this byte, because offsets are not negative. */
export const PADDING_BYTE = 0xff;

const MAGIC = 'QSEG';
const FORMAT_VERSION = 1;

export function segmentPath(log: LogIdentity, segment: Segment, extension: 'segment' | 'index'): string {
  if (isPiece(segment)) return `${SEGMENT_DIRECTORY}/${segment.packSerial}.pack`;
  return `${SEGMENT_DIRECTORY}/${log.topicId}.${log.partition}.${segment.baseOffset}.${segment.serial}.${extension}`;
}

/** The serial in the name of a segment, an index or a pack; undefined for any other file. */
export function serialInName(name: string): number | undefined {
  const serial = (/^[\w-]+\.\d+\.\d+\.(\d+)\.(?:segment|index)$/.exec(name) ?? /^(\d+)\.pack$/.exec(name))?.[1];
  return serial === undefined ? undefined : Number(serial);
}

export function writeSegmentHeader(block: Buffer): void {
  block.write(MAGIC, 0, 'latin1');
  block.writeUInt32BE(FORMAT_VERSION, 4);
}

/** A later release would have changed the checkpoint's version too, so another version here is damage. */
export function hasSegmentHeader(block: Buffer): boolean {
  return (
    block.length >= SEGMENT_HEADER_BYTES &&
    block.toString('latin1', 0, 4) === MAGIC &&
    block.readUInt32BE(4) === FORMAT_VERSION
  );
}

/** Where the next batch starts, in a buffer that begins on a block boundary. */
export function skipPadding(blocks: Buffer, at: number): number {
  return at % BLOCK_BYTES !== 0 && blocks[at] === PADDING_BYTE ? alignUp(at) : at;
}
