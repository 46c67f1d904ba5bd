import { expect, test } from 'vitest';
import { HANDSHAKE_GAP_MS, HandshakePacer } from './handshake-pacer.js';
import { ManualClock } from './testing/manual-clock.js';

test('handshakes start a gap apart, hosts take turns, and one that has left takes no turn', async () => {
  const clock = new ManualClock();
  const pacer = new HandshakePacer(clock);
  const starts: string[] = [];
  const enqueue = (name: string) =>
    pacer.enqueue(name[0]!, () => starts.push(`${name} at ${clock.monotonicMs() / HANDSHAKE_GAP_MS}`));

  const [leaveStarted, , leaveWaiting] = ['a1', 'a2', 'a3', 'a4', 'b1'].map(enqueue);
  leaveStarted!();
  leaveWaiting!();
  await clock.advance(10 * HANDSHAKE_GAP_MS);
  enqueue('a5');

  expect(starts).toEqual(['a1 at 0', 'a2 at 1', 'b1 at 2', 'a4 at 3', 'a5 at 10']);
});
