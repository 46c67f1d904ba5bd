// How long things are warmed up and repeated, and what a timing reports.
import type { Options } from '../options.js';
import { median } from '../report.js';
import type { System } from '../systems.js';
import { quiet } from '../topics.js';
import { untilCompiled } from '../warm-up.js';

const REPEATS_MIN = 5;
const FULL = { warmMs: 1500, warmMsMax: 60_000, measureMs: 1500 };
const QUICK = { warmMs: 500, warmMsMax: 5000, measureMs: 750 };

export interface Figure {
  name: string;
  unit: string;
  value: number;
}

export interface Effort {
  /** The length of a window of warm-up, and of all windows together. */
  warmMs: number;
  warmMsMax: number;
  measureMs: number;
  roundCount: number;
}

export function effortFor({ isQuick, pace }: Options): Effort {
  return { ...(isQuick ? QUICK : FULL), roundCount: pace.runCount };
}

/** Warms `attempt` up, then gives the median of its results. It times itself, so that its checks are left out. */
export async function medianMs(system: System, effort: Effort, attempt: () => Promise<number>): Promise<number> {
  // Kafka's followers are still making their logs when its leaders already serve.
  await quiet(system);
  await untilCompiled(system, effort.warmMsMax, () => repeat(effort.warmMs, attempt));
  return median(await repeat(effort.measureMs, attempt));
}

export function formatCount(count: number): string {
  return count.toLocaleString('en-US');
}

async function repeat(durationMs: number, attempt: () => Promise<number>): Promise<number[]> {
  const endMs = performance.now() + durationMs;
  const results: number[] = [];
  while (results.length < REPEATS_MIN || performance.now() < endMs) results.push(await attempt());
  return results;
}
