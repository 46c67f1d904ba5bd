import { expect, test } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { offsetCommit } from '../../kafka/apis/offset-commit.js';
import { eraserOf } from '../../service/tenant-remover.js';
import { DEFAULT_TENANT } from '../../tenancy/principal.js';
import { watch } from '../testing/pending.js';
import { converge, TestConsumer } from '../testing/test-consumer.js';
import { NO_MEMBER, TestGroup } from '../testing/test-group.js';
import { TestNode } from '../testing/test-node.js';

test.each([false, true])(
  'erasing a tenant leaves no record of its live groups (failover half way: %s)',
  async (failsOver) => {
    const node = new TestNode();
    const { runtime } = node.service.router;
    const neighbour = new TestGroup(node, 'billing', { tenant: 'other' });
    node.createTopic('orders', 1, 'other');
    await neighbour.commit(NO_MEMBER, 7);
    const classic = new TestGroup(node);
    await classic.form({}, {});
    const modern = new TestGroup(node, 'modern');
    await converge(new TestConsumer(modern, 'a'), new TestConsumer(modern, 'b'));
    const waiting = classic.sendJoin();
    node.createTopic('wide', 2500);
    const topics = [
      { name: 'wide', partitions: Array.from({ length: 2500 }, (_, partitionIndex) => ({ partitionIndex })) },
    ];
    await classic.answer(node.send(offsetCommit, OffsetCommit, { groupId: 'wide', topics }, { version: 9 }));
    const key = { tenant: DEFAULT_TENANT, groupId: 'pending' };
    const value = { offset: 1, leaderEpoch: 0, metadata: '', committedAtMs: 0, topicRevision: 0 };
    const offsets = [{ kind: 'offset', key, topicId: node.ordersId, partitionIndex: 0, value } as const];
    const claim = { ...NO_MEMBER, groupInstanceId: null };
    const inTransaction = runtime.write(
      0,
      (machine) => machine.commitInTransaction(key, claim, { producerId: 1, serial: 1 }, offsets),
      (code) => code,
    );
    expect(await classic.answer(watch(inTransaction))).toBe(ErrorCode.None);

    const erase = (isWanted = true) => classic.answer(watch(eraserOf(runtime)(0, DEFAULT_TENANT, () => isWanted)));
    expect([await erase(false), await erase()]).toEqual(['refused', 'more']);
    expect(waiting.value?.errorCode).toBe(ErrorCode.UnknownMemberId);
    if (failsOver) await node.failOver();
    expect([await erase(), await erase()]).toEqual(['more', 'done']);

    // No timer of a group writes it back.
    await node.clock.advance(120_000);
    await neighbour.commit(NO_MEMBER, 8);
    node.log.compact();
    expect(node.log.batches).toHaveLength(1);
    expect([(await classic.describe()).groupState, await neighbour.committed()]).toEqual(['Dead', 8]);
  },
);
