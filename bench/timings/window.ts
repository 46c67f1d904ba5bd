import type { System } from '../systems.js';
import { compilerSeconds, cpuSeconds } from '../usage.js';

export interface Window {
  perSecond: number;
  /** For each operation. */
  cpuUs: number;
  compilerUs: number;
}

/** Each worker repeats the operation, with one in flight. Those that have begun when the time is up are waited for. */
export async function repeatFor<Worker>(
  { pids }: System,
  workers: readonly Worker[],
  durationMs: number,
  operate: (worker: Worker, turn: number) => Promise<void>,
): Promise<Window> {
  const cpuSecondsBefore = cpuSeconds(pids);
  const compilerSecondsBefore = compilerSeconds(pids);
  const startMs = performance.now();
  let count = 0;
  const work = async (worker: Worker) => {
    for (let turn = 0; performance.now() - startMs < durationMs; turn++, count++) await operate(worker, turn);
  };
  await Promise.all(workers.map(work));
  return {
    perSecond: count / ((performance.now() - startMs) / 1000),
    cpuUs: ((cpuSeconds(pids) - cpuSecondsBefore) * 1e6) / count,
    compilerUs: ((compilerSeconds(pids) - compilerSecondsBefore) * 1e6) / count,
  };
}
