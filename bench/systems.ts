import { join, resolve } from 'node:path';
import { startCluster } from '../scripts/cluster/cluster.js';
import { runCommand } from '../scripts/tools/command.js';
import { startKafka } from './kafka.js';
import type { Options, SystemName } from './options.js';

/** A running three-node cluster, and how its topics are set up. */
export interface System {
  name: SystemName;
  addresses: string[];
  brokerPids: number[];
  /** Every process whose CPU and memory the system is charged for. */
  pids: number[];
  directory: string;
  topicSettings: Record<string, string>;
  stop(): Promise<void>;
}

const TOPIC_SETTINGS = { 'min.insync.replicas': '2' };

// Kafka keeps a deleted topic's files for a minute, which would fill the disk. Neither setting touches the data path.
const PROMPT_DELETION = { 'log.segment.delete.delay.ms': '100', 'log.initial.task.delay.ms': '1000' };

export async function startSystems(options: Options, workDir: string): Promise<System[]> {
  const systems: System[] = [];
  if (options.systems.includes('quorate')) systems.push(await startQuorate(options, workDir));
  if (options.systems.some((name) => name !== 'quorate')) systems.push(...(await startKafkas(workDir)));
  return systems.filter(({ name }) => options.systems.includes(name));
}

async function startQuorate({ settings, profileDir }: Options, workDir: string): Promise<System> {
  const bundleDir = join(workDir, 'bundle');
  const directory = join(workDir, 'quorate');
  await runCommand('npx', ['tsx', 'scripts/bundle.ts', bundleDir]);
  const cluster = await startCluster({
    cli: join(bundleDir, 'quorate.js'),
    args: settings.flatMap((setting) => ['--set', setting]),
    etcd: { directory },
    perNode: (nodeId) => ({
      dataDir: join(directory, `node-${nodeId}`),
      nodeFlags: profileDir === undefined ? [] : profileFlags(profileDir, nodeId),
    }),
  });
  const brokerPids = cluster.nodes.map((node) => node.pid);
  return {
    name: 'quorate',
    addresses: cluster.addresses,
    brokerPids,
    pids: [...brokerPids, ...cluster.etcd.members.map((member) => member.pid)],
    directory,
    topicSettings: TOPIC_SETTINGS,
    async stop() {
      for (const node of cluster.nodes.filter(({ isRunning }) => !isRunning)) {
        console.error(`Quorate node ${node.nodeId} ended early:\n${node.child.tail()}`);
      }
      // Node writes a profile only when it exits by itself.
      if (profileDir !== undefined) await Promise.all(cluster.nodes.map((node) => node.terminate()));
      await cluster.stop();
    },
  };
}

function profileFlags(directory: string, nodeId: number): string[] {
  return ['--cpu-prof', `--cpu-prof-dir=${resolve(directory)}`, `--cpu-prof-name=node-${nodeId}.cpuprofile`];
}

/** `flush.messages` is a topic setting, so one cluster serves as both, and each gains from the other's warm-up. */
async function startKafkas(workDir: string): Promise<System[]> {
  const directory = join(workDir, 'kafka');
  const cluster = await startKafka({ nodeCount: 3, overrides: PROMPT_DELETION, directory });
  const pids = cluster.nodes.map((node) => node.pid);
  const shared = { addresses: cluster.addresses, brokerPids: pids, pids, directory, stop: () => cluster.stop() };
  return [
    { ...shared, name: 'kafka', topicSettings: TOPIC_SETTINGS },
    { ...shared, name: 'kafkaSync', topicSettings: { ...TOPIC_SETTINGS, 'flush.messages': '1' } },
  ];
}
