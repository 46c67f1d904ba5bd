import { expect, test } from 'vitest';
import { systemClock } from '../platform/clock.js';
import type { PartitionCopy } from './partition-copy.js';
import { Puller, type PullerHost } from './puller.js';

test('an exception sets back only its own partition, and every reply is released', async () => {
  const events: string[] = [];
  const copyOf = (index: number, take: () => void) => {
    const copy = {
      topic: 't',
      index,
      link: { sourceTopicId: 'id' },
      route: { nodeId: 7, epoch: 0 },
      isActive: true,
      ask: () => ({ copy, attempt: 0, offset: 0 }),
      awaits: () => true,
      expect() {},
      async take() {
        copy.isActive = false;
        take();
      },
      setBack: (problem: string) => events.push(`${index}: ${problem}`),
    };
    return copy as unknown as PartitionCopy;
  };
  const partitions = [0, 1].map((partitionIndex) => ({ partitionIndex, errorCode: 0 }));
  const reply = {
    response: { errorCode: 0, responses: [{ topic: 't', partitions }] },
    release: () => events.push('released'),
  };
  const host = {
    parts: { clock: systemClock },
    client: { connection: async () => ({ borrow: async () => reply }) },
    share: { depart() {}, arrive() {} },
    explain: String,
  };
  const puller = new Puller(7, host as unknown as PullerHost);
  puller.copies.add(
    copyOf(0, () => {
      throw new TypeError('odd');
    }),
  );
  puller.copies.add(copyOf(1, () => events.push('1: taken')));
  await puller.run();
  expect(events).toEqual(['0: TypeError: odd', '1: taken', 'released']);
});
