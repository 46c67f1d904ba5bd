import { deflateRawSync, gunzipSync, gzipSync } from 'node:zlib';
import { crc32 } from '@node-rs/crc32';
import fc from 'fast-check';
import { compressFrameSync, decompressFrameSync } from 'lz4-napi';
import { describe, expect, test } from 'vitest';
import { OutputLimitError } from './compressor.js';
import { gzip } from './gzip.js';
import { lz4 } from './lz4.js';
import { snappy } from './snappy.js';
import { xxhash32 } from './xxhash32.js';
import { zstd } from './zstd.js';

const ROOM = 1 << 20;
const text = Buffer.from(Array.from({ length: 20_000 }, (_, index) => `line ${index * index}`).join('\n'));
const hex = (digits: string): Buffer => Buffer.from(digits.replaceAll(' ', ''), 'hex');
const join = (...parts: Buffer[]): Buffer => Buffer.concat(parts);

function flipped(data: Buffer, at: number): Buffer {
  const copy = Buffer.from(data);
  copy[at < 0 ? copy.length + at : at]! ^= 1;
  return copy;
}

function uint32(value: number, order: 'BE' | 'LE'): Buffer {
  const bytes = Buffer.alloc(4);
  bytes[`writeUInt32${order}`](value);
  return bytes;
}

describe.each(Object.entries({ gzip, snappy, lz4, zstd }))('%s', (_, codec) => {
  const packed = codec.compress(text);

  test('inflates to exactly the limit and no further', () => {
    expect(codec.decompress(packed, text.length).equals(text)).toBe(true);
    expect(() => codec.decompress(packed, text.length - 1)).toThrow(OutputLimitError);
  });

  test.each([
    ['a trailing byte', join(packed, hex('00'))],
    ['a second stream', join(packed, packed)],
    ['a cut stream', packed.subarray(0, -1)],
    ['nothing', hex('')],
  ])('refuses %s', (_, data) => {
    expect(() => codec.decompress(data, 2 ** 30)).toThrow(/./);
  });
});

describe('gzip framing', () => {
  test('a bomb that understates its size is stopped at that size', () => {
    const bomb = gzipSync(Buffer.alloc(8 * ROOM));
    bomb.writeUInt32LE(100, bomb.length - 4);
    expect(() => gzip.decompress(bomb, ROOM)).toThrow('larger than 100 bytes');
  });

  test('an empty first member cannot hide the records in a second', () => {
    expect(() => gzip.decompress(join(gzipSync(''), gzipSync(text)), ROOM)).toThrow('follow the end');
  });

  test('optional header fields are stepped over, and both checksums are checked', () => {
    const head = hex('1f8b08 1e 00000000 00 03 0200abcd 6e00 6300');
    const trailer = join(uint32(crc32(text), 'LE'), uint32(text.length, 'LE'));
    const data = join(head, uint32(crc32(head), 'LE').subarray(0, 2), deflateRawSync(text), trailer);
    expect(gzip.decompress(data, ROOM).equals(gunzipSync(data))).toBe(true);
    expect(() => gzip.decompress(flipped(data, head.length), ROOM)).toThrow('header checksum');
    expect(() => gzip.decompress(flipped(data, -8), ROOM)).toThrow('checksum in the trailer');
  });
});

describe('snappy framing', () => {
  const xerial = (...blocks: Buffer[]): Buffer =>
    join(hex('82534e4150505900 00000001 00000001'), ...blocks.flatMap((block) => [uint32(block.length, 'BE'), block]));

  test("xerial's blocks are joined, and count against one limit", () => {
    const data = xerial(snappy.compress(text.subarray(0, 32768)), snappy.compress(text.subarray(32768)));
    expect(snappy.decompress(data, ROOM).equals(text)).toBe(true);
    expect(() => snappy.decompress(data, text.length - 1)).toThrow(OutputLimitError);
    expect(() => snappy.decompress(join(data, hex('00')), ROOM)).toThrow('needs 4 bytes');
  });

  test('a claim of 4 GiB, or a flood of tiny blocks, is over the limit', () => {
    expect(() => snappy.decompress(hex('ffffffff0f 0061'), ROOM)).toThrow(OutputLimitError);
    expect(() => snappy.decompress(xerial(...Array<Buffer>(2000).fill(hex('010061'))), ROOM)).toThrow('blocks');
  });
});

describe('lz4 framing', () => {
  const frame = (descriptor: string, block: string): Buffer =>
    join(
      hex('04224d18'),
      hex(descriptor),
      Buffer.of(xxhash32(hex(descriptor)) >> 8),
      uint32(hex(block).length, 'LE'),
      hex(block),
      hex('00000000'),
    );
  // One literal "a", a copy of 7 from 1 back, and then 5 literals.
  const block = '13 61 0100 50 6262626262';

  test('every checksum is verified, at every length of input', () => {
    for (const length of [...Array(40).keys(), text.length - 1]) {
      const content = text.subarray(0, length + 1);
      const data = compressFrameSync(content, { blockChecksums: true, contentChecksum: true });
      expect(lz4.decompress(data, ROOM).equals(content)).toBe(true);
      expect(() => lz4.decompress(flipped(data, 6), ROOM)).toThrow('header checksum');
      expect(() => lz4.decompress(flipped(data, -9), ROOM)).toThrow('block checksum');
      expect(() => lz4.decompress(flipped(data, -1), ROOM)).toThrow('content checksum');
    }
  });

  const runs = fc.array(fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 120 }), fc.nat(300)), { minLength: 1 });
  const contents = runs.map((parts) =>
    join(...parts.map(([bytes, extra]) => Buffer.alloc(bytes.length + extra, bytes))),
  );

  test('inflates what the library wrote, for copies of every length and distance', () => {
    const property = fc.property(contents, (content) =>
      lz4.decompress(compressFrameSync(content), ROOM).equals(content),
    );
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test('accepts a damaged block only if the library reads the same from it', () => {
    let acceptedCount = 0;
    const property = fc.property(contents, fc.nat(), fc.nat(255), (content, place, byte) => {
      const data = compressFrameSync(content);
      data[11 + (place % (data.length - 15))] = byte;
      let ours: Buffer;
      try {
        ours = lz4.decompress(data, ROOM);
      } catch {
        return true;
      }
      acceptedCount++;
      return ours.equals(decompressFrameSync(data));
    });
    fc.assert(property, { seed: 2, numRuns: 2000 });
    expect(acceptedCount).toBeGreaterThan(500);
  });

  test('content larger than the memory that is kept comes out whole', () => {
    const content = Buffer.alloc(9_000_000, text);
    expect(lz4.decompress(compressFrameSync(content), content.length).equals(content)).toBe(true);
  });

  test('a size may be declared', () => {
    expect(lz4.decompress(frame('68 40 0d00000000000000', block), ROOM).toString()).toBe('aaaaaaaabbbbb');
  });

  test.each([
    ['declared size is wrong', frame('68 40 0e00000000000000', block)],
    ['blocks are linked', frame('40 40', block)],
    ['unknown version, option or block size', frame('60 30', block)],
    ['copies from outside itself', frame('60 40', '13 61 0200 50 6262626262')],
    ['does not end in literal bytes', frame('60 40', '13 61 0100 10 62')],
    ['within its size', frame('60 40', `1f 61 0100 ${'ff'.repeat(300)}00 50 6262626262`)],
    ['block is empty', frame('60 40', '00')],
  ])('refuses with "%s"', (problem, data) => {
    expect(() => lz4.decompress(data, ROOM)).toThrow(problem);
  });
});

describe('zstd framing', () => {
  // Blocks that repeat "a" 128 KiB times.
  const repeats = (count: number): Buffer => hex('020010 61'.repeat(count - 1) + '030010 61');
  const frame = (header: string, blocks: Buffer): Buffer => join(hex('28b52ffd'), hex(header), blocks);

  test('a frame with no declared size, as Java writes, is held to the limit', () => {
    // The library's header for this much text is a flag byte and a four-byte size.
    const streamed = frame('00 58', zstd.compress(text).subarray(9));
    expect(zstd.decompress(streamed, text.length).equals(text)).toBe(true);
    expect(() => zstd.decompress(streamed, text.length - 1)).toThrow(OutputLimitError);
  });

  test('a 4 KB bomb of 128 MiB is refused, whatever size it declares', () => {
    expect(() => zstd.decompress(frame('00 58', repeats(1024)), ROOM)).toThrow(OutputLimitError);
    expect(() => zstd.decompress(frame('80 58 00000008', repeats(1024)), ROOM)).toThrow(OutputLimitError);
    expect(() => zstd.decompress(frame('80 58 10000000', repeats(1024)), ROOM)).toThrow('damaged');
  });

  test.each([
    ['window', frame('00 90', repeats(1))],
    ['dictionary', frame('01 58 07', repeats(1))],
    ['more than its blocks can hold', frame('c0 58 0000020001000000', repeats(1))],
    ['wrong type or size', frame('00 00', repeats(1))],
    ['checksum', frame('04 58', join(repeats(1), hex('00000000')))],
  ])('refuses with "%s"', (problem, data) => {
    expect(() => zstd.decompress(data, ROOM)).toThrow(problem);
  });

  test('the host program can start the same library without harm to either', async () => {
    const packed = zstd.compress(text);
    const theirs = await import('@bokuweb/zstd-wasm');
    await theirs.init();
    expect(text.equals(theirs.decompress(packed))).toBe(true);
    expect(zstd.decompress(Buffer.from(theirs.compress(text, 3)), ROOM).equals(text)).toBe(true);
    expect(zstd.decompress(zstd.compress(text), ROOM).equals(text)).toBe(true);
  });
});
