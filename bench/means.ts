// The headline ratios, over all scenarios.
import type { SystemName } from './options.js';
import type { ScenarioResult, Summary } from './report.js';
import { LATENCY_MS_MAX } from './rules.js';
import { sum } from './usage.js';

export interface Mean {
  name: string;
  geometricMean: number;
  lowest: number;
  highest: number;
}

/** A rival that is late at every rate is credited with its peak, so that its stalls cannot inflate our ratio. */
export function creditedMbPerSecond({ mbPerSecond, peakMbPerSecond, p99Ms }: Summary): number {
  return p99Ms < LATENCY_MS_MAX ? mbPerSecond : peakMbPerSecond;
}

type Ratio = (ours: Summary, theirs: Summary) => number;

const RATIOS: Record<string, Ratio> = {
  [`MB/s with p99 under ${LATENCY_MS_MAX} ms`]: (ours, theirs) =>
    ours.p99Ms < LATENCY_MS_MAX ? ours.mbPerSecond / creditedMbPerSecond(theirs) : NaN,
  'peak MB/s': (ours, theirs) => ours.peakMbPerSecond / theirs.peakMbPerSecond,
  'CPU per GB': (ours, theirs) => ours.cpuSecondsPerGb / theirs.cpuSecondsPerGb,
  'p99 at the common rate': (ours, theirs) => (ours.commonP99Ms ?? NaN) / (theirs.commonP99Ms ?? NaN),
  RSS: (ours, theirs) => ours.rssMb / theirs.rssMb,
};

/** Quorate's figures over a rival's. A mean is left out unless every scenario has both. */
export function meansAgainst(rival: SystemName, results: readonly ScenarioResult[]): Mean[] {
  return Object.entries(RATIOS).flatMap(([name, ratio]) => {
    const ratios = results.map(({ quorate, [rival]: theirs }) => (quorate && theirs ? ratio(quorate, theirs) : NaN));
    const geometricMean = Math.exp(sum(ratios.map(Math.log)) / ratios.length);
    if (Number.isNaN(geometricMean)) return [];
    return { name: `${name}, vs ${rival}`, geometricMean, lowest: Math.min(...ratios), highest: Math.max(...ratios) };
  });
}
