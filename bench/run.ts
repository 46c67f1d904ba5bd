// Warm-ups and measured runs, each on new topics that are deleted afterwards.
import { spawnSync } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../scripts/cluster/wait.js';
import { runCommand } from '../scripts/tools/command.js';
import { loadCodecs } from '../wire/compression/index.js';
import { Admin, type Topic } from './driver/admin.js';
import { Load } from './driver/load.js';
import type { Pace } from './options.js';
import { findLaggard, isSteady, LAG_MS_MAX, type Window } from './rules.js';
import type { Scenario } from './scenarios.js';
import type { System } from './systems.js';
import { compilerSeconds, cpuSeconds, machineCpuSeconds, residentBytes, trafficBytes } from './usage.js';

/** A run ends early once it has produced this much. The disk holds it three times. */
const RUN_BYTES_MAX = 8e9;
/** What a cluster may keep without any topic: journals and metadata. */
const EMPTY_CLUSTER_BYTES_MAX = 4e9;
const QUIET_WINDOW_MS = 400;
const QUIET_CORES_MAX = 0.25;
const CLEAN_UP_TIMEOUT_MS = 300_000;

export interface Figures {
  mbPerSecond: number;
  p99Ms: number;
  cpuSecondsPerGb: number;
  rssMb: number;
  driverCpuSecondsPerGb: number;
  /** Kernel threads, the resting cluster and anything else on the machine. */
  otherCpuSecondsPerGb: number;
}

export interface Run {
  figures: Figures;
  /** Why the run does not count. */
  laggard: string | undefined;
}

export async function warmUp(system: System, scenario: Scenario, pace: Pace) {
  const windows: Window[] = [];
  const isDone = () => isSteady(windows) || windows.length * pace.warmWindowMs >= pace.warmMsMax;
  while (!isDone()) {
    await underLoad(system, scenario, async (load) => {
      do windows.push(await watch(system, load, pace.warmWindowMs));
      while (!isDone() && !isFull(load));
    });
  }
  return { windows, isSteady: isSteady(windows) };
}

export function measure(system: System, scenario: Scenario, pace: Pace): Promise<Run> {
  const trafficBefore = system.brokerPids.map(trafficBytes);
  return underLoad(system, scenario, async (load, isInSync) => {
    await load.runFor(pace.leadInMs);
    load.latenciesUs.reset();
    const window = await watch(system, load, pace.runMs);
    const acknowledgedBytes = load.acknowledgedBatches * load.batch.bytes.length;
    const gigabytes = window.payloadBytes / 1e9;
    if (gigabytes === 0) throw new Error('nothing was acknowledged');
    const figures = {
      mbPerSecond: window.payloadBytes / 1e6 / window.seconds,
      p99Ms: load.latenciesUs.percentile(99) / 1000,
      cpuSecondsPerGb: window.cpuSeconds / gigabytes,
      rssMb: residentBytes(system.pids) / 1e6,
      driverCpuSecondsPerGb: window.driverCpuSeconds / gigabytes,
      // The machine's total is sampled at timer ticks, so it can come out just under its parts.
      otherCpuSecondsPerGb:
        Math.max(0, window.machineCpuSeconds - window.cpuSeconds - window.driverCpuSeconds) / gigabytes,
    };

    await load.runFor(LAG_MS_MAX);
    const verifiedBytes = load.verifiedBatches * load.batch.bytes.length;
    const nodes = system.brokerPids.map(trafficBytes).map(({ read, stored }, index) => ({
      read: read - trafficBefore[index]!.read,
      stored: stored - trafficBefore[index]!.stored,
    }));
    return { figures, laggard: findLaggard({ acknowledgedBytes, verifiedBytes, nodes, isInSync: await isInSync() }) };
  });
}

async function watch(system: System, load: Load, durationMs: number): Promise<Window> {
  const totals = (): Window => ({
    compilerSeconds: compilerSeconds(system.pids),
    seconds: performance.now() / 1000,
    payloadBytes: load.acknowledgedBatches * load.batch.payloadBytes,
    cpuSeconds: cpuSeconds(system.pids),
    driverCpuSeconds: cpuSeconds([process.pid]),
    machineCpuSeconds: machineCpuSeconds(),
  });
  const before = totals();
  await load.runFor(durationMs, () => isFull(load));
  const window = totals();
  for (const key of Object.keys(window) as (keyof Window)[]) window[key] -= before[key];
  return window;
}

function isFull(load: Load): boolean {
  return load.acknowledgedBatches * load.batch.bytes.length >= RUN_BYTES_MAX;
}

let topicsMade = 0;

/** A failure leaves the topics behind, because it ends the whole benchmark. */
async function underLoad<T>(
  system: System,
  scenario: Scenario,
  observe: (load: Load, isInSync: () => Promise<boolean>) => Promise<T>,
): Promise<T> {
  const admin = new Admin(system.addresses);
  const topics: Topic[] = [];
  while (topics.length < scenario.topicCount) {
    topics.push(await admin.createTopic(`bench-${topicsMade++}`, scenario.partitionCount, system.topicSettings));
  }
  const isInSync = async () => (await Promise.all(topics.map((topic) => admin.isInSync(topic)))).every(Boolean);
  await loadCodecs();
  const load = new Load(scenario);
  let result: T;
  try {
    await load.start(admin, topics);
    result = await observe(load, isInSync);
    await load.finish();
  } finally {
    load.close();
  }
  await admin.deleteTopics(topics.map(({ name }) => name));
  await settle(system);
  return result;
}

/** Waits until a system has freed its data, gone quiet and left no dirty pages, so that the next run pays for none. */
export async function settle({ name, directory, pids }: System): Promise<void> {
  const isSettled = async () => {
    const bytesBefore = diskBytes(directory);
    const cpuBefore = cpuSeconds(pids);
    await sleep(QUIET_WINDOW_MS);
    const cores = (cpuSeconds(pids) - cpuBefore) / (QUIET_WINDOW_MS / 1000);
    const bytes = diskBytes(directory);
    if (cores <= QUIET_CORES_MAX && bytes >= bytesBefore && bytes <= EMPTY_CLUSTER_BYTES_MAX) return true;
    throw new Error(`it uses ${cores.toFixed(2)} cores and ${bytes} bytes of disk`);
  };
  await waitFor(`${name} to delete its data and go quiet`, isSettled, CLEAN_UP_TIMEOUT_MS);
  await runCommand('sync', ['--file-system', directory]);
}

function diskBytes(directory: string): number {
  // The exit status is ignored: du fails when a file vanishes under it, and still prints the total.
  const { stdout } = spawnSync('du', ['-sk', directory], { encoding: 'utf8', stdio: ['ignore', 'pipe', 'ignore'] });
  return Number.parseInt(stdout, 10) * 1024;
}
