// The same records through the Kafka listener and through HTTP, in turns on one cluster.
import { Admin } from '../driver/admin.js';
import { HttpLoad } from '../driver/http-load.js';
import type { Pace } from '../options.js';
import type { Part, Row } from '../part.js';
import { median } from '../report.js';
import { type Scenario, scenarioName, scenarioOf } from '../scenarios.js';
import { Stage } from '../stage.js';
import { startQuorateCluster, type System } from '../systems.js';
import { deleteKeptTopics, quiet, settle } from '../topics.js';
import { cpuSeconds } from '../usage.js';

/** HTTP has more code to compile, and far fewer requests a second to show the engine which. */
const WARM_UP_MS = { quick: 8000, full: 25_000 };

const SHAPES: readonly Scenario[] = [
  scenarioOf('a'),
  {
    ...scenarioOf('a'),
    letter: 'k',
    title: 'batches of keyed records',
    keyBytes: 16,
    valueBytes: 984,
    recordsPerBatch: 100,
    batchesPerRequest: 5,
  },
];

interface Sample {
  readonly seconds: number;
  readonly payloadBytes: number;
  readonly cpuSeconds: number;
}

export const run: Part = async (context) => {
  const { pace, isQuick } = context.options;
  const { cluster, system } = await startQuorateCluster(context, {});
  const urls = cluster.nodes.map(({ httpUrl }) => httpUrl);
  const rows: Row[] = [];
  try {
    for (const scenario of SHAPES) {
      const [kafka, http]: [Sample[], Sample[]] = [[], []];
      // The first round warms both up.
      for (let round = 0; round <= pace.runCount; round++) {
        const offer = { bytesPerSecond: Infinity, durationMs: pace.runMs };
        kafka.push(await Stage.run(system, scenario, pace, (stage) => stage.trial(offer)));
        await deleteKeptTopics();
        http.push(
          await overHttp(
            system,
            urls,
            `http-${scenario.letter}-${round}`,
            scenario,
            round === 0 ? { ...pace, runMs: WARM_UP_MS[isQuick ? 'quick' : 'full'] } : pace,
          ),
        );
      }
      const rateOf = (samples: Sample[]) =>
        median(samples.slice(1).map((each) => each.payloadBytes / each.seconds / 1e6));
      const costOf = (samples: Sample[]) =>
        median(samples.slice(1).map((each) => (1e9 * each.cpuSeconds) / each.payloadBytes));
      const name = scenarioName(scenario);
      rows.push(
        { name: `${name}, Kafka listener`, unit: 'peak MB/s', quorate: rateOf(kafka) },
        { name: `${name}, HTTP`, unit: 'peak MB/s', quorate: rateOf(http) },
        { name: `${name}, HTTP`, unit: '% of the listener', quorate: (100 * rateOf(http)) / rateOf(kafka) },
        { name: `${name}, Kafka listener`, unit: 'broker CPU s/GB', quorate: costOf(kafka) },
        { name: `${name}, HTTP`, unit: 'broker CPU s/GB', quorate: costOf(http) },
      );
    }
    return rows;
  } finally {
    await system.stop();
  }
};

async function overHttp(
  system: System,
  urls: string[],
  topic: string,
  scenario: Scenario,
  pace: Pace,
): Promise<Sample> {
  const admin = new Admin(system.addresses, system.replicaCount);
  await admin.createTopic(topic, scenario.partitionCount, system.topicSettings);
  const load = new HttpLoad(urls, topic, scenario);
  try {
    await load.join();
    await load.run(pace.leadInMs);
    await quiet(system);
    const [startMs, startCount, startCpu] = [performance.now(), load.readCount, cpuSeconds(system.pids)];
    await load.run(pace.runMs);
    return {
      seconds: (performance.now() - startMs) / 1000,
      payloadBytes: (load.readCount - startCount) * load.messageBytes,
      cpuSeconds: cpuSeconds(system.pids) - startCpu,
    };
  } finally {
    load.close();
    await admin.deleteTopics([topic]);
    await settle(system);
  }
}
