// A member's holding is the one record that can take more than half of a batch.
import { expect, it } from 'vitest';
import { encodeBatch } from '../../../wire/records.js';
import { INTERNAL_BATCH_BYTES_MAX } from '../../partition/leadership.js';
import { subscribing } from '../testing/embedded.js';
import { TestConsumer } from '../testing/test-consumer.js';
import { TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';
import { AWAY_EPOCH, type ConsumerRecord, NO_GRANTS, subscriptionOf } from './consumer/records.js';
import { GROUP_PARTITIONS_MAX, MEMBER_METADATA_BYTES_MAX } from './limits.js';
import { groupRecordCodec } from './record-codec.js';

/** As late as epochs get, so that they take the most room. */
const EPOCH = 2 ** 30;
const NAME_BYTES = 10_000;
const LONG_NAMES = Array.from({ length: Math.floor(MEMBER_METADATA_BYTES_MAX / (NAME_BYTES + 100)) }, (_, index) =>
  String(index).padEnd(NAME_BYTES, 'n'),
);

/** A group whose static member is away, with as many topics as a group can read. */
async function groupWithLargestHolding(): Promise<TestGroup> {
  const group = new TestGroup(new TestNode(), 'g'.repeat(1024));
  const { node } = group;
  const topicIdOf = (index: number) => Buffer.from(String(index).padEnd(16)).toString('base64url');
  const assigned = new Map(
    Array.from({ length: GROUP_PARTITIONS_MAX }, (_, at) => [topicIdOf(at), new Map([[0, EPOCH]])]),
  );
  const profile = {
    instanceId: 'host',
    rackId: null,
    clientId: 'app',
    clientHost: '',
    rebalanceTimeoutMs: 1000,
    subscription: subscriptionOf(LONG_NAMES, ''),
    assignor: null,
    classic: null,
  };
  const records: ConsumerRecord[] = [
    // The view never reaches this revision, so the topics need not exist.
    { kind: 'consumerHeader', value: { epoch: EPOCH, assignmentEpoch: EPOCH, topicRevision: 1e9, changedAtMs: 0 } },
    { kind: 'consumer', memberId: 'old', value: profile },
    { kind: 'holding', memberId: 'old', value: { epoch: AWAY_EPOCH, previousEpoch: 0, assigned, revoking: NO_GRANTS } },
  ];
  const key = { tenant: 'default', groupId: group.groupId };
  node.leadership.append(
    encodeBatch(records.map((record) => ({ ...groupRecordCodec.encode({ ...record, key }), timestampMs: 0 }))),
  );
  await node.failOver();
  return group;
}

it('a static member with the largest holding and subscription restarts in one batch', async () => {
  const group = await groupWithLargestHolding();
  const member = new TestConsumer(group, 'new', { instanceId: 'host', subscribedTopicNames: LONG_NAMES });
  expect(await member.beat()).toMatchObject({ errorCode: 0, memberEpoch: EPOCH });
  expect(member.owned).toHaveLength(GROUP_PARTITIONS_MAX);
  expect(group.node.log.batches.at(-1)!.length).toBeGreaterThan(INTERNAL_BATCH_BYTES_MAX / 2);
}, 60_000);

it('so does a classic one whose topic names triple in size when they are read as UTF-8', async () => {
  const group = await groupWithLargestHolding();
  const { protocols } = subscribing(LONG_NAMES);
  for (const { metadata } of protocols)
    for (const [at, byte] of metadata.entries()) if (byte === 'n'.charCodeAt(0)) metadata[at] = 0xff;
  const reply = await group.answer(group.sendJoin({ groupInstanceId: 'host', protocols }));
  expect(reply.errorCode).toBe(0);
  expect(group.node.log.batches.at(-1)!.length).toBeGreaterThan(0.9 * INTERNAL_BATCH_BYTES_MAX);
}, 60_000);
