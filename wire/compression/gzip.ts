// RFC 1952. The framing is read here because gunzip passes over trailing bytes and joins several members, whereas
// librdkafka stops after the first.
import { constants, gzipSync, inflateRawSync, type Zlib } from 'node:zlib';
import { crc32 } from '@node-rs/crc32';
import { Reader } from '../reader.js';
import { checkOutputSize, refuseTrailingBytes, type Compressor } from './compressor.js';

const MAGIC_AND_DEFLATE = 0x1f8b08;
const TRAILER_BYTES = 8;
const DEFLATE_RATIO_MAX = 1032;
const Flag = { HeaderCrc: 0x02, Extra: 0x04, Name: 0x08, Comment: 0x10, Reserved: 0xe0 } as const;

export const gzip: Compressor = {
  compress: (data) => gzipSync(data),

  decompress(data, bytesMax) {
    const reader = new Reader(data);
    skipHeader(reader, data);
    const deflated = reader.raw(Math.max(0, reader.remaining - TRAILER_BYTES));
    const trailer = reader.raw(TRAILER_BYTES);
    const declaredBytes = trailer.readUInt32LE(4);
    if (declaredBytes > deflated.length * DEFLATE_RATIO_MAX) throw new Error('the trailer declares an impossible size');
    checkOutputSize(declaredBytes, bytesMax);

    // Node's typings do not know that `info` changes what is returned.
    const { buffer, engine } = inflateRawSync(deflated, {
      info: true,
      maxOutputLength: Math.max(1, declaredBytes),
      chunkSize: Math.max(constants.Z_MIN_CHUNK, declaredBytes + 1),
    }) as unknown as { buffer: Buffer; engine: Zlib };
    refuseTrailingBytes(deflated.length - engine.bytesWritten);
    if (buffer.length !== declaredBytes || crc32(buffer) !== trailer.readUInt32LE(0)) {
      throw new Error('the size or checksum in the trailer is wrong');
    }
    return buffer;
  },
};

function skipHeader(reader: Reader, data: Buffer): void {
  const start = reader.uint32();
  const flags = start & 0xff;
  if (start >>> 8 !== MAGIC_AND_DEFLATE || flags & Flag.Reserved) throw new Error('the header is not that of gzip');
  reader.skip(6); // A time, a level and an operating system.
  if (flags & Flag.Extra) reader.skip(reader.raw(2).readUInt16LE());
  if (flags & Flag.Name) while (reader.int8() !== 0);
  if (flags & Flag.Comment) while (reader.int8() !== 0);
  if (flags & Flag.HeaderCrc) {
    const expected = crc32(data.subarray(0, reader.position)) & 0xffff;
    if (reader.raw(2).readUInt16LE() !== expected) throw new Error('the header checksum is wrong');
  }
}
