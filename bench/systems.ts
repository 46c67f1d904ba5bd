import { mkdtemp } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { scrape } from '../compat-tests/support/metrics.js';
import { type Cluster, startCluster } from '../scripts/cluster/cluster.js';
import { startKafka } from '../scripts/cluster/kafka.js';
import type { SecuredScheme } from '../scripts/cluster/ports.js';
import type { Server } from '../scripts/cluster/server.js';
import { waitFor } from '../scripts/cluster/wait.js';
import { BALANCE_EVERY_MS } from '../src/control/balancer.js';
import { useTlsFor } from './driver/tls.js';
import type { SystemName } from './options.js';
import type { PartContext } from './part.js';

/** A running cluster, and how its topics are set up. */
export interface System {
  name: SystemName;
  addresses: string[];
  replicaCount: number;
  brokerPids: number[];
  /** Every process whose CPU and memory the system is charged for. */
  pids: number[];
  directory: string;
  topicSettings: Record<string, string>;
  stop(): Promise<void>;
}

const TOPIC_SETTINGS = { 'min.insync.replicas': '2' };

// Kafka keeps a deleted topic's files for a minute, which would fill the disk. Neither setting touches the data path.
export const PROMPT_DELETION = { 'log.segment.delete.delay.ms': '100', 'log.initial.task.delay.ms': '1000' };

/** How a part's own clusters differ from the shared ones. */
export interface Variation {
  /** A program that replaces itself with each broker. */
  commandPrefix?: readonly string[];
  /** Broker settings, by the names that both systems share. */
  settings?: Record<string, string>;
  /** The driver uses an ssl listener, and trusts this authority. `settings` must name the keystore. */
  ca?: string;
}

export type Context = Pick<PartContext, 'options' | 'workDir' | 'cli'>;

function listenersOf({ ca }: Variation): readonly 'ssl'[] {
  return ca === undefined ? [] : ['ssl'];
}

export async function startSystems(context: Context, variation: Variation = {}): Promise<System[]> {
  const wanted = context.options.systems;
  const systems: System[] = [];
  if (wanted.includes('quorate')) systems.push((await startQuorateCluster(context, variation)).system);
  if (wanted.some((name) => name !== 'quorate')) systems.push(...(await startKafkas(context, variation)));
  if (variation.ca !== undefined)
    useTlsFor(
      systems.flatMap(({ addresses }) => addresses),
      variation.ca,
    );
  return systems.filter(({ name }) => wanted.includes(name));
}

export async function startQuorateCluster(
  { options, workDir, cli }: Context,
  variation: Variation,
  moreListeners: readonly SecuredScheme[] = listenersOf(variation),
): Promise<{ cluster: Cluster; system: System }> {
  const { settings, profileDir } = options;
  const directory = await mkdtemp(join(workDir, 'quorate-'));
  const cluster = await startCluster({
    ...variation,
    moreListeners,
    cli,
    args: settings.flatMap((setting) => ['--set', setting]),
    etcd: { directory },
    perNode: (nodeId) => ({
      dataDir: join(directory, `node-${nodeId}`),
      nodeFlags: profileDir === undefined ? [] : profileFlags(profileDir, nodeId),
    }),
  });
  if (!settings.includes('canary.enable=false')) await comeToRest(cluster);
  const brokerPids = cluster.nodes.map((node) => node.pid);
  const system: System = {
    name: 'quorate',
    addresses: variation.ca === undefined ? cluster.addresses : cluster.nodes.map((node) => node.addressOf('ssl')),
    replicaCount: 3,
    brokerPids,
    pids: [...brokerPids, ...cluster.etcd.members.map((member) => member.pid)],
    directory,
    topicSettings: TOPIC_SETTINGS,
    async stop() {
      reportEnded('Quorate', cluster.nodes);
      // Node writes a profile only when it exits by itself.
      if (profileDir !== undefined) await Promise.all(cluster.nodes.map((node) => node.terminate()));
      await cluster.stop();
    },
  };
  return { cluster, system };
}

/** The canaries' topics can leave the leaders uneven. The driver retries nothing, so they must not be evened out with its own. */
async function comeToRest({ nodes }: Cluster): Promise<void> {
  for (const node of nodes) {
    const hasProbed = async () =>
      [...(await scrape(node))].some(
        ([series, count]) => /^quorate_canary_probes_total.*"ok"/.test(series) && count > 0,
      );
    await waitFor('the first probe', hasProbed, 60_000, 200);
  }
  await sleep(4 * BALANCE_EVERY_MS);
}

function reportEnded(name: string, nodes: readonly Server[]): void {
  for (const node of nodes.filter(({ isRunning }) => !isRunning)) {
    console.error(`A node of ${name} ended early:\n${node.child.tail()}`);
  }
}

export function profileFlags(directory: string, nodeId: number): string[] {
  return ['--cpu-prof', `--cpu-prof-dir=${resolve(directory)}`, `--cpu-prof-name=node-${nodeId}.cpuprofile`];
}

/** `flush.messages` is a topic setting, so one cluster serves as both, and each gains from the other's warm-up. */
async function startKafkas({ workDir }: Context, variation: Variation): Promise<System[]> {
  const { commandPrefix, settings } = variation;
  const directory = await mkdtemp(join(workDir, 'kafka-'));
  const cluster = await startKafka({
    nodeCount: 3,
    overrides: { ...PROMPT_DELETION, ...settings },
    directory,
    commandPrefix,
    moreListeners: listenersOf(variation),
  });
  const pids = cluster.nodes.map((node) => node.pid);
  let stopped: Promise<void> | undefined;
  const shared = {
    addresses: variation.ca === undefined ? cluster.addresses : cluster.addressesOf('ssl'),
    replicaCount: 3,
    brokerPids: pids,
    pids,
    directory,
    stop() {
      if (stopped === undefined) reportEnded('Kafka', cluster.nodes);
      return (stopped ??= cluster.stop());
    },
  };
  return [
    { ...shared, name: 'kafka', topicSettings: TOPIC_SETTINGS },
    { ...shared, name: 'kafkaSync', topicSettings: { ...TOPIC_SETTINGS, 'flush.messages': '1' } },
  ];
}
