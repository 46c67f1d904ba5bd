import { waitFor } from '../../scripts/cluster/wait.js';
import { Admin, Resource } from '../driver/admin.js';
import type { System } from '../systems.js';
import { withConnections } from '../timings/connections.js';
import { fillPartition } from '../timings/produce.js';
import { only } from '../timings/replies.js';
import type { Figure } from '../timings/timing.js';
import { quiet } from '../topics.js';
import { cpuSeconds } from '../usage.js';
import type { Feature } from './feature.js';
import { KeyedLog, SEGMENT_MS } from './keyed-log.js';
import { connectReplicas } from './replicas.js';

const BATCH_COUNTS = [2000, 20_000];
const WARM_PASS_COUNT = 2;
const TIMEOUT_MS = 120_000;
/** The lag makes Quorate seal its growing segment. */
const ELIGIBLE = { 'cleanup.policy': 'compact', 'max.compaction.lag.ms': '1' };
/** In place of 15 s. Quorate keeps its default, whose wait is in its figure. */
const KAFKA_CLEANER = { 'log.cleaner.backoff.ms': '25' };
const EVERY_BROKER = [{ name: '' }];

/** By batch count, so that both systems get the same bytes. */
const logs = new Map<number, KeyedLog>();
let topicsMade = 0;

export const compaction: Feature = async (system, { sizeShare }) => {
  const sized = BATCH_COUNTS.map((count) => count * sizeShare).map((count) => {
    if (!logs.has(count)) logs.set(count, new KeyedLog(count));
    return logs.get(count)!;
  });
  const changeCleaner = async (from: Record<string, string>, to: Record<string, string>) => {
    if (system.name !== 'quorate')
      await new Admin(system.addresses).changeSettings(Resource.Broker, EVERY_BROKER, from, to);
  };
  await changeCleaner({}, KAFKA_CLEANER);
  for (let pass = 0; pass < WARM_PASS_COUNT; pass++) await compact(system, sized[0]!);
  return {
    async measure() {
      const figures: Figure[] = [];
      for (const log of sized) figures.push(...(await compact(system, log)));
      return figures;
    },
    finish() {
      logs.clear();
      return changeCleaner(KAFKA_CLEANER, {});
    },
  };
};

function compact(system: System, log: KeyedLog): Promise<Figure[]> {
  return withConnections(async (connect) => {
    const { addresses, pids, topicSettings } = system;
    const admin = new Admin(addresses);
    const name = `features-compaction-${topicsMade++}`;
    const topic = await admin.createTopic(name, 1, { ...topicSettings, 'segment.ms': String(SEGMENT_MS) });
    await fillPartition(await connect(only('leaders', topic.leaders).address), name, log.recordCount, (offset) =>
      log.batchAt(offset),
    );
    const replicas = await connectReplicas(system, connect, name);
    const untilAll = (what: string, isHeld: boolean) =>
      Promise.all(
        replicas.map((read) =>
          waitFor(`a replica to ${what}`, async () => (await log.hasLastReplaced(read)) === isHeld, TIMEOUT_MS),
        ),
      );
    await untilAll('hold the log', true);
    await quiet(system);

    const cpuSecondsBefore = cpuSeconds(pids);
    const startMs = performance.now();
    await admin.changeSettings(Resource.Topic, [topic], {}, ELIGIBLE);
    await untilAll('compact the log', false);
    const seconds = (performance.now() - startMs) / 1000;
    const usedCpuSeconds = cpuSeconds(pids) - cpuSecondsBefore;

    for (const read of replicas) await log.verifyCompacted(read);
    await admin.deleteTopics([name]);
    const megabytes = log.payloadBytes / 1e6;
    return [
      { name: `compaction, ${megabytes} MB`, unit: 'MB/s', value: megabytes / seconds },
      { name: `compaction, ${megabytes} MB, broker CPU`, unit: 's/GB', value: usedCpuSeconds / (megabytes / 1000) },
    ];
  });
}
