import { once } from 'node:events';
import { spawnTethered } from '../cluster/index.js';

/** Runs a command on this process's terminal, and resolves to its exit status. */
export async function runAloud(commandLine: readonly string[], env: Record<string, string> = {}): Promise<number> {
  const [code] = (await once(spawnTethered(commandLine, env, 'inherit'), 'close')) as [number | null];
  return code ?? 1;
}
