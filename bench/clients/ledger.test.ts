import { crc32 } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { FILLER, KEYS, Ledger } from './ledger.js';
import type { Consumed } from './protocol.js';

interface Message {
  key: string;
  value: Buffer;
}

const RECORD_COUNT = 3 * KEYS.length;

function sent(sequence: number): Message {
  const value = Buffer.concat([Buffer.alloc(8), FILLER]);
  value.writeBigUInt64BE(BigInt(sequence));
  return { key: KEYS[sequence % KEYS.length]!, value };
}

function verify(messages: readonly Message[]): void {
  const consumed: Consumed = { recordCount: messages.length, checksums: {} };
  for (const { key, value } of messages) consumed.checksums[key] = crc32(value, consumed.checksums[key]);
  const ledger = new Ledger();
  ledger.acknowledge(100);
  ledger.acknowledge(RECORD_COUNT - 100);
  ledger.verify(consumed);
}

describe('the ledger of a real client', () => {
  const all = Array.from({ length: RECORD_COUNT }, (_, sequence) => sent(sequence));
  const sameKey = 5 + KEYS.length;

  it('accepts any order between keys', () => {
    expect(() => verify(all.toSorted((left, right) => right.key.localeCompare(left.key)))).not.toThrow();
  });

  it.each([
    ['a missing record', all.slice(0, -1), /were read/],
    ['a doubled record', [...all, sent(5)], /were read/],
    ['a double in the place of a missing record', all.with(sameKey, sent(5)), /key 0+5 /],
    ['a swap within a key', all.with(5, sent(sameKey)).with(sameKey, sent(5)), /key 0+5 /],
    ['a changed byte', all.with(5, { ...sent(5), value: sent(5).value.fill(FILLER[92]! ^ 1, 100, 101) }), /key 0+5 /],
    ['a changed key', all.with(5, { ...sent(5), key: 'other' }), /key 0+5 /],
  ])('refuses %s', (_, messages, reason) => {
    expect(() => verify(messages)).toThrow(reason);
  });
});
