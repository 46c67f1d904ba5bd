// One client must not be able to take more of a node than its requests are worth.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { ErrorCode } from '../wire/errors.js';
import { Fetch } from '../wire/generated/fetch.js';
import { ListOffsets } from '../wire/generated/list-offsets.js';
import { Produce } from '../wire/generated/produce.js';
import { uniqueName, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { produce, produceRequest } from './support/requests.js';
import { batchOf, bulkOf, first, range } from './support/values.js';
import { createWriteGate } from './support/write-gate/gate.js';

const MB = 1e6;

describe('a node on its defaults', () => {
  const deployment = useDeployment(1);

  test('a fetch over many lagging partitions reads about as much as it returns', async () => {
    const { probe } = deployment;
    const node = deployment.node(0);
    const { topic } = await probe.createTopic(uniqueName('backlog'), 60);
    for (const partition of range(60)) await probe.append({ topic, partition }, bulkOf(0.9 * MB));
    await node.terminate();
    await node.restart();
    await probe.waitUntilServed(topic);
    const bytesRead = () => Number(/rchar: (\d+)/.exec(readFileSync(`/proc/${node.child.pid}/io`, 'utf8'))![1]);
    const partitions = range(60).map((partition) => ({ partition, fetchOffset: 0, partitionMaxBytes: MB }));

    const before = bytesRead();
    const reply = await (await probe.connect()).send(Fetch, 11, { topics: [{ topic, partitions }] });

    expect(first(reply.responses).partitions.filter(({ records }) => records!.length > 0)).toHaveLength(8);
    // Twice, because a segment's first read also builds its index.
    expect(bytesRead() - before).toBeLessThan(2 * 10 * MB);
  });

  test('a long topic name is not copied for each of its partitions', async () => {
    const client = await deployment.probe.connect();
    const name = 'x'.repeat(32_000);
    const residentBytes = async () => Number((await scrape(deployment.node(0))).get('process_resident_memory_bytes'));
    const before = await residentBytes();

    const partitions = range(10_000).map((partitionIndex) => ({ partitionIndex, timestamp: -1 }));
    await client.send(ListOffsets, 5, { topics: [{ name, partitions }] });
    await client.send(Produce, 8, {
      acks: -1,
      topicData: [{ name, partitionData: range(10_000).map((index) => ({ index })) }],
    });

    expect((await residentBytes()) - before).toBeLessThan(100 * MB);
  });
});

describe('a node with few file descriptors', () => {
  const deployment = useDeployment(1, { commandPrefix: ['sh', '-c', 'ulimit -n 200 && exec "$@"', 'sh'] });

  test('turns surplus connections away, and can still open its files', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('crowd'));
    const client = await probe.connect();
    for (const _ of range(250)) await probe.connect();

    const dropped = 'quorate_dropped_connections_total{tenant="default",reason="too_many"}';
    await waitFor(
      'connections to be dropped',
      async () => Number((await scrape(deployment.node(0))).get(dropped)) >= 150,
    );
    expect(await produce(client, to, bulkOf(0.5 * MB))).toMatchObject({ errorCode: ErrorCode.None });
  });
});

describe('a node whose disk has stalled', async () => {
  const gate = await createWriteGate();
  const deployment = useDeployment(1, { settings: { 'memory.budget.bytes': '8MiB' }, perNode: () => gate.nodeOptions });

  test('times out the produces that find no room, and stores only those that it had appended', async () => {
    const { probe } = deployment;
    const to = await probe.createTopic(uniqueName('stalled'));
    const request = { ...produceRequest(to, bulkOf(MB)), timeoutMs: 200 };
    await gate.order({ hold: ['segments'] });

    const clients = await Promise.all(range(12).map(() => probe.connect()));
    const replies = await Promise.all(clients.map((client) => client.send(Produce, 9, request)));
    await gate.order({ hold: [] });

    const results = replies.map((reply) => first(first(reply.responses).partitionResponses));
    expect(results).toMatchObject(range(12).map(() => ({ errorCode: ErrorCode.RequestTimedOut, baseOffset: -1 })));
    const appendedCount = results.filter(({ errorMessage }) => errorMessage!.includes('may still be stored')).length;
    expect(appendedCount).toBe(8);
    expect(await probe.produce(to, batchOf(['after']))).toMatchObject({ baseOffset: appendedCount });
  });
});
