// Bringing a system, and above all a JVM, to the speed that it keeps in a long life.
import type { Pace } from './options.js';
import { isCompiled, isSteady, rateOf, type Window } from './rules.js';
import { type Scenario, scenarioOf } from './scenarios.js';
import { Stage } from './stage.js';
import type { System } from './systems.js';
import { deleteTopicsOf } from './topics.js';
import { compilerSeconds, cpuSeconds } from './usage.js';

/**
 * A JVM compiles a method once it has been called often, which takes large batches minutes. These are many small
 * requests, on so few connections that the compilers get their share of a small machine.
 */
const PRIMER: Scenario = {
  ...scenarioOf('b'),
  letter: 'primer',
  partitionCount: 16,
  connectionCount: 6,
  batchesPerRequest: 2,
};
const PRIMER_WINDOW_MS = 1500;
/** A compiler has lulls. */
const QUIET_WINDOWS_MIN = 2;

/** By the cluster's directory. */
const primed = new Set<string>();

/** Has a new Kafka compile its network, log and replication code. It leaves no topic. */
export async function prime(system: System, pace: Pace): Promise<void> {
  if (system.name === 'quorate' || primed.has(system.directory)) return;
  primed.add(system.directory);
  const offer = { bytesPerSecond: Infinity, durationMs: PRIMER_WINDOW_MS };
  await Stage.run(system, PRIMER, pace, (stage) => untilCompiled(system, pace.primeMsMax, () => stage.trial(offer)));
  await deleteTopicsOf(system);
}

/** Repeats a window of load until the JVMs among the processes have all but stopped compiling, or else says so. */
export async function untilCompiled(
  { name, pids }: { name: string; pids: readonly number[] },
  msMax: number,
  runWindow: () => Promise<unknown>,
): Promise<void> {
  const endMs = performance.now() + msMax;
  for (let quietCount = 0; quietCount < QUIET_WINDOWS_MIN;) {
    const [compilerBefore, cpuBefore] = [compilerSeconds(pids), cpuSeconds(pids)];
    await runWindow();
    const used = { compilerSeconds: compilerSeconds(pids) - compilerBefore, cpuSeconds: cpuSeconds(pids) - cpuBefore };
    quietCount = isCompiled(used) ? quietCount + 1 : 0;
    if (quietCount === 0 && performance.now() >= endMs) {
      const percent = ((100 * used.compilerSeconds) / used.cpuSeconds).toFixed(0);
      return console.log(`${name}: compilers still took ${percent}% of the CPU after ${msMax / 1000} s of warm-up`);
    }
  }
}

/** Saturates a system until it is steady or the time is up, and gives the windows of that. */
export async function warmUp(system: System, scenario: Scenario, pace: Pace): Promise<Window[]> {
  await prime(system, pace);
  return Stage.run(system, scenario, pace, async (stage) => {
    const windows: Window[] = [];
    const durationMs = pace.warmWindowMs;
    const endMs = performance.now() + pace.warmMsMax;
    while (!isSteady(windows) && performance.now() < endMs) {
      windows.push(await stage.trial({ bytesPerSecond: Infinity, durationMs }));
    }
    // Below saturation fetches wait and threads park, which is code that the timed steps must not be the first to run.
    await stage.trial({ bytesPerSecond: rateOf(windows) / 2, durationMs: 2 * durationMs });
    return windows;
  });
}
