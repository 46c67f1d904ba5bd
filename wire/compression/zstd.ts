// RFC 8878. The frame is measured here first, so that no memory is taken on its word.
import { Reader } from '../reader.js';
import { checkBlockCount, checkOutputSize, refuseTrailingBytes, type Compressor } from './compressor.js';
import { loadZstdLibrary } from './zstd-library.js';

const MAGIC = 0x28b52ffd;
const BLOCK_BYTES_MAX = 128 * 1024;
/** Streaming decoders, Java's among them, refuse a larger window by default. */
const WINDOW_BYTES_MAX = 2 ** 27;
const Flag = { Checksum: 0x04, Reserved: 0x08, SingleSegment: 0x20 } as const;
const BlockType = { Raw: 0, Repeat: 1, Compressed: 2 } as const;
const DESTINATION_TOO_SMALL = -70;

const { compress, decompress } = await loadZstdLibrary();

export const zstd: Compressor = {
  compress: (data) => asBuffer(compress(data)),

  decompress(data, bytesMax) {
    const reader = new Reader(data);
    const { declaredBytes, windowBytes, hasChecksum } = readHeader(reader);
    const boundBytes = boundBlocks(reader, Math.min(windowBytes, BLOCK_BYTES_MAX), bytesMax);
    if (hasChecksum) reader.skip(4);
    refuseTrailingBytes(reader.remaining);
    if (declaredBytes !== undefined) {
      if (declaredBytes > boundBytes) throw new Error('the frame declares more than its blocks can hold');
      checkOutputSize(declaredBytes, bytesMax);
    }
    const result = decompress(data, declaredBytes ?? Math.min(boundBytes, bytesMax));
    if (typeof result !== 'number') return asBuffer(result);
    if (result === DESTINATION_TOO_SMALL) checkOutputSize(declaredBytes ?? boundBytes, bytesMax);
    throw new Error('a block or the checksum is damaged');
  },
};

function readHeader(reader: Reader): { declaredBytes: number | undefined; windowBytes: number; hasChecksum: boolean } {
  if (reader.uint32() !== MAGIC) throw new Error('the header is not that of a zstd frame');
  const flags = readLittleEndian(reader, 1);
  if (flags & Flag.Reserved) throw new Error('the frame has an unknown option');
  const windowCode = flags & Flag.SingleSegment ? undefined : readLittleEndian(reader, 1);
  if (readLittleEndian(reader, [0, 1, 2, 4][flags & 3]!) !== 0) throw new Error('the frame needs a dictionary');

  const sizeFieldBytes = [windowCode === undefined ? 1 : 0, 2, 4, 8][flags >> 6]!;
  const size = readLittleEndian(reader, sizeFieldBytes) + (sizeFieldBytes === 2 ? 256 : 0);
  const windowBytes = windowCode === undefined ? size : 2 ** (10 + (windowCode >> 3)) * (1 + (windowCode & 7) / 8);
  if (windowBytes > WINDOW_BYTES_MAX) throw new Error(`the frame needs a window of over ${WINDOW_BYTES_MAX} bytes`);
  return {
    declaredBytes: sizeFieldBytes === 0 ? undefined : size,
    windowBytes,
    hasChecksum: (flags & Flag.Checksum) !== 0,
  };
}

/** Steps over the blocks and returns the most they can inflate to. */
function boundBlocks(reader: Reader, blockBytesMax: number, bytesMax: number): number {
  let boundBytes = 0;
  for (let blockCount = 1; ; blockCount++) {
    checkBlockCount(blockCount, bytesMax);
    const head = readLittleEndian(reader, 3);
    const type = (head >> 1) & 3;
    const sizeBytes = head >> 3;
    if (type > BlockType.Compressed || sizeBytes > blockBytesMax) throw new Error('a block has a wrong type or size');
    reader.skip(type === BlockType.Repeat ? 1 : sizeBytes);
    boundBytes += type === BlockType.Compressed ? blockBytesMax : sizeBytes;
    if (head & 1) return boundBytes;
  }
}

function readLittleEndian(reader: Reader, sizeBytes: number): number {
  let value = 0;
  for (let index = 0; index < sizeBytes; index++) value += (reader.int8() & 0xff) * 256 ** index;
  return value;
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
