import { readFileSync } from 'node:fs';

/** How many files and sockets the process may have open. Node raises this as far as it can when it starts. */
export function descriptorLimit(): number {
  if (process.platform !== 'linux') return Infinity;
  return Number(/^Max open files +(\d+)/m.exec(readFileSync('/proc/self/limits', 'latin1'))?.[1] ?? Infinity);
}
