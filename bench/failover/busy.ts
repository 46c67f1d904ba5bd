// A node that is merely short of CPU must not be taken for dead.
import { availableParallelism } from 'node:os';
import { metadataOf } from '../../compat-tests/chaos/rig/call.js';
import { logEntries, metric } from '../../compat-tests/chaos/rig/inspect.js';
import { Child, startCluster } from '../../scripts/cluster/index.js';
import { Admin } from '../driver/admin.js';
import { Load } from '../driver/load.js';
import { scenarioOf } from '../scenarios.js';
import { machineCpuSeconds, sum } from '../usage.js';

const SPINNERS_PER_CORE = 2;
const MIB = 1024 * 1024;
/** Retention keeps a long run from filling the disk. */
const SETTINGS = {
  'log.segment.bytes': 4 * MIB,
  'log.retention.bytes': 4 * MIB,
  'log.retention.check.interval.ms': 2000,
};
/** Leaders of a new cluster may still return to their preferred nodes. */
const LEAD_IN_MS = 8000;

/** Resolves to whether the cluster kept its leaders. */
export async function runBusy(minutes: number, cli: string): Promise<boolean> {
  const cluster = await startCluster({ cli, etcd: { members: 3 }, settings: SETTINGS });
  const { nodes, addresses } = cluster;
  const scenario = scenarioOf('b');
  const admin = new Admin(addresses);
  const load = new Load(scenario);
  const snapshot = async () => ({
    elections: sum(await Promise.all(nodes.map((node) => metric(node, 'quorate_elections_total')))),
    epochs: sum(
      (await metadataOf(addresses[0]!)).topics.flatMap(({ partitions }) => partitions.map((p) => p.leaderEpoch)),
    ),
    lostPeers: nodes.flatMap((node) => logEntries(node)).filter(({ msg }) => msg === 'lost a peer').length,
    batches: load.acknowledgedBatches,
    cpuSeconds: machineCpuSeconds(),
    seconds: performance.now() / 1000,
  });
  await load.start(admin, [await admin.createTopic('busy', scenario.partitionCount, {})]);
  await load.runFor(LEAD_IN_MS);

  const before = await snapshot();
  const spinners = Array.from(
    { length: SPINNERS_PER_CORE * availableParallelism() },
    () => new Child([process.execPath, '--eval', 'for (;;);']),
  );
  const failure = await load.runFor(minutes * 60_000).catch(String);
  const after = await snapshot();
  await Promise.all(spinners.map((spinner) => spinner.end('SIGKILL')));
  load.close();
  await cluster.stop();

  const change = (key: keyof typeof before) => after[key] - before[key];
  const cpuPercent = (100 * change('cpuSeconds')) / change('seconds') / availableParallelism();
  const megabytes = (change('batches') * load.payloadBytes) / 1e6;
  console.log(
    `${change('seconds').toFixed(0)} s at ${cpuPercent.toFixed(0)}% CPU and ${(megabytes / change('seconds')).toFixed(1)} MB/s: ` +
      `${change('elections')} elections, ${change('epochs')} new epochs, ${change('lostPeers')} peers lost (target: no election)`,
  );
  if (failure !== undefined) console.log(`The load failed: ${failure}`);
  return failure === undefined && change('elections') === 0 && change('epochs') === 0;
}
