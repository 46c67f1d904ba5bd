// These fail if an acknowledgement, a record or a committed offset can leave before a majority has it on disk.
// kill -9 cannot show that, because the kernel keeps what a dead process wrote. So the disks are held still instead.
import { afterEach, describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { type Deployment, STEADY_LEADERS, uniqueName, useDeployment } from './support/deployment.js';
import {
  batchesIn,
  commitOffset,
  fetchCommitted,
  fetchFrom,
  listOffset,
  produce,
  SpecialTime,
} from './support/requests.js';
import { batchOf, bulkOf, first, range, settlesWithin } from './support/values.js';
import { createWriteGate, type Store, type WriteGate } from './support/write-gate/gate.js';

/** Hundreds of times what an acknowledgement takes once the disks allow it. */
const SILENCE_MS = 400;

interface Write {
  name: string;
  sizeBytes: number;
  hold: Store[];
}

const SMALL: Write = { name: 'a small batch, with the journal held', sizeBytes: 100, hold: ['journal'] };
const WRITES: Write[] = [
  SMALL,
  { name: 'a 512 KB batch, with segments held', sizeBytes: 512 * 1024, hold: ['segments'] },
  // Its bytes go straight to a segment, but recovery would not find them without their entry in the journal.
  { name: 'a 512 KB batch, with the journal held', sizeBytes: 512 * 1024, hold: ['journal'] },
];

/** Nodes by role: 0 is the leader or coordinator, 1 and 2 are its followers. */
type Roles = readonly number[];

async function useGatedDeployment(nodeCount: 1 | 3) {
  const gates = await Promise.all(range(nodeCount).map(createWriteGate));
  const deployment = useDeployment(nodeCount, {
    settings: STEADY_LEADERS,
    perNode: (nodeId) => gates[nodeId]?.nodeOptions ?? {},
  });
  afterEach(async () => {
    for (const gate of gates) expect((await gate.order({ hold: [] })).violations).toEqual([]);
  });
  return { deployment, gates };
}

interface Rig {
  deployment: Deployment;
  gates: WriteGate[];
}

async function holdDisks({ gates }: Rig, leaderId: number, roles: Roles, hold: Store[], pretend = false) {
  const held = roles.map((role) => first(gates.slice((leaderId + role) % gates.length)));
  await Promise.all(held.map((gate) => gate.order({ hold, pretend })));
  return {
    /** Also shows that the gate is on the broker's real path. */
    reached: () =>
      Promise.all(held.map((gate) => waitFor('a write to be held', async () => (await gate.status()).heldCount > 0))),
    releaseOne: () => first(held.slice(-1)).order({ hold: [] }),
  };
}

/** Holds some disks, then sends with acks=all and acks=1, and sends a retry, while a consumer waits at the end. */
async function produceWithDisksHeld(rig: Rig, roles: Roles, write: Write, pretend = false) {
  const { probe } = rig.deployment;
  const to = await probe.createTopic(uniqueName('held'));
  await probe.append(to, batchOf(['first']));
  const { nodeId } = await probe.leader(to);
  const connect = () => probe.connect(nodeId);
  const idempotent = bulkOf(write.sizeBytes, { ...(await probe.newProducer()), baseSequence: 0 });

  const disks = await holdDisks(rig, nodeId, roles, write.hold, pretend);
  const fetched = fetchFrom(await connect(), to, 1, { maxWaitMs: 30_000 });
  const replies = [
    produce(await connect(), to, idempotent),
    produce(await connect(), to, idempotent),
    produce(await connect(), to, bulkOf(write.sizeBytes), { acks: 1 }),
  ];
  return {
    disks,
    async expectNothingLeft() {
      const latest = listOffset(await connect(), to, SpecialTime.Latest);
      const early = await Promise.all([...replies, fetched].map((answer) => settlesWithin(answer, SILENCE_MS)));
      expect(early, 'early answers to [acks=all, its retry, acks=1, a consumer]').toEqual([false, false, false, false]);
      if (await settlesWithin(latest, 0)) expect((await latest).offset).toBeLessThanOrEqual(1);
    },
    async expectAllAnswered() {
      expect((await Promise.all(replies)).map(({ errorCode }) => errorCode)).toEqual(replies.map(() => ErrorCode.None));
      expect(batchesIn(await fetched).length).toBeGreaterThan(0);
      expect(await probe.endOffset(to)).toBe(3);
    },
  };
}

async function expectProduceProceeds(rig: Rig, roles: Roles, write: Write) {
  const attempt = await produceWithDisksHeld(rig, roles, write);
  await attempt.disks.reached();
  await attempt.expectAllAnswered();
}

async function expectProduceWaits(rig: Rig, roles: Roles, write: Write) {
  const attempt = await produceWithDisksHeld(rig, roles, write);
  await attempt.disks.reached();
  await attempt.expectNothingLeft();
  await attempt.disks.releaseOne();
  await attempt.expectAllAnswered();
}

async function commitWithDisksHeld(rig: Rig, roles: Roles) {
  const { probe } = rig.deployment;
  const of = await probe.createTopic(uniqueName('committed'));
  const groupId = uniqueName('held-group');
  const { nodeId, client } = await probe.coordinator(groupId);
  expect(await commitOffset(client, groupId, of, 1)).toBe(ErrorCode.None);

  const disks = await holdDisks(rig, nodeId, roles, ['journal']);
  const reply = commitOffset(await probe.connect(nodeId), groupId, of, 2);
  await disks.reached();
  return { disks, reply, read: async () => (await fetchCommitted(await probe.connect(nodeId), groupId, of)).offset };
}

async function expectCommitWaits(rig: Rig, roles: Roles) {
  const { disks, reply, read } = await commitWithDisksHeld(rig, roles);
  expect(await settlesWithin(reply, SILENCE_MS), 'an early answer to the commit').toBe(false);
  const visible = read();
  if (await settlesWithin(visible, SILENCE_MS)) expect(await visible).not.toBe(2);

  await disks.releaseOne();
  expect(await reply).toBe(ErrorCode.None);
  expect(await read()).toBe(2);
}

describe('on three nodes', async () => {
  const rig = await useGatedDeployment(3);

  describe.each([
    { who: 'no node', roles: [] },
    { who: 'one follower', roles: [1] },
    { who: 'the leader', roles: [0] },
  ])('when $who cannot write, a majority still can', ({ roles }) => {
    test.each(WRITES)('$name, is acknowledged and served', (write) => expectProduceProceeds(rig, roles, write));

    test('an offset commit is acknowledged', async () => {
      const { reply, read } = await commitWithDisksHeld(rig, roles);
      expect(await reply).toBe(ErrorCode.None);
      expect(await read()).toBe(2);
    });
  });

  describe.each([
    { who: 'the leader and a follower', roles: [0, 1] },
    { who: 'a follower and the leader', roles: [2, 0] },
    { who: 'both followers', roles: [1, 2] },
  ])('when $who cannot write, everything waits for the second of them', ({ roles }) => {
    test.each(WRITES)('$name', (write) => expectProduceWaits(rig, roles, write));
    test('an offset commit', () => expectCommitWaits(rig, roles));
  });
});

describe('on one node, everything waits for its disk', async () => {
  const rig = await useGatedDeployment(1);

  test.each(WRITES)('$name', (write) => expectProduceWaits(rig, [0], write));
  test('an offset commit', () => expectCommitWaits(rig, [0]));

  // Last, as it leaves holes in the node's journal.
  test('and this check catches a node that answers without writing', async () => {
    const attempt = await produceWithDisksHeld(rig, [0], SMALL, true);
    await attempt.expectAllAnswered();
    await expect(attempt.expectNothingLeft()).rejects.toThrow('early answers');
  });
});
