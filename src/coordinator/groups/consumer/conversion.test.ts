import { expect, it } from 'vitest';
import { readAssignment, writeAssignment } from '../../../../wire/consumer-protocol.js';
import { ErrorCode } from '../../../../wire/errors.js';
import { SyncGroup } from '../../../../wire/generated/sync-group.js';
import { keys } from '../../../control/records.js';
import { syncGroup } from '../../../kafka/apis/sync-group.js';
import { subscribing } from '../../testing/embedded.js';
import { converge, describeConsumers, TestConsumer } from '../../testing/test-consumer.js';
import { type Claim, REBALANCE_MS, TestGroup } from '../../testing/test-group.js';
import { TestNode } from '../../testing/test-node.js';

const ALL = [0, 1, 2, 3];

/** A classic group of one member that has all of `orders`, and a consumer that is about to join it. */
async function setUp({ assigned = ALL, owned = [] as number[] } = {}) {
  const group = new TestGroup(new TestNode());
  await group.node.clock.settle();
  const { memberId, generationId } = await group.join(subscribing(['orders'], { orders: owned }));
  const assignments = [{ memberId, assignment: writeAssignment([{ topic: 'orders', partitions: assigned }]) }];
  await group.answer(
    group.node.send(syncGroup, SyncGroup, { groupId: 'billing', memberId, generationId, assignments }),
  );
  return { group, elder: { memberId, generationId }, newcomer: new TestConsumer(group, 'new') };
}

async function rejoin(group: TestGroup, { memberId }: Claim, owned: readonly number[]) {
  const { generationId } = await group.join({ memberId, ...subscribing(['orders'], { orders: owned }) });
  const { assignment } = await group.sync({ memberId, generationId });
  return { memberId, generationId, indexes: readAssignment(assignment)?.partitions[0]?.partitions ?? [] };
}

it('an empty group changes protocol either way, and keeps its offsets', async () => {
  const { group, elder, newcomer } = await setUp();
  await group.commit(elder, 7);
  await group.leave(elder);
  expect(await converge(newcomer)).toEqual([ALL]);
  await newcomer.beat({ memberEpoch: -1 });
  await group.node.failOver();
  expect((await describeConsumers(group)).groupState).toBe('Empty');
  await group.form({});
  await group.node.failOver();
  expect([(await group.describe()).groupState, await group.committed()]).toEqual(['Stable', 7]);
});

it.each(['eager', 'cooperative'])('a live %s member shares with a consumer, and takes over again', async (style) => {
  const { group, elder, newcomer } = await setUp();
  expect(await converge(newcomer)).toEqual([[]]);
  await group.node.failOver();
  expect(await group.commit(elder, 7, 3)).toBe(ErrorCode.None);
  expect(await group.heartbeat(elder)).toBe(ErrorCode.RebalanceInProgress);
  let rejoined = await rejoin(group, elder, style === 'eager' ? [] : ALL);
  if (style === 'cooperative') {
    expect(await converge(newcomer)).toEqual([[]]);
    rejoined = await rejoin(group, elder, rejoined.indexes);
  }
  expect([rejoined.indexes, ...(await converge(newcomer))]).toEqual([
    [0, 1],
    [2, 3],
  ]);
  expect([await group.heartbeat(rejoined), await group.commit(elder, 8, 3)]).toEqual([0, ErrorCode.IllegalGeneration]);
  expect((await describeConsumers(group)).members.map(({ memberType }) => memberType).sort((a, b) => a - b)).toEqual([
    0, 1,
  ]);

  await newcomer.beat({ memberEpoch: -1 });
  expect(await group.heartbeat(rejoined)).toBe(ErrorCode.RebalanceInProgress);
  expect((await rejoin(group, elder, [])).indexes).toEqual(ALL);
});

it('what a cooperative member is still giving up stays with it until it rejoins or runs out of time', async () => {
  const { group, elder, newcomer } = await setUp({ assigned: [0, 1], owned: ALL });
  await converge(newcomer);
  await group.keepAlive(REBALANCE_MS - 1, elder);
  expect(await converge(newcomer)).toEqual([[]]);
  await group.node.clock.advance(1);
  expect(await converge(newcomer)).toEqual([ALL]);
});

/** Takes the view back to before `orders` was created, as on a node that lags. Returns what catches it up. */
function lag({ view }: TestNode): () => void {
  const { record, revision } = view.topic('default', 'orders')!;
  const key = keys.topic('default', 'orders');
  view.change([{ key, value: undefined, revision: revision - 1 }]);
  return () => view.change([{ key, value: JSON.stringify(record), revision }]);
}

it('an upgrade waits for the coordinator to hear of the topics that classic members read', async () => {
  const { group, elder, newcomer } = await setUp();
  const { node } = group;
  node.onSyncView = lag(node);
  node.reachesStore = false;
  expect((await newcomer.beat()).errorCode).toBe(ErrorCode.CoordinatorLoadInProgress);
  expect(await group.heartbeat(elder)).toBe(ErrorCode.None);
  node.reachesStore = true;
  expect(await converge(newcomer)).toEqual([[]]);
  await rejoin(group, elder, []);
  expect(await converge(newcomer)).toEqual([[2, 3]]);
});

it('a coordinator that lags does not release what a classic member says it still reads', async () => {
  const { group, elder, newcomer } = await setUp();
  await converge(newcomer);
  await rejoin(group, elder, ALL);
  const catchUp = lag(group.node);
  await group.node.failOver();
  await group.join({ memberId: elder.memberId, ...subscribing(['orders'], { orders: ALL }) });
  catchUp();
  expect(await converge(newcomer)).toEqual([[]]);
  await rejoin(group, elder, [0, 1]);
  expect(await converge(newcomer)).toEqual([[2, 3]]);
});

it.each(['connect', 'consumer'])('a live %s group that cannot be read is left as it is', async (protocolType) => {
  const group = new TestGroup(new TestNode());
  const [member] = await group.form({ protocolType });
  expect((await new TestConsumer(group, 'new').beat()).errorCode).toBe(ErrorCode.GroupIdNotFound);
  expect(await group.heartbeat(member)).toBe(ErrorCode.None);
});

it('a classic member is given time although it asks for none', async () => {
  const group = new TestGroup(new TestNode());
  await new TestConsumer(group, 'new').beat();
  const member = await group.join({ ...subscribing(['orders']), rebalanceTimeoutMs: 0 });
  await group.node.clock.advance(999);
  expect((await group.sync(member)).errorCode).toBe(ErrorCode.None);
});

it('a consumer group refuses classic members that are not consumers', async () => {
  const group = new TestGroup(new TestNode());
  await new TestConsumer(group, 'new').beat();
  expect((await group.join({ protocolType: 'connect' })).errorCode).toBe(ErrorCode.InconsistentGroupProtocol);
});
