// The LZ4 frame format. The library's decoder has no cap, is more forgiving than consumers are, and allocates each
// result, which under load costs more in garbage collection than the decoding does.
import { compressFrameSync } from 'lz4-napi';
import { Reader } from '../reader.js';
import { checkBlockCount, checkOutputSize, refuseTrailingBytes, type Compressor } from './compressor.js';
import { inflateBlock, OVERRUN_BYTES } from './lz4-block.js';
import { xxhash32 } from './xxhash32.js';

const MAGIC = 0x04224d18;
const VERSION_1 = 0x40;
const STORED_BLOCK = 0x80000000;
const Flag = { ContentChecksum: 0x04, ContentSize: 0x08, BlockChecksums: 0x10, IndependentBlocks: 0x20 } as const;
const VERSION_RESERVED_AND_DICTIONARY = 0xc3;
/** No byte of a block stands for more. */
const EXPANSION_MAX = 255;
const KEPT_BYTES = 4 * 1024 * 1024;

/** Holds a copy of the frame, and then its content. Pages cost nothing until they are used. */
let kept: Buffer | undefined;

export const lz4: Compressor = {
  compress: (data) => compressFrameSync(data),

  decompress(data, bytesMax) {
    const reader = new Reader(data);
    const { flags, blockBytesMax, declaredBytes } = readHeader(reader, data);
    const content = inflateBlocks(reader, data, flags, blockBytesMax, bytesMax);
    const checksum = flags & Flag.ContentChecksum ? readUint32(reader) : undefined;
    refuseTrailingBytes(reader.remaining);
    if (declaredBytes !== 0 && declaredBytes !== content.length) throw new Error('the declared size is wrong');
    if (checksum !== undefined && checksum !== xxhash32(content)) throw new Error('the content checksum is wrong');
    return content;
  },
};

/** A declared size of 0 means unknown. */
function readHeader(reader: Reader, data: Buffer): { flags: number; blockBytesMax: number; declaredBytes: number } {
  if (reader.uint32() !== MAGIC) throw new Error('the header is not that of an LZ4 frame');
  const start = reader.position;
  const flags = reader.int8();
  const sizeCode = reader.int8();
  if ((flags & VERSION_RESERVED_AND_DICTIONARY) !== VERSION_1 || (sizeCode & 0xcf) !== 0x40) {
    throw new Error('the frame has an unknown version, option or block size');
  }
  if (!(flags & Flag.IndependentBlocks)) throw new Error('the blocks are linked, which Java consumers cannot read');
  const declaredBytes = flags & Flag.ContentSize ? readUint32(reader) + readUint32(reader) * 2 ** 32 : 0;
  const checksum = xxhash32(data.subarray(start, reader.position)) >> 8;
  if (((reader.int8() ^ checksum) & 0xff) !== 0) throw new Error('the header checksum is wrong');
  return { flags, blockBytesMax: 1 << (8 + 2 * (sizeCode >> 4)), declaredBytes };
}

function inflateBlocks(reader: Reader, data: Buffer, flags: number, blockBytesMax: number, bytesMax: number): Buffer {
  const contentStart = data.length + OVERRUN_BYTES;
  let memory = withRoom((kept ??= Buffer.allocUnsafeSlow(KEPT_BYTES)), 0, contentStart);
  memory.set(data);
  let outStart = contentStart;
  for (let head = readUint32(reader), count = 1; head !== 0; head = readUint32(reader), count++) {
    checkBlockCount(count, bytesMax);
    const start = reader.position;
    const bytes = reader.raw(head & ~STORED_BLOCK);
    const end = reader.position;
    if (bytes.length > blockBytesMax) throw new Error('a block is larger than the frame allows');
    if (flags & Flag.BlockChecksums && readUint32(reader) !== xxhash32(bytes))
      throw new Error('a block checksum is wrong');
    const roomBytes = Math.min(blockBytesMax, bytes.length * EXPANSION_MAX, contentStart + bytesMax - outStart);
    const outLimit = outStart + roomBytes;
    memory = withRoom(memory, outStart, outLimit + OVERRUN_BYTES);
    const view = new DataView(memory.buffer);
    let outEnd = -1;
    if ((head & STORED_BLOCK) === 0)
      outEnd = inflateBlock(memory, view, { start, end, outStart, outLimit, blockBytesMax });
    else if (bytes.length <= roomBytes) outEnd = outStart + bytes.copy(memory, outStart);
    if (outEnd === -1) {
      checkOutputSize(outLimit + 1 - contentStart, bytesMax);
      throw new Error('a block is larger than the frame allows');
    }
    if (outEnd === outStart) throw new Error('a block is empty');
    outStart = outEnd;
  }
  return memory.subarray(contentStart, outStart);
}

function withRoom(memory: Buffer, usedBytes: number, neededBytes: number): Buffer {
  if (neededBytes <= memory.length) return memory;
  const larger = Buffer.allocUnsafeSlow(Math.max(neededBytes, 2 * memory.length));
  memory.copy(larger, 0, 0, usedBytes);
  return larger;
}

function readUint32(reader: Reader): number {
  return reader.raw(4).readUInt32LE();
}
