// A warm-up, and one run's figures.
import type { Pace } from './options.js';
import { isSteady, LATENCY_MS_MAX, offeredShares, rateOf, type Window } from './rules.js';
import type { Scenario } from './scenarios.js';
import { Stage, type Trial } from './stage.js';
import type { System } from './systems.js';
import { sum } from './usage.js';

export interface Figures {
  /** The highest offered rate whose 99th percentile was in time, or else the lowest that was tried. */
  mbPerSecond: number;
  p99Ms: number;
  /** These five are taken at saturation. */
  peakMbPerSecond: number;
  cpuSecondsPerGb: number;
  rssMb: number;
  driverCpuSecondsPerGb: number;
  /** Kernel threads, the resting cluster and anything else on the machine. */
  otherCpuSecondsPerGb: number;
  /** At the common rate, if the system was offered it. */
  commonP99Ms?: number;
}

export interface Run {
  figures: Figures;
  /** Why the run does not count. */
  laggard: string | undefined;
}

const warmed = new Set<string>();

export function warmUp(system: System, scenario: Scenario, pace: Pace): Promise<Window[]> {
  const msMax = system.name === 'quorate' || warmed.has(system.directory) ? pace.warmMsMax : pace.coldWarmMsMax;
  warmed.add(system.directory);
  return Stage.run(system, scenario, pace, async (stage) => {
    const windows: Window[] = [];
    while (!isSteady(windows) && 1000 * sum(windows.map(({ seconds }) => seconds)) < msMax) {
      windows.push(await stage.trial({ bytesPerSecond: Infinity, durationMs: pace.warmWindowMs }));
    }
    return windows;
  });
}

export function measure(system: System, scenario: Scenario, pace: Pace, commonBytesPerSecond?: number): Promise<Run> {
  const durationMs = pace.runMs;
  return Stage.run(system, scenario, pace, async (stage) => {
    const peak = await stage.trial({ bytesPerSecond: Infinity, durationMs });
    const gigabytes = peak.payloadBytes / 1e9;
    await stage.recover();
    const common =
      commonBytesPerSecond === undefined
        ? undefined
        : await stage.trial({ bytesPerSecond: commonBytesPerSecond, durationMs });
    const bounded = await findBoundedRate(stage, rateOf([peak]), durationMs);
    const figures: Figures = {
      mbPerSecond: rateOf([bounded]) / 1e6,
      p99Ms: bounded.p99Ms,
      peakMbPerSecond: rateOf([peak]) / 1e6,
      cpuSecondsPerGb: peak.cpuSeconds / gigabytes,
      rssMb: peak.rssBytes / 1e6,
      driverCpuSecondsPerGb: peak.driverCpuSeconds / gigabytes,
      // The machine's total is sampled at timer ticks, so it can come out just under its parts.
      otherCpuSecondsPerGb: Math.max(0, peak.machineCpuSeconds - peak.cpuSeconds - peak.driverCpuSeconds) / gigabytes,
      ...(common && { commonP99Ms: common.p99Ms }),
    };
    return { figures, laggard: peak.laggard ?? bounded.laggard ?? common?.laggard };
  });
}

async function findBoundedRate(stage: Stage, peakBytesPerSecond: number, durationMs: number): Promise<Trial> {
  const shares = offeredShares();
  for (;;) {
    const bytesPerSecond = shares.shift()! * peakBytesPerSecond;
    const trial = await stage.trial({ bytesPerSecond, durationMs, endsIfLate: shares.length > 0 });
    if (shares.length === 0 || (trial.p99Ms < LATENCY_MS_MAX && trial.laggard === undefined)) return trial;
  }
}
