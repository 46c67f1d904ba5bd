import type { System } from '../systems.js';
import type { Connect } from '../timings/connections.js';
import type { Figure } from '../timings/timing.js';
import { repeatFor } from '../timings/window.js';
import { quiet } from '../topics.js';
import { untilCompiled } from '../warm-up.js';
import type { Feature } from './feature.js';
import { createTransactedTopic, VALUE_BYTES } from './transacted-topic.js';

const LOGS = [
  { recordCount: 4, transactionCount: 9600, producerCount: 48 },
  { recordCount: 500, transactionCount: 1200, producerCount: 12 },
];
const ABORT_EVERY = 4;
/** The requests are ordinary fetches, which priming has had compiled. */
const WARM_MS_MAX = 5000;

export const committedReads: Feature = async (system, { warmMsMax, measureMs, sizeShare }, connect) => {
  const logs: Awaited<ReturnType<typeof writeLog>>[] = [];
  for (const shape of LOGS) logs.push(await writeLog(system, connect, shape, sizeShare));
  await quiet(system);
  await untilCompiled(system, Math.min(warmMsMax, WARM_MS_MAX), async () => {
    for (const { topic } of logs) await topic.readBack();
  });
  return {
    async measure() {
      const figures: Figure[] = [];
      for (const { name, topic, committedBytes } of logs) {
        const { perSecond, cpuUs } = await repeatFor(system, [topic], measureMs, () => topic.readBack());
        figures.push(
          { name, unit: 'MB/s', value: (perSecond * committedBytes) / 1e6 },
          { name: `${name}, broker CPU`, unit: 's/GB', value: cpuUs / 1e6 / (committedBytes / 1e9) },
        );
      }
      return figures;
    },
    async finish() {
      for (const { topic } of logs) await topic.remove();
    },
  };
};

async function writeLog(system: System, connect: Connect, shape: (typeof LOGS)[number], sizeShare: number) {
  const { recordCount, transactionCount, producerCount } = shape;
  const name = `features-reads-${recordCount}`;
  const topic = await createTransactedTopic(system, connect, { name, protocol: 'version 2', producerCount });
  const turnCount = (transactionCount * sizeShare) / producerCount;
  const transactionBytes = recordCount * VALUE_BYTES;
  let committedBytes = 0;
  await Promise.all(
    topic.producers.map(async (transact, index) => {
      for (let turn = 0; turn < turnCount; turn++) {
        const isCommitted = (index + turn) % ABORT_EVERY !== 0;
        await transact(recordCount, isCommitted);
        if (isCommitted) committedBytes += transactionBytes;
      }
    }),
  );
  return { name: `read_committed, transactions of ${transactionBytes / 1000} KB`, topic, committedBytes };
}
