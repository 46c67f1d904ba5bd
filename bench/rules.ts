// When a system is warm and when a run counts. The same rules judge every system.
import { sum } from './usage.js';

/** How long after the last acknowledgement a reader or a replica may still be behind. */
export const LAG_MS_MAX = 250;
/** A rate is sustained if at most this share of its requests take this long. */
export const LATENCY_MS_MAX = 50;
export const LATE_SHARE_MAX = 0.01;

const WARM_WINDOWS_MIN = 9;
const WARM_GAIN_MAX = 1.03;
const WARM_SHARE_OF_BEST_MIN = 0.9;
const WARM_COMPILER_SHARE_MAX = 0.05;

/** What happened during a stretch of load. */
export interface Window {
  seconds: number;
  payloadBytes: number;
  cpuSeconds: number;
  compilerSeconds: number;
  driverCpuSeconds: number;
  machineCpuSeconds: number;
}

/** In bytes a second. */
export function rateOf(windows: readonly Window[]): number {
  return sum(windows.map(({ payloadBytes }) => payloadBytes)) / sum(windows.map(({ seconds }) => seconds));
}

function lastThird(windows: readonly Window[]): Window[] {
  return windows.slice(-Math.max(1, Math.floor(windows.length / 3)));
}

/** Each round starts with another system, so that none always goes first. */
export function orderInRound<T>(sides: readonly T[], round: number): T[] {
  const shift = round % sides.length;
  return [...sides.slice(shift), ...sides.slice(0, shift)];
}

export function isCompiled({ compilerSeconds, cpuSeconds }: Pick<Window, 'compilerSeconds' | 'cpuSeconds'>): boolean {
  return compilerSeconds <= WARM_COMPILER_SHARE_MAX * cpuSeconds;
}

/** A climb has landings, so a warm-up must look level twice running. */
export function isSteady(windows: readonly Window[]): boolean {
  return isLevel(windows) && isLevel(windows.slice(0, -1));
}

/**
 * Whether the last third was no faster and no cheaper than the third before, nor much slower than the best stretch of
 * its length. A JVM short of cores can stay level with much still to compile, so its compiler must be quiet too.
 */
function isLevel(windows: readonly Window[]): boolean {
  if (windows.length < WARM_WINDOWS_MIN) return false;
  const last = lastThird(windows);
  const before = windows.slice(-2 * last.length, -last.length);
  const total = (part: Window[], key: keyof Window) => sum(part.map((window) => window[key]));
  const bytesPer = (part: Window[], key: keyof Window) => total(part, 'payloadBytes') / total(part, key);
  const gain = (per: keyof Window) => bytesPer(last, per) / bytesPer(before, per);
  const stretchRates = windows.slice(last.length - 1).map((_, at) => rateOf(windows.slice(at, at + last.length)));
  return (
    gain('seconds') <= WARM_GAIN_MAX &&
    gain('cpuSeconds') <= WARM_GAIN_MAX &&
    rateOf(last) >= WARM_SHARE_OF_BEST_MIN * Math.max(...stretchRates) &&
    isCompiled({ compilerSeconds: total(last, 'compilerSeconds'), cpuSeconds: total(last, 'cpuSeconds') })
  );
}

/** Bytes of batches, as they are stored, since the load began. */
export interface Progress {
  acknowledgedBytes: number;
  verifiedBytes: number;
  nodes: { read: number; stored: number }[];
  isInSync: boolean;
}

/** Says who fell behind, if anyone did. */
export function findLaggard({ acknowledgedBytes, verifiedBytes, nodes, isInSync }: Progress): string | undefined {
  const behind = (bytes: number) => `${((acknowledgedBytes - bytes) / 1e6).toFixed(1)} MB behind`;
  if (verifiedBytes < acknowledgedBytes) return `a reader was ${behind(verifiedBytes)}`;
  // The in-sync set forgives seconds of lag, so the kernel is asked too: a node holds no more than it read and wrote.
  const heldBytes = Math.min(...nodes.flatMap(({ read, stored }) => [read, stored]));
  if (heldBytes < acknowledgedBytes) return `a replica was ${behind(heldBytes)}`;
  return isInSync ? undefined : 'a replica fell out of sync or a leader moved';
}

const RESTING_WINDOWS = 4;
const RESTING_CORES_MAX = 1.3;

/** Whether a system without load, whose cores in use were sampled in equal windows, has no work left to finish. */
export function isAtRestingLevel(cores: readonly number[]): boolean {
  if (cores.length < 2 * RESTING_WINDOWS) return false;
  const meanOf = (values: readonly number[]) => values.reduce((total, value) => total + value) / values.length;
  const latest = meanOf(cores.slice(-RESTING_WINDOWS));
  return latest <= RESTING_CORES_MAX && latest >= 0.9 * meanOf(cores.slice(-2 * RESTING_WINDOWS, -RESTING_WINDOWS));
}
