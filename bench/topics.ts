// The topics of a run, and the cleaning up that keeps one run from paying for another.
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../scripts/cluster/wait.js';
import { runCommand } from '../scripts/tools/command.js';
import { Admin, type Topic } from './driver/admin.js';
import type { Scenario } from './scenarios.js';
import type { System } from './systems.js';
import { cpuSeconds } from './usage.js';

/** What a cluster may keep without any topic: journals and metadata. */
const EMPTY_CLUSTER_BYTES_MAX = 4e9;
const QUIET_WINDOW_MS = 300;
const QUIET_CORES_MAX = 0.25;
const CLEAN_UP_TIMEOUT_MS = 600_000;
/** Kafka takes minutes to create and delete more than this, so such topics serve all of a scenario's runs. */
const NEW_PARTITIONS_MAX = 5000;

export interface TopicLease {
  readonly topics: readonly Topic[];
  isInSync(): Promise<boolean>;
  release(): Promise<void>;
}

/** By the cluster's directory, with the system that used them last. */
const kept = new Map<string, { system: System; topics: Topic[] }>();
let topicsMade = 0;

export async function acquireTopics(system: System, scenario: Scenario): Promise<TopicLease> {
  const admin = new Admin(system.addresses, system.replicaCount);
  const earlier = kept.get(system.directory);
  const topics = earlier?.topics ?? [];
  if (earlier !== undefined && earlier.system !== system) {
    await admin.changeSettings(topics, earlier.system.topicSettings, system.topicSettings);
    await quiet(system);
  }
  const settings = { ...system.topicSettings, ...scenario.topicSettings };
  while (topics.length < scenario.topicCount) {
    topics.push(await admin.createTopic(`bench-${topicsMade++}`, scenario.partitionCount, settings));
  }
  const isKept = scenario.topicCount * scenario.partitionCount > NEW_PARTITIONS_MAX;
  if (isKept) kept.set(system.directory, { system, topics });
  return {
    topics,
    isInSync: async () => (await Promise.all(topics.map((topic) => admin.isInSync(topic)))).every(Boolean),
    release: () => (isKept ? quiet(system) : remove(system, topics)),
  };
}

/** Call before anything else is measured. */
export async function deleteKeptTopics(): Promise<void> {
  for (const { system, topics } of kept.values()) await remove(system, topics);
  kept.clear();
}

/** Waits until a system has freed its data, gone quiet and left no dirty pages. */
export async function settle(system: System): Promise<void> {
  let bytesBefore = Infinity;
  const isFreed = () => {
    const bytes = diskBytes(system.directory);
    const hasStopped = bytes >= bytesBefore && bytes <= EMPTY_CLUSTER_BYTES_MAX;
    bytesBefore = bytes;
    return hasStopped;
  };
  await waitFor(`${system.name} to delete its data`, () => sleep(QUIET_WINDOW_MS).then(isFreed), CLEAN_UP_TIMEOUT_MS);
  await quiet(system);
}

export function diskBytes(directory: string): number {
  // The exit status is ignored: du fails when a file vanishes under it, and still prints the total.
  const { stdout } = spawnSync('du', ['-sk', directory], { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] });
  return Number.parseInt(stdout, 10) * 1024;
}

async function remove(system: System, topics: readonly Topic[]): Promise<void> {
  await new Admin(system.addresses).deleteTopics(topics.map(({ name }) => name));
  await settle(system);
}

async function quiet({ name, directory, pids }: System): Promise<void> {
  const isQuiet = async () => {
    const cpuBefore = cpuSeconds(pids);
    await sleep(QUIET_WINDOW_MS);
    return (cpuSeconds(pids) - cpuBefore) / (QUIET_WINDOW_MS / 1000) <= QUIET_CORES_MAX;
  };
  await waitFor(`${name} to go quiet`, isQuiet, CLEAN_UP_TIMEOUT_MS);
  await runCommand('sync', ['--file-system', directory]);
}
