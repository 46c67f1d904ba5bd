import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { batchBaseSequence, batchCrcMatches, batchProducerId, Compression, stampBatch } from '../../wire/batch.js';
import { type Producer, ReadyBatch } from './ready-batch.js';
import { Tally, Verifier } from './verifier.js';

const RECORDS = 3;
const shape = { recordsPerBatch: RECORDS, keyBytes: 4, valueBytes: 20, content: 'random' } as const;
const batch = new ReadyBatch({ ...shape, compression: Compression.None });
const first = { id: 7, epoch: 0 };
const second = { id: 2 ** 40, epoch: 3 };

function send(producer: Producer, sequence: number, ready = batch): Buffer {
  const copy = ready.copyFor(producer);
  ready.stamp(copy, 0, producer, sequence);
  return copy;
}

/** Lays batches end to end with gapless offsets, as a broker would even after mishandling them. */
function logOf(...batches: Buffer[]): Buffer {
  const log = Buffer.concat(batches);
  batches.forEach((_, index) => stampBatch(log, index * batch.bytes.length, index * RECORDS, 0));
  return log;
}

const [a0, b0, a1, a2] = [send(first, 0), send(second, 0), send(first, 3), send(first, 6)];

/** Reads the fetches and checks them against acknowledgements for a0, b0, a1 and a2, in that order. */
function verify(...fetches: Buffer[]): number {
  const acknowledged = new Tally(1);
  [a0, b0, a1, a2].forEach((sent, index) => {
    acknowledged.add(0, batchProducerId(sent, 0), batchBaseSequence(sent, 0), index * RECORDS);
  });
  const verifier = new Verifier([batch], [first, second], [0]);
  for (const records of fetches) verifier.accept(0, records);
  verifier.finish(acknowledged);
  return verifier.nextOffset(0);
}

describe('a ready batch', () => {
  it('has a true CRC for any producer and sequence', () => {
    const property = fc.property(fc.maxSafeNat(), fc.nat(32767), fc.nat(), (id, epoch, sequence) => {
      const sent = send({ id, epoch }, sequence);
      return batchCrcMatches(sent, 0) && batchProducerId(sent, 0) === id && batchBaseSequence(sent, 0) === sequence;
    });
    fc.assert(property, { seed: 1 });
  });
});

describe('the verifier', () => {
  it('accepts the acknowledged log, wherever a byte limit cuts a fetch', () => {
    const log = logOf(a0, b0, a1, a2);
    for (let cut = 0; cut <= log.length; cut++) {
      expect(verify(log.subarray(0, cut), log.subarray(cut - (cut % batch.bytes.length)))).toBe(4 * RECORDS);
    }
  });

  it('catches a lost batch', () => {
    expect(() => verify(logOf(a0, b0, a2))).toThrow('sequence 6 in place of 3');
  });

  it("catches the loss of a producer's last batch", () => {
    expect(() => verify(logOf(a0, b0, a1))).toThrow('4 batches were acknowledged and 3 read');
  });

  it('catches a batch stored twice', () => {
    expect(() => verify(logOf(a0, b0, a1, a1, a2))).toThrow('sequence 3 in place of 6');
  });

  it('catches a batch served twice', () => {
    expect(() => verify(logOf(a0, b0), logOf(a0, b0, a1, a2))).toThrow('offset 6: the batch has offset 0');
  });

  it("catches one producer's batches reordered", () => {
    expect(() => verify(logOf(a0, b0, a2, a1))).toThrow('sequence 6 in place of 3');
  });

  it("catches two producers' batches swapped after they were acknowledged", () => {
    expect(() => verify(logOf(b0, a0, a1, a2))).toThrow('not at the offsets that were acknowledged');
  });

  it('catches a corrupted batch', () => {
    const log = logOf(a0, b0, a1, a2);
    log[log.length - 5]! ^= 1;
    expect(() => verify(log)).toThrow('offset 9: the batch does not match its CRC');
  });

  it('catches other records under a recomputed CRC', () => {
    const other = new ReadyBatch({ ...shape, compression: Compression.None });
    const altered = send(first, 6, other);
    expect(() => verify(logOf(a0, b0, a1, altered))).toThrow('not the one that was sent');
  });

  it('catches a batch that nobody sent', () => {
    expect(() => verify(logOf(send({ id: 8, epoch: 0 }, 0)))).toThrow('producer 8 is unknown');
  });
});
