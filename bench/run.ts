// One run's figures.
import type { Pace } from './options.js';
import { LATENCY_MS_MAX, rateOf } from './rules.js';
import { type Scenario, trialMsOf } from './scenarios.js';
import { Stage, type Trial } from './stage.js';
import type { System } from './systems.js';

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

export function measure(system: System, scenario: Scenario, pace: Pace): Promise<Run> {
  const durationMs = trialMsOf(scenario, pace);
  return Stage.run(system, scenario, pace, async (stage) => {
    await stage.recover();
    const peak = await stage.trial({ bytesPerSecond: Infinity, durationMs });
    const gigabytes = peak.payloadBytes / 1e9;
    const bounded = await findBoundedRate(stage, rateOf([peak]), durationMs, pace);
    const figures: Figures = {
      mbPerSecond: rateOf([bounded]) / 1e6,
      p99Ms: bounded.p99Ms,
      peakMbPerSecond: rateOf([peak]) / 1e6,
      cpuSecondsPerGb: peak.cpuSeconds / gigabytes,
      rssMb: peak.rssBytes / 1e6,
      driverCpuSecondsPerGb: peak.driverCpuSeconds / gigabytes,
      // The machine's total is sampled at timer ticks, so it can come out just under its parts.
      otherCpuSecondsPerGb: Math.max(0, peak.machineCpuSeconds - peak.cpuSeconds - peak.driverCpuSeconds) / gigabytes,
    };
    return { figures, laggard: peak.laggard ?? bounded.laggard };
  });
}

export function measureAtRate(system: System, scenario: Scenario, pace: Pace, bytesPerSecond: number): Promise<Trial> {
  return Stage.run(system, scenario, pace, async (stage) => {
    await stage.recover();
    return stage.trial({ bytesPerSecond, durationMs: trialMsOf(scenario, pace) });
  });
}

async function findBoundedRate(
  stage: Stage,
  peakBytesPerSecond: number,
  durationMs: number,
  pace: Pace,
): Promise<Trial> {
  const shares = [...pace.offeredShares];
  for (;;) {
    const bytesPerSecond = shares.shift()! * peakBytesPerSecond;
    await stage.recover();
    const trial = await stage.trial({ bytesPerSecond, durationMs, endsIfLate: shares.length > 0 });
    if (shares.length === 0 || (trial.p99Ms < LATENCY_MS_MAX && trial.laggard === undefined)) return trial;
  }
}
