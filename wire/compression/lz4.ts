// The LZ4 frame format. The library has no cap on its output and is more forgiving than consumers are, so the frame is
// measured here first. The library then verifies the header, block and content checksums.
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { Reader } from '../reader.js';
import { checkBlockCount, checkOutputSize, refuseTrailingBytes, type Compressor } from './compressor.js';

const MAGIC = 0x04224d18;
const VERSION_1 = 0x40;
const STORED_BLOCK = 0x80000000;
const Flag = { ContentChecksum: 0x04, ContentSize: 0x08, BlockChecksums: 0x10, IndependentBlocks: 0x20 } as const;
const VERSION_RESERVED_AND_DICTIONARY = 0xc3;

export const lz4: Compressor = {
  compress: (data) => compressFrameSync(data),

  decompress(data, bytesMax) {
    checkFrame(new Reader(data), bytesMax);
    return decompressFrameSync(data);
  },
};

function checkFrame(reader: Reader, bytesMax: number): void {
  if (reader.uint32() !== MAGIC) throw new Error('the header is not that of an LZ4 frame');
  const flags = reader.int8();
  const sizeCode = reader.int8();
  if ((flags & VERSION_RESERVED_AND_DICTIONARY) !== VERSION_1 || (sizeCode & 0xcf) !== 0x40) {
    throw new Error('the frame has an unknown version, option or block size');
  }
  if (!(flags & Flag.IndependentBlocks)) throw new Error('the blocks are linked, which Java consumers cannot read');
  const blockBytesMax = 1 << (8 + 2 * (sizeCode >> 4));
  reader.skip(flags & Flag.ContentSize ? 9 : 1);

  let sizeBytes = 0;
  for (let blockCount = 1; ; blockCount++) {
    const head = reader.raw(4).readUInt32LE();
    if (head === 0) break;
    checkBlockCount(blockCount, bytesMax);
    const block = reader.raw(head & ~STORED_BLOCK);
    const blockBytes = head & STORED_BLOCK ? block.length : measureBlock(block, blockBytesMax);
    if (blockBytes === 0) throw new Error('a block is empty');
    if (Math.max(block.length, blockBytes) > blockBytesMax) throw new Error('a block is larger than the frame allows');
    sizeBytes += blockBytes;
    checkOutputSize(sizeBytes, bytesMax);
    if (flags & Flag.BlockChecksums) reader.skip(4);
  }
  if (flags & Flag.ContentChecksum) reader.skip(4);
  refuseTrailingBytes(reader.remaining);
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
