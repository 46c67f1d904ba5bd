// How fast anything is belongs to the benchmark. This shows that what the scheduler holds back is all served, in order.
import { expect, test } from 'vitest';
import { waitFor } from '../scripts/cluster/index.js';
import { batchBaseOffset } from '../wire/batch.js';
import { STEADY_LEADERS, useDeployment } from './support/deployment.js';
import { scrape } from './support/metrics.js';
import { succeeded } from './support/probe.js';
import { quotasAt, setQuotas } from './support/quotas.js';
import { batchesIn, fetchFrom, produce } from './support/requests.js';
import { createUser, probeAs } from './support/users.js';
import { batchOf, bulkOf, first, range } from './support/values.js';

const BATCH_COUNT = 100;
const deployment = useDeployment(3, {
  moreListeners: ['sasl_plaintext'],
  settings: { ...STEADY_LEADERS, 'memory.budget.bytes': '8MiB' },
});

test("beside a quiet tenant, a flood's writes and reads wait for their turns, and keep their order", async () => {
  const { nodes } = deployment;
  const quiet = probeAs(nodes, await createUser(nodes, 'quiet', 'app'));
  const loud = probeAs(nodes, await createUser(nodes, 'loud', 'app'));
  await setQuotas(first(nodes), { weight: 3, priority: 'low' }, 'loud');
  expect(await quotasAt(first(nodes), 'loud')).toEqual({
    tenant: 'loud',
    limits: { weight: 3, priority: 1 },
    usage: {},
  });
  const [notes, logs] = [await quiet.createTopic('topic'), await loud.createTopic('topic')];
  const { client, nodeId } = await loud.leader(logs);
  // It is company on the flood's node, wherever its own partition is led.
  await quiet.clientOf(nodeId).then((each) => fetchFrom(each, notes, 0));

  const batch = bulkOf(500_000);
  const [written] = await Promise.all([
    Promise.all(range(BATCH_COUNT).map(() => produce(client, logs, batch))),
    quiet.append(notes, batchOf(['note'])),
  ]);
  expect(written.map((reply) => succeeded(reply).baseOffset)).toEqual(range(BATCH_COUNT));
  const offsets: number[] = [];
  while (offsets.length < BATCH_COUNT)
    for (const each of batchesIn(succeeded(await fetchFrom(client, logs, offsets.length))))
      offsets.push(batchBaseOffset(each, 0));
  expect([offsets, await quiet.readTexts(notes)]).toEqual([range(BATCH_COUNT), ['note']]);

  await waitFor('a delay to be counted', async () => {
    const series = await scrape(deployment.node(nodeId));
    return series.get('quorate_scheduler_delay_seconds_total{tenant="loud"}')! > 0;
  });
});
