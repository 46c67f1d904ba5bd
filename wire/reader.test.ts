import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MalformedMessageError, Reader } from './reader.js';
import { SEED } from './testing/arbitraries.js';
import { Writer } from './writer.js';

const readerOf = (hex: string): Reader => new Reader(Buffer.from(hex, 'hex'));

function written(write: (writer: Writer) => void): Buffer {
  const writer = new Writer(Buffer.alloc(0));
  write(writer);
  return writer.finish();
}

describe('numbers', () => {
  test('int64 agrees with BigInt', () => {
    fc.assert(
      fc.property(fc.maxSafeInteger(), (value) => {
        const bytes = written((writer) => writer.int64(value));
        expect(bytes.readBigInt64BE()).toBe(BigInt(value));
        expect(new Reader(bytes).int64()).toBe(value);
      }),
      { seed: SEED, numRuns: 500 },
    );
  });

  test('int64 beyond 53 bits is read approximately and written clamped', () => {
    expect(readerOf('7fffffffffffffff').int64()).toBe(2 ** 63);
    expect(written((writer) => writer.int64(2 ** 63)).toString('hex')).toBe('7fffffffffffffff');
    expect(written((writer) => writer.int64(-Infinity)).toString('hex')).toBe('8000000000000000');
  });

  test('varints of every kind survive a round trip', () => {
    fc.assert(
      fc.property(fc.integer(), fc.maxSafeInteger(), (int, long) => {
        const reader = new Reader(
          written((writer) => {
            writer.varint(int);
            writer.uvarint(int >>> 0);
            writer.varlong(long);
          }),
        );
        expect([reader.varint(), reader.uvarint(), reader.varlong(), reader.remaining]).toEqual([
          int,
          int >>> 0,
          long,
          0,
        ]);
      }),
      { seed: SEED, numRuns: 500 },
    );
  });
});

describe('Reader', () => {
  test.each<[string, string, (reader: Reader) => unknown]>([
    ['a varint over 32 bits', 'ffffffff1f', (reader) => reader.uvarint()],
    ['a varlong over 64 bits', 'ffffffffffffffffff02', (reader) => reader.varlong()],
    ['a string longer than the message', '000561', (reader) => reader.string(false)],
    ['a null required string', '00', (reader) => reader.string(true)],
    ['bytes longer than the message', '7fffffff00', (reader) => reader.bytes(false)],
    ['an array longer than the message', '7fffffff00', (reader) => reader.arrayLength(false)],
    ['a tagged field longer than the message', '010005aa', (reader) => reader.skipTaggedFields()],
    ['invalid UTF-8 too long to echo', '7fff' + 'ff'.repeat(0x7fff), (reader) => reader.string(false)],
  ])('refuses %s', (_, hex, read) => {
    expect(() => read(readerOf(hex))).toThrow(MalformedMessageError);
  });

  test('stops at its end, not the end of the buffer', () => {
    expect(() => new Reader(Buffer.alloc(8), 2, 5).int32()).toThrow('needs 4 bytes but 3 remain');
  });

  test('counts elements over all the arrays of a message', () => {
    const reader = new Reader(Buffer.alloc(20, 4), 0, 20, 6);
    expect([reader.arrayLength(true), reader.arrayLength(true)]).toEqual([3, 3]);
    expect(() => reader.arrayLength(true)).toThrow('more than 6 elements');
  });
});

describe('Writer', () => {
  test('writes into the given buffer while that has room', () => {
    const buffer = Buffer.alloc(4);
    new Writer(buffer).int32(7);
    expect(buffer.readInt32BE()).toBe(7);
  });

  test('refuses what the wire cannot carry', () => {
    expect(() => new Writer().string('é'.repeat(16384), false)).toThrow('string of 32768 bytes: the limit is 32767');
    expect(() => new Writer().uuid('orders')).toThrow('"orders" is not a uuid');
  });

  test('joins several pieces into one records field', () => {
    const bytes = written((writer) => writer.records([Buffer.from('ab'), Buffer.from('c')], true));
    expect(new Reader(bytes).bytes(true).toString()).toBe('abc');
  });

  test.each([0, 127, 128, 16383, 16384])('sizes a tagged field of %i bytes', (sizeBytes) => {
    const content = Buffer.alloc(sizeBytes, 'xyz');
    const reader = new Reader(
      written((writer) => {
        const start = writer.beginTaggedField(9);
        writer.raw(content);
        writer.endTaggedField(start);
      }),
    );
    expect([reader.uvarint(), reader.uvarint()]).toEqual([9, sizeBytes]);
    expect(reader.raw(reader.remaining).equals(content)).toBe(true);
  });
});
