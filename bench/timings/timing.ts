// How long things are warmed up and repeated, and what a timing reports.
import type { Options } from '../options.js';
import { median } from '../report.js';

const REPEATS_MIN = 5;

export interface Figure {
  name: string;
  unit: string;
  value: number;
}

export interface Effort {
  warmMs: number;
  measureMs: number;
  roundCount: number;
}

export function effortFor({ isQuick, pace }: Options): Effort {
  return { warmMs: isQuick ? 1000 : 3000, measureMs: isQuick ? 750 : 1500, roundCount: pace.runCount };
}

/** Warms `attempt` up, then gives the median of its results. It times itself, so that its checks are left out. */
export async function medianMs({ warmMs, measureMs }: Effort, attempt: () => Promise<number>): Promise<number> {
  await repeat(warmMs, attempt);
  return median(await repeat(measureMs, attempt));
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
