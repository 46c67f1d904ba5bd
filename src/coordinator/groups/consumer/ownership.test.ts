import fc from 'fast-check';
import { expect, it } from 'vitest';
import { ErrorCode } from '../../../../wire/errors.js';
import { converge, describeConsumers, TestConsumer } from '../../testing/test-consumer.js';
import { TestGroup } from '../../testing/test-group.js';
import { TestNode } from '../../testing/test-node.js';

const ACTIONS = [
  'beat',
  'beat',
  'beat',
  'beat',
  'miss reply',
  'dawdle',
  'leave',
  'resubscribe',
  'recreate',
  'crash',
  'reload',
] as const;
const SUBSCRIPTIONS = [['orders'], ['orders', 'extra'], ['extra']];

const namesOf = ({ owned }: TestConsumer): string[] =>
  owned.flatMap(({ topicId, partitions }) => partitions.map((index) => `${topicId}/${index}`));

it('no partition ever has two readers, nobody is fenced, and a settled group outlives its coordinator', async () => {
  const step = fc.tuple(fc.constantFrom(...ACTIONS), fc.nat(3), fc.nat(2));
  const property = fc.asyncProperty(
    fc.array(step, { minLength: 30, maxLength: 60 }),
    fc.constantFrom(null, 'range'),
    async (steps, serverAssignor) => {
      const node = new TestNode({}, { sliceBytes: 150 });
      const group = new TestGroup(node);
      let extraCount = 3;
      node.createTopic('extra', extraCount);
      const consumers = ['a', 'b', 'c', 'd'].map((id) => new TestConsumer(group, id, { serverAssignor }));
      await node.clock.settle();
      for (const [action, who, amount] of steps) {
        const consumer = consumers[who] ?? expect.unreachable();
        if (action === 'beat') expect((await consumer.beat()).errorCode).toBe(ErrorCode.None);
        if (action === 'miss reply') await group.answer(consumer.send());
        if (action === 'dawdle' && consumer.epoch > 0) {
          // It hears of a revocation, and has yet to carry it out.
          const { owned } = consumer;
          const before = namesOf(consumer);
          await consumer.beat();
          if (before.some((name) => !namesOf(consumer).includes(name))) consumer.owned = owned;
        }
        if (action === 'leave' && consumer.epoch > 0) await consumer.beat({ memberEpoch: -1 });
        if (action === 'resubscribe')
          consumer.settings = { serverAssignor, subscribedTopicNames: SUBSCRIPTIONS[amount] };
        if (action === 'recreate') node.createTopic('extra', (extraCount = 1 + 2 * amount));
        if (action === 'reload') await node.failOver();
        if (action === 'crash') {
          node.leadership.hold('commits');
          consumer.send();
          await node.clock.settle();
          await node.failOver(amount);
        }
        await node.clock.advance(200);
        const read = consumers.flatMap(namesOf);
        expect(new Set(read).size).toBe(read.length);
      }

      await converge(...consumers);
      const wanted = new Set(consumers.flatMap(({ settings }) => settings.subscribedTopicNames ?? ['orders']));
      expect(consumers.flatMap(namesOf)).toHaveLength(
        (wanted.has('orders') ? 4 : 0) + (wanted.has('extra') ? extraCount : 0),
      );
      const states = () => consumers.map((consumer) => [consumer.epoch, ...namesOf(consumer).sort()]);
      const settled = states();
      await node.failOver();
      await converge(...consumers);
      expect([(await describeConsumers(group)).groupState, states()]).toEqual(['Stable', settled]);
    },
  );
  await fc.assert(property, { seed: 848, numRuns: 150 });
}, 60_000);
