import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader } from './frame-reader.js';
import { BadFrameError } from './network.js';

function frameOf(sizeBytes, fill) {
  const frame = Buffer.alloc(4 + sizeBytes, fill);
  frame.writeInt32BE(sizeBytes);
  return frame;
}

test('frames come out whole and in order, however the bytes are cut and whenever the handler declines', () => {
  const sizes = fc.array(fc.oneof(fc.integer({ min: 1, max: 50 }), fc.integer({ min: 30_000, max: 300_000 })), {
    maxLength: 12,
  });
  const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 9 }), fc.integer({ min: 5000, max: 200_000 })), {
    maxLength: 20,
  });
  const property = fc.property(sizes, cuts, fc.infiniteStream(fc.boolean()), (frameSizes, cutSizes, declines) => {
    const frames = frameSizes.map((size, index) => frameOf(size, index + 1));
    const stream = Buffer.concat(frames);
    const seen = [];
    const reader = new FrameReader((buffer, start, end) => {
      if (declines.next().value) return false;
      seen.push(Buffer.from(buffer.subarray(start - 4, end)));
      return true;
    });
    reader.frameBytesMax = 300_000;
    const shared = Buffer.alloc(200_000);
    for (let at = 0; at < stream.length;) {
      const space = reader.spaceForRest();
      while (reader.paused) reader.resume();
      const length = stream.copy(space ?? shared, 0, at, at + (cutSizes.shift() ?? 70_000));
      if (space === undefined) reader.push(shared, length);
      else reader.filled(length);
      shared.fill(0xee, 0, length);
      at += length;
    }
    while (reader.paused) reader.resume();
    expect(seen.length).toBe(frames.length);
    expect(Buffer.concat(seen).equals(stream)).toBe(true);
    expect(reader.acceptedBytes).toBe(stream.length);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('a size that is only claimed gets no memory', () => {
  const reader = new FrameReader(() => true);
  reader.frameBytesMax = 100_000_000;
  const start = Buffer.alloc(10);
  start.writeInt32BE(99_000_000);
  reader.push(start, start.length);
  expect(reader.spaceForRest()?.buffer.byteLength).toBe(4096);
});

test.each([0, -1, 101])('a frame that claims %i bytes of at most 100 is bad', (sizeBytes) => {
  const reader = new FrameReader(() => true);
  reader.frameBytesMax = 100;
  const prefix = Buffer.alloc(4);
  prefix.writeInt32BE(sizeBytes);
  expect(() => reader.push(prefix, 4)).toThrow(BadFrameError);
});
