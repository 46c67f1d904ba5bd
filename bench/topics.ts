// The topics of a run, and the cleaning up that keeps one run from paying for another.
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../scripts/cluster/wait.js';
import { Admin, Resource, type Topic } from './driver/admin.js';
import { syncFileSystem } from './page-cache.js';
import { isAtRestingLevel } from './rules.js';
import type { Scenario } from './scenarios.js';
import type { System } from './systems.js';
import { cpuSeconds } from './usage.js';

/** What a cluster may keep without any topic: journals and metadata. */
const EMPTY_CLUSTER_BYTES_MAX = 4e9;
const QUIET_WINDOW_MS = 300;
const QUIET_CORES_MAX = 0.25;
const CLEAN_UP_TIMEOUT_MS = 300_000;
/** A run stops adding to its topics at this much, and they are replaced at half. The disk holds it three times. */
export const TOPIC_BYTES_MAX = 4e9;

/** A cluster's topics for one scenario. They serve many runs, as Kafka takes minutes over 10,000 partitions. */
export interface TopicSet {
  readonly scenario: Scenario;
  readonly topics: Topic[];
  /** Whose settings they have. */
  system: System;
  /** By earlier runs. */
  storedBytes: number;
}

/** By the cluster's directory. */
const kept = new Map<string, TopicSet>();
let topicsMade = 0;

export async function acquireTopics(system: System, scenario: Scenario): Promise<TopicSet> {
  if (kept.get(system.directory)?.scenario !== scenario) await deleteTopicsOf(system);
  const admin = new Admin(system.addresses, system.replicaCount);
  const set = kept.get(system.directory) ?? { scenario, topics: [], system, storedBytes: 0 };
  kept.set(system.directory, set);
  if (set.system !== system) {
    await admin.changeSettings(Resource.Topic, set.topics, set.system.topicSettings, system.topicSettings);
    set.system = system;
    await quiet(system);
  }
  const settings = { ...system.topicSettings, ...scenario.topicSettings };
  while (set.topics.length < scenario.topicCount) {
    set.topics.push(await admin.createTopic(`bench-${topicsMade++}`, scenario.partitionCount, settings));
    // Kafka lists a follower as in sync before it has made its log. A broker with too many to make misses heartbeats.
    await quiet(system);
  }
  return set;
}

export async function releaseTopics(set: TopicSet, addedBytes: number): Promise<void> {
  set.storedBytes += addedBytes;
  await (set.storedBytes >= TOPIC_BYTES_MAX / 2 ? remove(set) : quiet(set.system));
}

/** Call before anything else is measured, and before a cluster that others will follow is stopped. */
export async function deleteKeptTopics(): Promise<void> {
  await Promise.all([...kept.values()].map(remove));
}

/** For one cluster, whose failure then says nothing about another. */
export async function deleteTopicsOf({ directory }: System): Promise<void> {
  const set = kept.get(directory);
  if (set !== undefined) await remove(set);
}

/** For a cluster that is gone. */
export function forgetTopicsOf({ directory }: System): void {
  kept.delete(directory);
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

async function remove({ system, topics }: TopicSet): Promise<void> {
  kept.delete(system.directory);
  await new Admin(system.addresses).deleteTopics(topics.map(({ name }) => name));
  await settle(system);
}

/** With thousands of partitions Kafka never rests, so a load that has stopped falling counts as quiet too. */
export async function quiet({ name, directory, pids }: System): Promise<void> {
  const history: number[] = [];
  // Not `waitFor`, which would sit out the error of a process that has died.
  for (const deadlineMs = performance.now() + CLEAN_UP_TIMEOUT_MS; ;) {
    const cpuBefore = cpuSeconds(pids);
    await sleep(QUIET_WINDOW_MS);
    const cores = (cpuSeconds(pids) - cpuBefore) / (QUIET_WINDOW_MS / 1000);
    history.push(cores);
    if (cores <= QUIET_CORES_MAX || isAtRestingLevel(history)) break;
    if (performance.now() > deadlineMs) throw new Error(`${name} still uses ${cores.toFixed(2)} cores without load`);
  }
  await syncFileSystem(directory);
}
