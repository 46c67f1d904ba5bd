import { describe, expect, test } from 'vitest';
import { Compression, stampMaxTimestamp } from '../wire/batch.js';
import { ErrorCode } from '../wire/errors.js';
import { OffsetForLeaderEpoch } from '../wire/generated/offset-for-leader-epoch.js';
import { encodeBatch } from '../wire/records.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { listOffset, SpecialTime, type TopicPartition } from './support/requests.js';
import { batchOf, first } from './support/values.js';

const START_MS = Date.now() - 600_000;

const deployment = useDeployment(1);

function batchAt(timesMs: number[], compression: Compression = Compression.None): Buffer {
  const records = timesMs.map((timeMs) => ({ key: null, value: Buffer.from('value'), timestampMs: START_MS + timeMs }));
  return encodeBatch(records, { compression });
}

async function lookUp(of: TopicPartition, timestamp: number, version = 9) {
  return listOffset((await deployment.probe.leader(of)).client, of, timestamp, version);
}

const found = (offset: number, timeMs?: number) => ({
  errorCode: ErrorCode.None,
  offset,
  timestamp: timeMs === undefined ? -1 : START_MS + timeMs,
});

describe('ListOffsets', () => {
  test('a new topic starts and ends at 0, also after a new epoch', async () => {
    const of = await deployment.probe.createTopic(uniqueName('new'));
    await deployment.node(0).restart();

    expect(await lookUp(of, SpecialTime.Earliest)).toMatchObject(found(0));
    expect(await lookUp(of, SpecialTime.Latest)).toMatchObject(found(0));
    expect(await lookUp(of, SpecialTime.MaxTimestamp)).toMatchObject(found(-1));
    expect(await lookUp(of, START_MS)).toMatchObject(found(-1));
  });

  test('each special value is answered, from the version that introduced it', async () => {
    const of = await deployment.probe.createTopic(uniqueName('special'));
    await deployment.probe.append(of, batchAt([10, 20]), batchAt([30, 90, 40], Compression.Gzip), batchAt([50]));

    for (const [timestamp, fromVersion, expected] of [
      [SpecialTime.Latest, 1, found(6)],
      [SpecialTime.Earliest, 1, found(0)],
      [SpecialTime.MaxTimestamp, 7, found(3, 90)],
      [SpecialTime.EarliestLocal, 8, found(0)],
      [SpecialTime.LatestTiered, 9, found(-1)],
      [SpecialTime.EarliestPendingUpload, 11, found(-1)],
    ] as const) {
      expect(await lookUp(of, timestamp, fromVersion), `${timestamp}`).toMatchObject(expected);
      if (fromVersion > 1)
        expect((await lookUp(of, timestamp, fromVersion - 1)).errorCode).toBe(ErrorCode.UnsupportedVersion);
    }
  });

  test.each(Object.entries(Compression))(
    'a time is found inside %s batches, even with no max timestamp',
    async (_, compression) => {
      const of = await deployment.probe.createTopic(uniqueName('by-time'));
      const unstamped = batchAt([400, 600, 500], compression);
      stampMaxTimestamp(unstamped, -1);
      await deployment.probe.append(
        of,
        batchAt([100, 300, 200], compression),
        unstamped,
        batchAt([150, 700], compression),
      );

      const answers = [];
      for (const timeMs of [0, 100, 101, 301, 450, 601, 701]) answers.push(await lookUp(of, START_MS + timeMs));

      expect(answers).toMatchObject([
        found(0, 100),
        found(0, 100),
        found(1, 300),
        found(3, 400),
        found(4, 600),
        found(7, 700),
        found(-1),
      ]);
    },
  );

  test('a time is found across segments on disk', async () => {
    const of = await deployment.probe.createTopic(uniqueName('segments'), 1, { 'segment.bytes': 1 << 20 });
    const value = Buffer.alloc(50_000);
    for (let index = 0; index < 100; index++) {
      await deployment.probe.append(of, encodeBatch([{ key: null, value, timestampMs: START_MS + 10 * index }]));
    }
    await deployment.node(0).terminate();
    await deployment.node(0).restart();

    for (let index = 0; index < 100; index++)
      expect(await lookUp(of, START_MS + 10 * index - 5)).toMatchObject(found(index, 10 * index));
  });

  test('an unknown partition has no offset', async () => {
    const reply = await listOffset(
      await deployment.probe.connect(),
      { topic: 'missing', partition: 0 },
      SpecialTime.Latest,
    );
    expect(reply).toMatchObject({ errorCode: ErrorCode.UnknownTopicOrPartition, offset: -1 });
  });
});

test('OffsetForLeaderEpoch gives the end of each epoch, and checks the epoch of the caller', async () => {
  const { probe } = deployment;
  const of = await probe.createTopic(uniqueName('epochs'));
  const epochs: number[] = [];
  for (const texts of [['a', 'b'], ['c'], ['d', 'e', 'f']]) {
    await deployment.node(0).restart();
    await probe.append(of, batchOf(texts));
    epochs.push((await probe.leader(of)).epoch);
  }
  const { client, epoch: current } = await probe.leader(of);
  const endOf = async (leaderEpoch: number, currentLeaderEpoch = current) => {
    const topics = [{ topic: of.topic, partitions: [{ partition: 0, currentLeaderEpoch, leaderEpoch }] }];
    return first(first((await client.send(OffsetForLeaderEpoch, 4, { topics })).topics).partitions);
  };

  expect(await Promise.all(epochs.map((epoch) => endOf(epoch)))).toMatchObject(
    [2, 3, 6].map((endOffset, index) => ({ errorCode: ErrorCode.None, leaderEpoch: epochs[index], endOffset })),
  );
  expect(await endOf(current + 1)).toMatchObject({ errorCode: ErrorCode.None, leaderEpoch: -1, endOffset: -1 });
  expect(await endOf(current, current - 1)).toMatchObject({ errorCode: ErrorCode.FencedLeaderEpoch });
  expect(await endOf(current, current + 1)).toMatchObject({ errorCode: ErrorCode.UnknownLeaderEpoch });
});
