// Which process is at the far end of a loopback connection, from Linux's /proc.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';

/** Looks at the moment of the call. The result gives the name of whoever connected from one port to another. */
export function findSocketOwners(
  pidsByName: ReadonlyMap<string, number>,
): (fromPort: number, toPort: number) => string | undefined {
  const namesByTarget = new Map<string, string>();
  for (const [name, pid] of pidsByName) {
    for (const fd of unlessGone(() => readdirSync(`/proc/${pid}/fd`), [])) {
      const target = unlessGone(() => readlinkSync(`/proc/${pid}/fd/${fd}`), '');
      namesByTarget.set(target, name);
    }
  }
  const namesByPorts = new Map<string, string>();
  // A JVM reaches IPv4 addresses through IPv6 sockets.
  for (const table of ['/proc/net/tcp', '/proc/net/tcp6']) {
    for (const row of unlessGone(() => readFileSync(table, 'latin1'), '').split('\n')) {
      const [, local = '', remote = '', , , , , , , inode] = row.trim().split(/\s+/);
      const name = namesByTarget.get(`socket:[${inode}]`);
      if (name !== undefined) namesByPorts.set(`${portOf(local)}>${portOf(remote)}`, name);
    }
  }
  return (fromPort, toPort) => namesByPorts.get(`${fromPort}>${toPort}`);
}

function portOf(address: string): number {
  return Number.parseInt(address.slice(-4), 16);
}

function unlessGone<T>(read: () => T, fallback: T): T {
  try {
    return read();
  } catch (error) {
    if (['ENOENT', 'ESRCH'].includes((error as NodeJS.ErrnoException).code ?? '')) return fallback;
    throw error;
  }
}
