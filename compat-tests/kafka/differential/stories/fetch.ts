import { Compression } from '../../../../wire/batch.js';
import { ZERO_UUID } from '../../../../wire/codec.js';
import { Fetch, type FetchRequestInput } from '../../../../wire/generated/fetch.js';
import { ListOffsets, type ListOffsetsRequestPartitionInput } from '../../../../wire/generated/list-offsets.js';
import { OffsetForLeaderEpoch } from '../../../../wire/generated/offset-for-leader-epoch.js';
import { batchAt } from '../../../../wire/testing/batches.js';
import { first } from '../../../support/values.js';
import { story, type Topic } from '../session.js';
import { batch, fill, PAST_MS, reading } from './records.js';

export const FETCH_STORIES = [
  story('Fetch reads within its limits, or says why not', [Fetch], async (s) => {
    const topic = await s.topic('t', 4);
    await fill(s, topic, [batch(3), batch(2, { compression: Compression.Gzip }), batch(1)]);
    await fill(s, topic, [batch(1)], 1);
    await fill(s, topic, [batch(1, { compression: Compression.Zstd })], 3);
    const send = (label: string, request: FetchRequestInput) => s.send(label, Fetch, request);
    for (const fetchOffset of [0, 1, 3, 6, 7, -1]) await send(`offset ${fetchOffset}`, reading(topic, { fetchOffset }));
    await send('an empty partition', reading(topic, { partition: 2 }));
    await send('zstd', reading(topic, { partition: 3 }));
    await send('read committed', { ...reading(topic, {}, { partition: 2 }, { partition: 9 }), isolationLevel: 1 });
    await send('read committed at the end', { ...reading(topic, { fetchOffset: 6 }), isolationLevel: 1 });
    await send('isolation level 2', { ...reading(topic, {}), isolationLevel: 2 });
    for (const limit of [1, 0, -1]) {
      const both = [0, 1].map((partition) => ({ partition, partitionMaxBytes: limit }));
      await send(`a partition limit of ${limit}`, reading(topic, ...both));
      await send(`a total limit of ${limit}`, { ...reading(topic, { partition: 1 }, {}), maxBytes: limit });
    }
    await send('a limit inside the second batch', reading(topic, { partitionMaxBytes: batch(3).length + 20 }));
    await send('waiting in vain', { ...reading(topic, { fetchOffset: 6 }), minBytes: 1, maxWaitMs: 20 });
    await send('waiting for more', { ...reading(topic, {}), minBytes: 1 << 20, maxWaitMs: 20 });
    await send('a negative wait', { ...reading(topic, { fetchOffset: 6 }), minBytes: 1, maxWaitMs: -1 });
    await send('an error ends the wait', { ...reading(topic, { partition: 9 }), minBytes: 1, maxWaitMs: 60_000 });
    await send('unknown topic', reading(s.missingTopic(), {}));
    await send('bad name, zero id', reading({ ...s.missingTopic('a b'), topicId: ZERO_UUID }, {}));
    await send('negative partition', reading(topic, { partition: -1 }));
    await send('no topics', {});
    await send('no partitions', reading(topic));
    await send('a partition twice', reading(topic, { fetchOffset: 3 }, { fetchOffset: 5 }));
    for (const epoch of [0, 1, -2]) await send(`leader epoch ${epoch}`, reading(topic, { currentLeaderEpoch: epoch }));
    for (const [lastFetchedEpoch, fetchOffset] of [
      [0, 5],
      [0, 9],
      [3, 5],
    ])
      await send(`last epoch ${lastFetchedEpoch} at ${fetchOffset}`, reading(topic, { lastFetchedEpoch, fetchOffset }));
    await send('a rack', { ...reading(topic, { fetchOffset: 5 }), rackId: 'elsewhere' });

    const waiting = { ...reading(topic, { partition: 2 }), minBytes: 1, maxWaitMs: 60_000 };
    // Kafka takes the high watermark before it reads, so a fetch that meets the write can have the record but not that.
    const woken = s.until(
      'woken by a write',
      Fetch,
      waiting,
      ({ responses }) => !s.isKafka || first(responses).partitions.every((found) => found.highWatermark > 0),
      { on: 'waiter' },
    );
    await Promise.all([woken, fill(s, topic, [batch()], 2)]);
  }),

  story('A fetch session lists only what has changed', [Fetch], async (s) => {
    if (s.versionOf(Fetch) < 7) return;
    const topic = await s.topic('t', 3);
    await fill(s, topic, [batch()]);
    const { sessionId } = await s.send('open', Fetch, { ...reading(topic, {}, { partition: 1 }), sessionEpoch: 0 });
    const next = (label: string, sessionEpoch: number, request: FetchRequestInput = {}) =>
      s.send(label, Fetch, { ...request, sessionId, sessionEpoch });
    await next('without moving on', 1);
    await next('at the end', 2, reading(topic, { fetchOffset: 1 }));
    await fill(s, topic, [batch()], 1);
    await next('after a write', 3);
    await next('forget one, add one', 4, {
      ...reading(topic, { partition: 2 }),
      forgottenTopicsData: [{ ...topic, partitions: [1] }],
    });
    await next('an old epoch', 4);
    await next('a future epoch', 9);
    await next('add an unknown partition', 5, reading(topic, { partition: 7 }));
    await next('the error again', 6);
    await next('close', -1, reading(topic, {}));
    await next('after closing', 7);
    await s.send('unknown session', Fetch, { sessionId: 12_345, sessionEpoch: 1 });
    await s.send('open with nothing', Fetch, { sessionEpoch: 0 });
  }),

  story('ListOffsets finds times and landmarks', [ListOffsets], async (s) => {
    const topic = await s.topic('t', 2);
    const times = (...deltas: number[]) => deltas.map((delta) => PAST_MS + delta);
    const gzip = { compression: Compression.Gzip };
    await fill(s, topic, [batchAt(times(10, 30, 20)), batchAt(times(40, 90, 90, 50), gzip), batchAt(times(60, 90))]);
    const ask = (label: string, { name }: Topic, partitions: ListOffsetsRequestPartitionInput[], isolationLevel = 0) =>
      s.send(label, ListOffsets, { replicaId: -1, isolationLevel, timeoutMs: 30_000, topics: [{ name, partitions }] });
    const both = (timestamp: number) => [0, 1].map((partitionIndex) => ({ partitionIndex, timestamp }));
    for (const timestamp of [0, -1, -2, -3, -4, -5, -6, -7]) await ask(`time ${timestamp}`, topic, both(timestamp));
    for (const delta of [10, 15, 31, 50, 90, 91]) await ask(`${delta} ms in`, topic, both(PAST_MS + delta));
    await ask('read committed', topic, both(-1), 1);
    await ask('isolation level 2', topic, both(-1), 2);
    await ask('unknown topic', s.missingTopic(), both(-1));
    await ask('bad name', s.missingTopic('a b'), both(-1));
    await ask('unknown partitions', topic, [{ partitionIndex: 2 }, { partitionIndex: -1 }]);
    await ask('a partition twice', topic, [{ timestamp: -1 }, { timestamp: -2 }, { partitionIndex: 1 }]);
    await ask('no partitions', topic, []);
    for (const epoch of [0, 1, -2]) await ask(`leader epoch ${epoch}`, topic, [{ currentLeaderEpoch: epoch }]);
    await s.send('no topics', ListOffsets, { replicaId: -1 });
  }),

  story('OffsetForLeaderEpoch finds where an epoch ends', [OffsetForLeaderEpoch], async (s) => {
    const topic = await s.topic('t', 2);
    await fill(s, topic, [batch(3)]);
    const ask = (label: string, of: Topic, indexes: number[], leaderEpoch = 0, currentLeaderEpoch = -1) => {
      const partitions = indexes.map((partition) => ({ partition, leaderEpoch, currentLeaderEpoch }));
      return s.send(label, OffsetForLeaderEpoch, { replicaId: -1, topics: [{ ...of, partitions }] });
    };
    for (const epoch of [0, 1, 5, -1, -2]) await ask(`the end of ${epoch}`, topic, [0, 1], epoch);
    for (const epoch of [0, 1, -2]) await ask(`leader epoch ${epoch}`, topic, [0], 0, epoch);
    await ask('unknown topic', s.missingTopic(), [0]);
    await ask('unknown partitions', topic, [2, -1]);
    await ask('a partition twice', topic, [0, 0]);
    await ask('no partitions', topic, []);
    await s.send('no topics', OffsetForLeaderEpoch, {});
  }),
];
