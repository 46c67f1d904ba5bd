import { expect, it } from 'vitest';
import { ErrorCode } from '../../wire/errors.js';
import { operatorIn } from '../tenancy/principal.js';
import { REQUEST_GROUPS_MAX } from './groups/limits.js';
import { watch } from './testing/pending.js';
import { TestNode } from './testing/test-node.js';

it("one tenant's largest requests, all at once, get neither it nor another tenant refused", async () => {
  const node = new TestNode();
  await node.clock.settle();
  const { service } = node;
  const groupIds = Array.from({ length: REQUEST_GROUPS_MAX }, (_, at) => `g${at}`);
  const queries = groupIds.map((groupId) => ({ groupId, memberId: null, memberEpoch: -1, topics: null }));
  const noisy = operatorIn('noisy');
  const replies = watch(
    Promise.all([
      service.admin.describe(noisy, groupIds),
      service.fetchOffsets(noisy, queries),
      service.admin.describe(noisy, groupIds),
      service.admin.describe(operatorIn('quiet'), ['g']),
    ]),
  );
  for (let round = 0; round < 100 && replies.value === undefined; round++) await node.clock.advance(0);
  expect(new Set(replies.value?.flat().map(({ errorCode }) => errorCode))).toEqual(new Set([ErrorCode.None]));
});
