import { execFileSync } from 'node:child_process';
import { readdirSync } from 'node:fs';

/** For what would run on another machine: it gets the processors and the disk only when nothing else wants them. */
export function lowerPriority(pid: number): void {
  execFileSync('chrt', ['--idle', '--all-tasks', '--pid', '0', String(pid)]);
  // Linux keeps priorities for each thread, and later threads inherit them.
  execFileSync('ionice', ['--class', 'idle', '--pid', ...readdirSync(`/proc/${pid}/task`)]);
}
