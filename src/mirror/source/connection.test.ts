import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, test } from 'vitest';
import type { Link, Network } from '../../platform/network.js';
import { ManualClock } from '../../platform/testing/manual-clock.js';
import { Budget } from '../../service/payloads/budget.js';
import { ARRIVAL_MS_MAX } from './arrival.js';
import { SourceConnection } from './connection.js';

const MIB = 1024 * 1024;

test('a reply that trickles keeps its memory only until another has need of it', async () => {
  const clock = new ManualClock();
  const budget = new Budget(MIB, clock);
  const begin = () => {
    const link = { receivedBytes: 0, send() {}, resume() {}, close() {} };
    const network = { connect: () => link as unknown as Link } as unknown as Network;
    const connection = new SourceConnection({ host: 'source', port: 1 }, network, clock, budget);
    const outcome = connection.greet().catch(String);
    Object.assign(link, { frameBytesMax: MIB, receivedBytes: 4 });
    const arrival = connection.bulk(Buffer.alloc(4), MIB)!;
    const drip = (): number => {
      const count = arrival.take(Buffer.alloc(1));
      link.receivedBytes += count;
      return count;
    };
    return { connection, outcome, drip };
  };
  const trickle = async (durationMs: number, ...sources: ReturnType<typeof begin>[]) => {
    for (let leftMs = durationMs; leftMs > 0; leftMs -= 1000) {
      await nextTurn();
      for (const { drip } of sources) drip();
      await clock.advance(1000);
    }
  };
  const slow = begin();
  await trickle(2 * ARRIVAL_MS_MAX, slow);
  expect([slow.connection.isOpen, budget.usedBytes]).toEqual([true, MIB]);
  const next = begin();
  await trickle(ARRIVAL_MS_MAX / 2, slow, next);
  expect(slow.connection.isOpen).toBe(false);
  expect(await slow.outcome).toContain('others wait for its memory');
  expect(next.drip()).toBeGreaterThan(0);
  const last = begin();
  await trickle(ARRIVAL_MS_MAX / 4, next, last);
  expect([next.connection.isOpen, last.connection.isOpen, last.drip()]).toEqual([true, true, 0]);
});
