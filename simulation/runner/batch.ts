import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Violation } from '../fakes/world.js';
import type { Bundle } from './bundle.js';

/** The seeds from `from` up to `to`, `step` apart. */
export interface Job {
  readonly from: number;
  readonly to: number;
  readonly step: number;
  readonly deadlineMs: number;
  readonly failuresMax: number;
  readonly traces: boolean;
}

export interface Failure extends Violation {
  readonly seed: number;
}

export interface Tally {
  seedCount: number;
  eventCount: number;
  simulatedMs: number;
  cpuMs: number;
  /** For each noteworthy state, how many seeds reached it. */
  readonly reached: Record<string, number>;
}

export type Message =
  | { readonly kind: 'trace'; readonly lines: string[] }
  | { readonly kind: 'failure'; readonly failure: Failure }
  | { readonly kind: 'tally'; readonly tally: Tally };

export interface BatchOptions {
  readonly from: number;
  readonly seedCount: number;
  readonly jobCount?: number;
  readonly durationMs?: number;
  /** Each job stops after this many. */
  readonly failuresMax?: number;
  readonly onFailure?: (failure: Failure) => void;
  readonly onTrace?: (lines: string[]) => void;
}

/** A run's garbage dies young, so a larger nursery saves most of the collector's work. */
const NODE_FLAGS = ['--max-semi-space-size=64', '--min-semi-space-size=64', '--single-threaded-gc'];

export async function runBatch(bundle: Bundle, options: BatchOptions): Promise<Tally & { failures: Failure[] }> {
  const { from, seedCount, jobCount = 1, durationMs = Infinity, failuresMax = 20, onFailure, onTrace } = options;
  const total = { seedCount: 0, eventCount: 0, simulatedMs: 0, cpuMs: 0, reached: {} as Tally['reached'] };
  const failures: Failure[] = [];
  const receive = (message: Message): void => {
    if (message.kind === 'trace') onTrace?.(message.lines);
    else if (message.kind === 'failure') {
      failures.push(message.failure);
      onFailure?.(message.failure);
    } else {
      const { reached, ...counts } = message.tally;
      for (const name of Object.keys(counts) as (keyof typeof counts)[]) total[name] += counts[name];
      for (const [state, count] of Object.entries(reached)) total.reached[state] = (total.reached[state] ?? 0) + count;
    }
  };
  const runJob = async (index: number): Promise<void> => {
    const job: Job = {
      from: from + index,
      to: Math.min(from + seedCount, Number.MAX_SAFE_INTEGER),
      step: jobCount,
      deadlineMs: Math.min(Date.now() + durationMs, Number.MAX_SAFE_INTEGER),
      failuresMax,
      traces: onTrace !== undefined,
    };
    const execArgv = [...NODE_FLAGS, ...(job.traces ? ['--enable-source-maps'] : [])];
    const child = fork(bundle.workerPath, [JSON.stringify(job)], { execArgv });
    child.on('message', receive);
    const [code, signal] = (await once(child, 'close')) as [number | null, string | null];
    if (code !== 0) throw new Error(`a simulation process ended with ${code ?? signal}`);
  };
  await Promise.all(Array.from({ length: jobCount }, (_, index) => runJob(index)));
  return { ...total, failures };
}
