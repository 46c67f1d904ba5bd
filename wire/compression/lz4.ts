// The LZ4 frame format. The library's own frame call has no cap, is more forgiving than consumers are, and clears a
// whole block (up to 4 MiB) for the smallest frame. So the frame is read here, and the library is given single blocks.
import { compressFrameSync, uncompressSync } from 'lz4-napi';
import { Reader } from '../reader.js';
import { checkBlockCount, checkOutputSize, joinBlocks, refuseTrailingBytes, type Compressor } from './compressor.js';
import { xxhash32 } from './xxhash32.js';

const MAGIC = 0x04224d18;
const VERSION_1 = 0x40;
const STORED_BLOCK = 0x80000000;
const Flag = { ContentChecksum: 0x04, ContentSize: 0x08, BlockChecksums: 0x10, IndependentBlocks: 0x20 } as const;
const VERSION_RESERVED_AND_DICTIONARY = 0xc3;

interface Block {
  readonly bytes: Buffer;
  readonly isStored: boolean;
  readonly inflatedBytes: number;
}

export const lz4: Compressor = {
  compress: (data) => compressFrameSync(data),

  decompress(data, bytesMax) {
    const reader = new Reader(data);
    const { flags, blockBytesMax, declaredBytes } = readHeader(reader, data);
    const blocks = readBlocks(reader, flags, blockBytesMax, bytesMax);
    const checksum = flags & Flag.ContentChecksum ? readUint32(reader) : undefined;
    refuseTrailingBytes(reader.remaining);

    const content = joinBlocks(blocks.map(inflateBlock));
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

function readBlocks(reader: Reader, flags: number, blockBytesMax: number, bytesMax: number): Block[] {
  const blocks: Block[] = [];
  let totalBytes = 0;
  for (let head = readUint32(reader); head !== 0; head = readUint32(reader)) {
    const bytes = reader.raw(head & ~STORED_BLOCK);
    const isStored = (head & STORED_BLOCK) !== 0;
    const inflatedBytes = isStored ? bytes.length : measureBlock(bytes, blockBytesMax);
    if (inflatedBytes === 0) throw new Error('a block is empty');
    if (Math.max(bytes.length, inflatedBytes) > blockBytesMax)
      throw new Error('a block is larger than the frame allows');
    if (flags & Flag.BlockChecksums && readUint32(reader) !== xxhash32(bytes))
      throw new Error('a block checksum is wrong');
    totalBytes += inflatedBytes;
    checkOutputSize(totalBytes, bytesMax);
    checkBlockCount(blocks.push({ bytes, isStored, inflatedBytes }), bytesMax);
  }
  return blocks;
}

function inflateBlock({ bytes, isStored, inflatedBytes }: Block): Buffer {
  if (isStored) return bytes;
  // The library wants the size in front of the block, and holds the block to it.
  const sized = Buffer.allocUnsafe(4 + bytes.length);
  sized.writeUInt32LE(inflatedBytes);
  sized.set(bytes, 4);
  return uncompressSync(sized);
}

function readUint32(reader: Reader): number {
  return reader.raw(4).readUInt32LE();
}

/** Adds up a block's sequences, each some literal bytes and then a copy of earlier output, without producing them. */
function measureBlock(block: Buffer, blockBytesMax: number): number {
  const end = block.length;
  let at = 0;
  let sizeBytes = 0;
  while (at < end) {
    const token = block[at++]!;
    let literalBytes = token >> 4;
    for (let more = literalBytes === 15; more && at < end; more = block[at++] === 255) literalBytes += block[at]!;
    at += literalBytes;
    sizeBytes += literalBytes;
    if (at === end) return sizeBytes;

    // The reference decoder, which Java and librdkafka use, needs these margins after every copy.
    if (at > end - 8 || sizeBytes > blockBytesMax - 12) break;
    const distance = block[at]! | (block[at + 1]! << 8);
    at += 2;
    if (distance === 0 || distance > sizeBytes) throw new Error('a block copies from outside itself');
    let copyBytes = token & 15;
    for (let more = copyBytes === 15; more && at < end; more = block[at++] === 255) copyBytes += block[at]!;
    sizeBytes += copyBytes + 4;
    if (at > end - 6 || sizeBytes > blockBytesMax - 5) break;
  }
  throw new Error('a block does not end in literal bytes within its size');
}
