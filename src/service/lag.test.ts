import { expect, test, vi } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import type { Membership } from '../control/membership.js';
import { Refusal } from '../control/refusal.js';
import { NO_MEMBER, TestGroup } from '../coordinator/testing/test-group.js';
import { TestNode } from '../coordinator/testing/test-node.js';
import type { PeerCalls } from '../replication/calls.js';
import { silentLogger } from '../telemetry/logger.js';
import { DEFAULT_TENANT, type Principal } from '../tenancy/principal.js';
import { LagService } from './lag.js';

async function setUp() {
  const node = new TestNode();
  const group = new TestGroup(node);
  await group.commit(NO_MEMBER, 7, 2);
  await group.commit(NO_MEMBER, 5, 0);
  await group.commit(NO_MEMBER, -1, 1);
  const calls = {
    define: (_: string, handle: (request: unknown) => unknown) => (_: number, request: unknown) => handle(request),
  };
  const service = new LagService({
    view: node.view,
    clock: node.clock,
    access: node.access,
    router: node.service.router,
    calls: calls as unknown as PeerCalls,
    membership: { leaderOf: () => undefined } as unknown as Membership,
    partitions: new Map(),
    logger: silentLogger,
  });
  const ask = async (caller: Partial<Principal> = {}, groupId = group.groupId) => {
    const answer = service.ofGroup({ tenant: DEFAULT_TENANT, user: 'ANONYMOUS', ...caller } as Principal, groupId);
    await node.clock.settle();
    return answer;
  };
  return { node, ask };
}

test('partitions without a leader keep their committed offsets, in order, and have no lag', async () => {
  const { ask } = await setUp();
  expect(await ask()).toMatchObject({
    state: 'Empty',
    partitions: [
      { topic: 'orders', partition: 0, committedOffset: 5, endOffset: null, lag: null },
      { topic: 'orders', partition: 2, committedOffset: 7, endOffset: null, lag: null },
    ],
  });
});

test("an unknown group, another tenant's and one that the caller may not describe are refused", async () => {
  const { ask } = await setUp();
  const answers = [
    await ask({}, 'missing'),
    await ask({ tenant: 'other', holdsAdminToken: true }),
    await ask({ user: 'stranger' }),
  ];
  expect(answers.map((answer) => answer instanceof Refusal && answer.errorCode)).toEqual([
    ErrorCode.GroupIdNotFound,
    ErrorCode.GroupIdNotFound,
    ErrorCode.GroupAuthorizationFailed,
  ]);
});

test('topics that the caller may not describe are left out', async () => {
  const { node, ask } = await setUp();
  vi.spyOn(node.access, 'allows').mockImplementation((_, __, type) => type !== 'Topic');
  expect(await ask()).toMatchObject({ partitions: [] });
});
