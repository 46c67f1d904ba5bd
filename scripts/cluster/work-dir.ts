import { rmSync } from 'node:fs';
import { constants } from 'node:os';
import { makeScratchDir } from './scratch.js';

/** A scratch directory that holds all later ones, and is removed however this process ends, short of `kill -9`. */
export async function enterWorkDir(label: string): Promise<string> {
  const workDir = await makeScratchDir(label);
  process.env.SCRATCH_DIR = workDir;
  // The launchers' own exit hook was added first, so the servers have been killed by the time this one runs.
  process.on('exit', () => rmSync(workDir, { recursive: true, force: true, maxRetries: 10 }));
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => process.exit(128 + constants.signals[signal]));
  }
  return workDir;
}
