// What deleting and expiring offsets cost in a group that subscribes by patterns.
import { createRequire } from 'node:module';
import type * as Re2 from 're2js';
import { expect, it, onTestFinished, vi } from 'vitest';
import { ErrorCode } from '../../../../wire/errors.js';
import { OffsetCommit } from '../../../../wire/generated/offset-commit.js';
import { OffsetDelete } from '../../../../wire/generated/offset-delete.js';
import { OffsetFetch } from '../../../../wire/generated/offset-fetch.js';
import { offsetCommit } from '../../../kafka/apis/offset-commit.js';
import { offsetDelete } from '../../../kafka/apis/offset-delete.js';
import { offsetFetch } from '../../../kafka/apis/offset-fetch.js';
import { converge, TestConsumer } from '../../testing/test-consumer.js';
import { TestGroup } from '../../testing/test-group.js';
import { TestNode } from '../../testing/test-node.js';

const { RE2JS } = createRequire(import.meta.url)('re2js') as typeof Re2;
const SWEEP_MS = 20_000;
const NAMES = ['orders', ...Array.from({ length: 100 }, (_, index) => String(index).padEnd(200, 't'))];
const TOPICS = NAMES.map((name) => ({ name, partitions: [0, 1, 2].map((partitionIndex) => ({ partitionIndex })) }));
const PATTERNS = ['ord.*', 'a.*', 'b.*'];

/** A stable group with old offsets of every topic, under a coordinator that has matched nothing yet. */
async function setUp() {
  const node = new TestNode({ 'offsets.retention.minutes': 1, 'offsets.retention.check.interval.ms': SWEEP_MS });
  const group = new TestGroup(node);
  const { groupId } = group;
  for (const name of NAMES.slice(1)) node.createTopic(name, 3);
  await group.answer(node.send(offsetCommit, OffsetCommit, { groupId, topics: TOPICS }, { version: 9 }));
  await node.clock.advance(50_000);
  const members = PATTERNS.map(
    (pattern) => new TestConsumer(group, pattern, { subscribedTopicNames: [], subscribedTopicRegex: pattern }),
  );
  await converge(...members);
  await node.clock.advance(1000);
  await converge(...members);
  await node.failOver();

  const matching = vi.spyOn(RE2JS.prototype, 'testExact');
  onTestFinished(() => matching.mockRestore());
  // Every turn but the first begins with a timer.
  const turnEnds = [0];
  const after = node.clock.after.bind(node.clock);
  node.clock.after = (delayMs, run) =>
    after(delayMs, () => {
      turnEnds.push(matching.mock.calls.length);
      run();
    });
  const expectOnlyOrdersLeft = async (): Promise<void> => {
    const stored = await group.answer(node.send(offsetFetch, OffsetFetch, { groupId, topics: null }, { version: 7 }));
    expect(stored.topics.map(({ name }) => name)).toEqual(['orders']);
    const total = matching.mock.calls.length;
    expect(total).toBe(1 + (NAMES.length - 1) * PATTERNS.length);
    expect(Math.max(...turnEnds.map((end, at) => (turnEnds[at + 1] ?? total) - end))).toBeLessThan(total / 3);
  };
  return { node, groupId, expectOnlyOrdersLeft };
}

it('OffsetDelete matches each pattern once for each topic, over several turns', async () => {
  const { node, groupId, expectOnlyOrdersLeft } = await setUp();
  const reply = node.send(offsetDelete, OffsetDelete, { groupId, topics: TOPICS });
  await node.clock.advance(1000);
  expect(reply.value?.topics.map(({ partitions }) => partitions[2]?.errorCode)).toEqual(
    NAMES.map((name) => (name === 'orders' ? ErrorCode.GroupSubscribedToTopic : ErrorCode.None)),
  );
  await expectOnlyOrdersLeft();
});

it('so does the sweep', async () => {
  const { node, expectOnlyOrdersLeft } = await setUp();
  await node.clock.advance(SWEEP_MS + 1000);
  await expectOnlyOrdersLeft();
});
