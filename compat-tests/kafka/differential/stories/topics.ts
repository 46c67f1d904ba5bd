import { ZERO_UUID } from '../../../../wire/codec.js';
import { CreateTopics, type CreateTopicsRequestTopicInput } from '../../../../wire/generated/create-topics.js';
import { DeleteTopics, type DeleteTopicsRequestTopicInput } from '../../../../wire/generated/delete-topics.js';
import { Fetch } from '../../../../wire/generated/fetch.js';
import { Metadata, type MetadataRequestTopicInput } from '../../../../wire/generated/metadata.js';
import { Produce } from '../../../../wire/generated/produce.js';
import { story } from '../session.js';
import { batch, fill, readBack, reading, writing } from './records.js';

const BAD_NAMES = ['', '.', '..', 'a b', 'a/b', 'é', 'x'.repeat(250)];

export const TOPIC_STORIES = [
  story('Metadata describes topics by name and id', [Metadata], async (s) => {
    const [{ name, topicId }, other] = [await s.topic('a', 2), await s.topic('b')];
    const ask = (label: string, topics: MetadataRequestTopicInput[] | null, more = {}) =>
      s.send(label, Metadata, { topics, allowAutoTopicCreation: false, ...more });
    await ask('by name', [{ name }]);
    await ask('null', null);
    await ask('empty', []);
    await ask('a name twice', [{ name }, { name }]);
    await ask(
      'bad names',
      BAD_NAMES.map((bad) => ({ name: bad })),
    );
    await ask(
      'bad names, to be created',
      BAD_NAMES.map((bad) => ({ name: bad })),
      { allowAutoTopicCreation: true },
    );
    await ask('internal', [{ name: '__consumer_offsets' }]);
    const operations = { includeClusterAuthorizedOperations: true, includeTopicAuthorizedOperations: true };
    await ask('operations', [{ name }], operations);
    await ask('to be created', [{ name: s.name('new') }], { allowAutoTopicCreation: true });
    await s.untilServed(s.name('new'));
    await ask('once created', [{ name: s.name('new') }]);
    if (s.versionOf(Metadata) < 4) return;
    const missing = s.missingTopic();
    await ask('unknown name', [{ name: missing.name }, { name }]);
    await ask('operations of an unknown name', [{ name: missing.name }], operations);
    if (s.versionOf(Metadata) < 10) return;
    await ask('by id', [{ name: null, topicId }]);
    await ask('by id, with an empty name', [{ name: '', topicId }]);
    await ask('an id twice', [
      { name: null, topicId },
      { name: null, topicId },
    ]);
    await ask('unknown id', [{ name: null, topicId: missing.topicId }], operations);
    await ask('an id with the name of another', [{ name: other.name, topicId }]);
    await ask('an id and a name', [{ name: null, topicId }, { name: other.name }]);
    await ask('neither id nor name', [{ name: null }]);
  }),

  story('CreateTopics checks names, shapes and settings', [CreateTopics], async (s) => {
    let count = 0;
    const spec = (given: CreateTopicsRequestTopicInput) => ({
      name: s.name(`t${++count}`),
      numPartitions: -1,
      replicationFactor: -1,
      ...given,
    });
    const create = (label: string, ...topics: CreateTopicsRequestTopicInput[]) =>
      s.send(label, CreateTopics, { topics: topics.map(spec) });
    const name = s.name('a.b');
    await create('plain', { name, numPartitions: 2, replicationFactor: 1 });
    await s.untilServed(name, 2);
    await s.send('once created', Metadata, { topics: [{ name }] });
    await create('defaults', {});
    await create('again', { name });
    await create('again, with a bad shape', { name, numPartitions: 0 });
    await create('a colliding name', { name: s.name('a_b') });
    await create('the longest name', { name: s.name('').padEnd(249, 'x') });
    await create('bad names', ...BAD_NAMES.map((bad) => ({ name: bad })));
    await create('internal', { name: '__consumer_offsets' }, { name: '__cluster_metadata' });
    await create('a name twice', { name: s.name('twice') }, { name: s.name('twice') }, {});
    await create('no topics');
    for (const numPartitions of [0, -2, 2 ** 31 - 1]) await create(`${numPartitions} partitions`, { numPartitions });
    for (const replicationFactor of [0, -2, 2]) await create(`${replicationFactor} replicas`, { replicationFactor });
    await create('no partitions and no replicas', { numPartitions: 0, replicationFactor: 0 });

    const placed = (...pairs: [number, number[]][]) => ({
      assignments: pairs.map(([partitionIndex, brokerIds]) => ({ partitionIndex, brokerIds })),
    });
    await create('placed', placed([1, [0]], [0, [0]]));
    await create('placed, with a count', { ...placed([0, [0]]), numPartitions: 1 });
    await create('placed, with a factor', { ...placed([0, [0]]), replicationFactor: 1 });
    await create('placed with a gap', placed([0, [0]], [2, [0]]));
    await create('placed from 1', placed([1, [0]]));
    await create('placed twice', placed([0, [0]], [0, [0]]));
    for (const nodes of [[], [7], [-1], [0, 0]]) await create(`placed on [${nodes.join()}]`, placed([0, nodes]));

    const set = (...pairs: [string, string | null][]) => ({
      configs: pairs.map(([key, value]) => ({ name: key, value })),
    });
    await create('settings', set(['retention.ms', '5000'], ['segment.bytes', ' 2000000 '], ['preallocate', 'TRUE']));
    await create('a setting twice', set(['retention.ms', '5000'], ['retention.ms', '6000']));
    await create('unknown setting', set(['no.such', '1']));
    for (const value of [null, '', 'soon', '-2', '1.5'])
      await create(`retention of ${value}`, set(['retention.ms', value]));
    await create('a tiny segment', set(['segment.bytes', '100']));
    for (const policy of ['compact', 'delete,compact', 'compact,compact', '', 'Compact'])
      await create(`policy "${policy}"`, set(['cleanup.policy', policy]));
    await create('unknown policy', set(['cleanup.policy', 'shred']));

    const rehearsed = [spec({ name: s.name('rehearsed') }), spec({ name }), spec({ replicationFactor: 2 })];
    await s.send('validate only', CreateTopics, { topics: rehearsed, validateOnly: true });
    await create('after validating', { name: s.name('rehearsed') });
  }),

  story('DeleteTopics deletes by name and id', [DeleteTopics], async (s) => {
    const [a, b, c] = [await s.topic('a'), await s.topic('b'), await s.topic('c')];
    const remove = (label: string, ...topics: DeleteTopicsRequestTopicInput[]) =>
      s.send(label, DeleteTopics, { topics, topicNames: topics.map(({ name }) => name ?? ''), timeoutMs: 30_000 });
    await fill(s, a, [batch()]);
    await remove('known and unknown', { name: a.name }, { name: s.missingTopic().name });
    await s.send('once deleted', Metadata, { topics: [{ name: a.name }], allowAutoTopicCreation: false });
    await remove('again', { name: a.name });
    await remove('a name twice', { name: b.name }, { name: b.name });
    await remove('bad names', ...BAD_NAMES.map((name) => ({ name })));
    await remove('no topics');
    await readBack(s, await s.topic('a'), 'a new topic of the same name');
    await s.send('the old id', Fetch, reading(a, {}));
    await s.send('the old id', Produce, writing(a, batch()));
    if (s.versionOf(DeleteTopics) < 6) return;
    await remove('unknown id', { topicId: s.missingTopic().topicId });
    await remove('an id twice', { topicId: b.topicId }, { topicId: b.topicId });
    await remove('id and name in one', b);
    await remove('id and name apart', { name: b.name }, { topicId: b.topicId });
    await s.send('after the refusals', Metadata, { topics: [{ name: b.name }], allowAutoTopicCreation: false });
    await remove('neither id nor name', { topicId: ZERO_UUID });
    await remove('by id', { topicId: c.topicId });
  }),
];
