import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { FrameReader } from './frame-reader.js';
import { BULK_FRAME_BYTES_MIN } from './network.js';

const hashOf = (bytes: Buffer) => createHash('md5').update(bytes).digest('hex');

test('frames in parts keep their place and their bytes, however they are cut and declined', () => {
  const pattern = Buffer.from(Array.from({ length: 251 }, (_, at) => at));
  const sizes = fc.array(fc.constantFrom(5, 300, BULK_FRAME_BYTES_MIN + 1), { minLength: 1, maxLength: 3 });
  const cuts = fc.array(fc.constantFrom(1, 3, 7, 100_000), { maxLength: 6 });
  const moods = fc.array(fc.constantFrom('all', 'half', 'none'), { maxLength: 6 });
  fc.assert(
    fc.property(sizes, cuts, moods, (frameSizes, cutSizes, moodList) => {
      const frames = frameSizes.map((size, at) => Buffer.alloc(size, pattern.subarray(at)));
      const stream = Buffer.concat(
        frames.flatMap((frame) => [Buffer.from(Uint32Array.of(frame.length).buffer).swap32(), frame]),
      );
      const seen: string[] = [];
      let step = 0;
      const mood = () => [...moodList, 'all'][step++ % (moodList.length + 1)];
      const reader = new FrameReader(
        (buffer, start, end) => mood() !== 'none' && seen.push(hashOf(buffer.subarray(start, end))) > 0,
        () => {
          const hash = createHash('md5');
          return {
            take(bytes) {
              const count = { all: bytes.length, half: bytes.length >> 1, none: 0 }[mood()!]!;
              hash.update(bytes.subarray(0, count));
              return count;
            },
            finish: () => mood() === 'all' && seen.push(hash.digest('hex')) > 0,
          };
        },
      );
      reader.frameBytesMax = 2 * BULK_FRAME_BYTES_MIN;
      for (let at = 0, turn = 0; at < stream.length; turn++) {
        const piece = stream.subarray(at, (at += [...cutSizes, 1_000_000][turn % (cutSizes.length + 1)]!));
        reader.push(piece, piece.length);
        // Over TLS, one more read can arrive after a pause.
        if (turn % 2 === 0) while (reader.paused) reader.resume();
      }
      while (reader.paused) reader.resume();
      expect(seen).toEqual(frames.map(hashOf));
      expect(reader.acceptedBytes).toBe(stream.length);
    }),
    { seed: 4, numRuns: 25 },
  );
});
