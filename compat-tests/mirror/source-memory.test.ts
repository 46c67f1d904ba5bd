// The replies of many connections to a source share one budget.
import { expect, onTestFinished, test } from 'vitest';
import { waitFor } from '../../scripts/cluster/index.js';
import { SourceConnection } from '../../src/mirror/source/connection.js';
import { systemClock } from '../../src/platform/clock.js';
import { tcpNetwork } from '../../src/platform/tcp-network.js';
import { Budget } from '../../src/service/payloads/budget.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { bootstrapOf } from '../support/mirror-records.js';
import { bulkOf, range } from '../support/values.js';
import { startScriptedSource } from './scripted-source.js';

const MIB = 1024 * 1024;

async function rig(batchBytes: number) {
  const { log, address, stop } = await startScriptedSource('t', 0);
  onTestFinished(stop);
  log.batches = [bulkOf(batchBytes)];
  const budget = new Budget(2 * MIB, systemClock);
  const connect = async () => {
    const connection = new SourceConnection(bootstrapOf([address])[0]!, tcpNetwork, systemClock, budget);
    onTestFinished(() => connection.close('the test is over'));
    await connection.greet();
    return connection;
  };
  const request = { topics: [{ topic: 't', partitions: [{ partition: 0, fetchOffset: 0 }] }] };
  const fetch = (connection: SourceConnection) => connection.borrow(Fetch, request, {}, { budget, tenant: 'a' });
  return { log, budget, connect, fetch, request };
}

test.each([
  [900_000, 2],
  [5 * MIB, 1],
])('of twenty replies of %i bytes, %i are held at a time, and all arrive whole', async (batchBytes, expected) => {
  const { log, budget, connect, fetch } = await rig(batchBytes);
  const connections = await Promise.all(range(20).map(connect));
  const held: Awaited<ReturnType<typeof fetch>>[] = [];
  const fetches = Promise.allSettled(connections.map(async (each) => held.push(await fetch(each))));
  for (let left = connections.length; left > 0; left--) {
    await waitFor('the replies that fit', () => held.length >= Math.min(expected, left), 60_000, 1);
    expect(held.length).toBeLessThanOrEqual(expected);
    const reply = held.shift()!;
    expect(reply.response.responses[0]!.partitions[0]!.records!.equals(log.batches[0]!)).toBe(true);
    reply.release();
  }
  await fetches;
  expect(budget.usedBytes).toBe(0);
});

test('a reply that is malformed, abandoned or only sent for gives its memory back', async () => {
  const { log, budget, connect, fetch, request } = await rig(1.5 * MIB);
  const [first, second, third] = [await connect(), await connect(), await connect()];
  const reply = await fetch(first);
  const waiting = fetch(second).catch(String);
  await waitFor('the second reply to wait', () => Reflect.get(second, 'arrival') !== undefined);
  second.close('given up');
  expect(await waiting).toContain('given up');
  reply.release();
  await third.send(Fetch, request);
  log.garbles = true;
  await expect(fetch(third)).rejects.toThrow('malformed');
  expect(budget.usedBytes).toBe(0);
});
