import { expect, test } from 'vitest';
import { type Clock, systemClock } from '../../platform/clock.js';
import type { Disk } from '../../platform/disk.js';
import { systemRandom as random } from '../../platform/random.js';
import { Teardown } from '../../platform/teardown.js';
import type { LogState } from '../../storage/log-state.js';
import { silentLogger as logger } from '../../telemetry/logger.js';
import { StoreClosedError, TRANSACTION_OPERATIONS_MAX } from '../store/store.js';
import { cutShort } from '../store/testing/cut-short.js';
import { MemoryServer } from '../store/testing/memory-store.js';
import { ClusterView } from '../view.js';
import { StoreFiller } from './filler.js';
import { restore } from './restore.js';
import type { Snapshot } from './snapshot.js';
import { takePartInRestore } from './take-part.js';

const clock: Clock = Object.assign(Object.create(systemClock) as Clock, {
  after: (_: number, run: () => void) => systemClock.after(1, run),
});
const topic = { topicId: 'id', tenant: 'default', name: 't', config: {}, firstLogId: 0, placement: [[0]] };
const backup: Snapshot = {
  clusterId: 'c',
  revision: 5,
  entries: [
    ['nodes/0', '{"nodeId":0}'],
    ['topics/default/t', JSON.stringify(topic)],
    ...Array.from({ length: TRANSACTION_OPERATIONS_MAX }, (_, at) => [`configs/groups/default/${at}`, '{}'] as const),
  ],
};

function setUp() {
  const server = new MemoryServer();
  const run = (step = Infinity, timeoutMs = Infinity) =>
    restore(new StoreFiller(cutShort(server.connect(), step), clock), backup, {
      replaces: false,
      lostNodeIds: [],
      timeoutMs,
      clock,
      random,
      onProgress: () => {},
    });
  const stored = () => new Map(server.table.entries().map(({ key, value }) => [key, value]));
  /** Resolves once it has reported. */
  const startNode = async (promisedEpoch: number) => {
    const [store, view, teardown] = [server.connect(), new ClusterView(clock), new Teardown()];
    store.watch(view);
    const identity = { logId: 0, topicId: 'id', partition: 0, replicaId: 1 };
    const logs = [{ identity, promisedEpoch, end: { epoch: promisedEpoch, offset: 9 } } as LogState];
    const disk = { readFile: () => Promise.resolve(undefined) } as unknown as Disk;
    const parts = { nodeId: 0, known: undefined, logs, store, view, disk, clock, random, logger, teardown };
    const ended = takePartInRestore(parts).catch((error: unknown) => error);
    await expect.poll(() => stored().has('reports/0/head'), { interval: 1, timeout: 30_000 }).toBe(true);
    return { ended, stop: () => teardown.run() };
  };
  return { run, stored, startNode };
}

async function afterTimeout() {
  const rig = setUp();
  await expect(rig.run(Infinity, 0)).rejects.toThrow('no report from node 0');
  return { ...rig, node: await rig.startNode(7) };
}

test('wherever a restore is cut short, running it again gives the same metadata, and the waiting node goes on', async () => {
  const whole = await afterTimeout();
  await whole.run();
  await whole.node.ended;
  // The mark, two batches and the end. After the last of these steps, all is done.
  for (let step = 0; step < 8; step++) {
    const { run, stored, node } = await afterTimeout();
    await expect(run(step)).rejects.toThrow('run the command again');
    if (step < 7) await run();
    else await expect(run()).rejects.toThrow('just start the nodes');
    expect(await node.ended).toBeUndefined();
    expect(stored()).toEqual(whole.stored());
  }
});

test('a report to an abandoned restore is not believed, as its node may have run on since', async () => {
  const { run, stored, startNode, node } = await afterTimeout();
  await node.stop();
  expect(await node.ended).toBeInstanceOf(StoreClosedError);

  await expect(run(Infinity, 0)).rejects.toThrow('no report from node 0');
  const later = await startNode(5000);
  await Promise.all([run(), later.ended]);
  expect((JSON.parse(stored().get('partitions/id/0')!) as { epoch: number }).epoch).toBeGreaterThan(5000);
});
