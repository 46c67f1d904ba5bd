import { expect, test } from 'vitest';
import { ErrorCode } from '../wire/errors.js';
import { DeleteTopics } from '../wire/generated/delete-topics.js';
import { Fetch } from '../wire/generated/fetch.js';
import { splitBatches } from '../wire/records.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { textsIn } from './support/requests.js';
import { batchOf, settlesWithin } from './support/values.js';

const FOREVER_MS = 600_000;

const deployment = useDeployment(1);

/** A session over three empty partitions. `next` takes new offsets by partition, and returns what the reply lists. */
async function openSession() {
  const { probe } = deployment;
  const { topic } = await probe.createTopic(uniqueName('session'), 3);
  const client = await probe.connect();
  const topicsAt = (offsets: Record<number, number>) => [
    {
      topic,
      partitions: Object.entries(offsets).map(([partition, fetchOffset]) => ({
        partition: Number(partition),
        fetchOffset,
        partitionMaxBytes: 10_000,
      })),
    },
  ];
  const opened = await client.send(Fetch, 12, { sessionEpoch: 0, minBytes: 1, topics: topicsAt({ 0: 0, 1: 0, 2: 0 }) });
  const { sessionId } = opened;
  let sessionEpoch = 0;
  const send = (offsets: Record<number, number>, rest = {}) =>
    client.send(Fetch, 12, {
      sessionId,
      sessionEpoch: ++sessionEpoch,
      minBytes: 1,
      topics: topicsAt(offsets),
      ...rest,
    });
  const next = async (offsets = {}, rest = {}) => {
    const partitions = (await send(offsets, rest)).responses.flatMap((response) => response.partitions);
    const listed = partitions.map(async (p) => [
      p.partitionIndex,
      p.errorCode || (await textsIn(splitBatches(p.records!))),
    ]);
    return Object.fromEntries(await Promise.all(listed));
  };
  const append = (partition: number, text: string) => probe.append({ topic, partition }, batchOf([text]));
  return { topic, opened, send, next, append };
}

test('the first reply lists every partition, and later ones only those with news', async () => {
  const { opened, next, append } = await openSession();
  expect(opened.sessionId).not.toBe(0);
  expect(opened.responses[0]!.partitions).toHaveLength(3);
  expect(await next()).toEqual({});

  await append(1, 'a');
  expect(await next()).toEqual({ 1: ['a'] });
  expect(await next()).toEqual({ 1: ['a'] });
  expect(await next({ 1: 1 })).toEqual({});
  expect(await next({ 1: 0 })).toEqual({ 1: ['a'] });
});

test('an incremental fetch waits, and a partition that it does not name wakes it', async () => {
  const { next, append } = await openSession();
  const waiting = next({}, { maxWaitMs: FOREVER_MS });
  expect(await settlesWithin(waiting, 300)).toBe(false);
  await append(2, 'b');
  expect(await waiting).toEqual({ 2: ['b'] });
});

test('a byte limit starves no partition', async () => {
  const { next, append } = await openSession();
  for (const text of ['a', 'b']) for (const partition of [0, 1]) await append(partition, text);
  expect(await next({}, { maxBytes: 1 })).toEqual({ 0: ['a'], 1: [] });
  expect(await next({ 0: 1 }, { maxBytes: 1 })).toEqual({ 1: ['a'] });
  expect(await next({ 1: 1 }, { maxBytes: 1 })).toEqual({ 0: ['b'] });
});

test('a forgotten partition is not served', async () => {
  const { topic, next, append } = await openSession();
  await append(0, 'a');
  expect(await next({}, { forgottenTopicsData: [{ topic, partitions: [0] }] })).toEqual({});
  await append(0, 'b');
  expect(await next()).toEqual({});
});

test('quiet partitions report that their topic is gone', async () => {
  const { topic, next } = await openSession();
  await (await deployment.probe.connect()).send(DeleteTopics, 4, { topicNames: [topic], timeoutMs: 10_000 });
  const gone = ErrorCode.UnknownTopicOrPartition;
  expect(await next()).toEqual({ 0: gone, 1: gone, 2: gone });
});

test('a wrong epoch, a closed session and another connection are refused', async () => {
  const { opened, send } = await openSession();
  const { sessionId } = opened;
  const other = await deployment.probe.connect();
  expect((await other.send(Fetch, 12, { sessionId, sessionEpoch: 1 })).errorCode).toBe(
    ErrorCode.FetchSessionIdNotFound,
  );
  expect((await send({}, { sessionEpoch: 7 })).errorCode).toBe(ErrorCode.InvalidFetchSessionEpoch);
  expect(await send({}, { sessionEpoch: -1 })).toMatchObject({ errorCode: ErrorCode.None, sessionId: 0 });
  expect((await send({}, { sessionEpoch: 1 })).errorCode).toBe(ErrorCode.FetchSessionIdNotFound);
});
