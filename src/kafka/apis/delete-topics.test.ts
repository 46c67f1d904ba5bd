import { describe, expect, it } from 'vitest';
import { ErrorCode } from '../../../wire/errors.js';
import { DeleteTopics } from '../../../wire/generated/delete-topics.js';
import { deleteTopics } from './delete-topics.js';
import { AdminRig, STRANGER, versionsOf } from './testing/admin-rig.js';

function byNames(version: number, ...names: string[]) {
  return version >= 6 ? { topics: names.map((name) => ({ name })) } : { topicNames: names };
}

describe('DeleteTopics', () => {
  it.each(versionsOf(DeleteTopics))(
    'v%i deletes by name, on a node that has not heard of the topic',
    async (version) => {
      const rig = new AdminRig();
      const node = rig.node(1);
      node.store.lagging = true;
      for (const name of ['a', 'twice']) await rig.node(0).create(name);
      const reply = await node.client(DeleteTopics, deleteTopics, { version })(
        byNames(version, 'a', 'twice', 'absent', 'twice'),
      );
      expect(reply.responses.map(({ name, errorCode }) => [name, errorCode])).toEqual([
        ['a', ErrorCode.None],
        ['twice', ErrorCode.InvalidRequest],
        ['absent', ErrorCode.UnknownTopicOrPartition],
      ]);
      expect([...node.view.allTopics()].map(({ name }) => name)).toEqual(['twice']);
    },
  );

  it('deletes by id, refuses unclear references, and gives a recreated topic a new id', async () => {
    const node = new AdminRig().node();
    await node.create('a');
    const { topicId } = node.view.topic('default', 'a')!;
    const remove = node.client(DeleteTopics, deleteTopics);
    const invalid = { errorCode: ErrorCode.InvalidRequest };
    expect(
      (await remove({ topics: [{ name: null }, { name: 'a', topicId }, { name: 'a' }, { name: null, topicId }] }))
        .responses,
    ).toMatchObject([invalid, invalid, invalid, invalid]);
    expect((await remove({ topics: [{ name: null, topicId }] })).responses).toMatchObject([
      { errorCode: 0, errorMessage: null, name: 'a', topicId },
    ]);
    await node.create('a');
    expect((await remove({ topics: [{ name: null, topicId }] })).responses).toMatchObject([
      { errorCode: ErrorCode.UnknownTopicId, name: null, topicId },
    ]);
  });

  it("cannot reach another tenant's topic", async () => {
    const node = new AdminRig().node();
    await node.create('a');
    const topic = node.view.topic('default', 'a')!;
    const reply = await node.client(DeleteTopics, deleteTopics, { principal: STRANGER })({
      topics: [{ name: 'a' }, { name: null, topicId: topic.topicId }],
    });
    expect(reply.responses.map(({ errorCode }) => errorCode)).toEqual([
      ErrorCode.UnknownTopicOrPartition,
      ErrorCode.UnknownTopicId,
    ]);
    expect(node.view.holds(topic)).toBe(true);
  });

  it.each([
    [2, ErrorCode.InvalidRequest],
    [3, ErrorCode.TopicDeletionDisabled],
  ])('v%i gives error %i when deletion is disabled', async (version, errorCode) => {
    const node = new AdminRig().node(0, { 'delete.topic.enable': false });
    await node.create('a');
    const reply = await node.client(DeleteTopics, deleteTopics, { version })(byNames(version, 'a'));
    expect(reply.responses).toMatchObject([{ name: 'a', errorCode }]);
    expect(node.view.topic('default', 'a')).toBeDefined();
  });
});
