// The test's side of preload.ts.
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { cliPath, freePort, LOOPBACK, type NodeOptions } from '../../../scripts/cluster/index.js';

/** Built beside the bundled CLI. */
export const PRELOAD_FILE = 'write-gate.js';

export type Store = 'journal' | 'segments';

export interface GateOrder {
  hold: readonly Store[];
  /** Reports such writes as done without making them, which is how a broker that does not wait would look. */
  pretend?: boolean;
}

export interface GateStatus {
  heldCount: number;
  violations: string[];
}

export interface WriteGate {
  /** For the node that it is to control. */
  nodeOptions: NodeOptions;
  order(order: GateOrder): Promise<GateStatus>;
  status(): Promise<GateStatus>;
}

export async function createWriteGate(): Promise<WriteGate> {
  const port = await freePort();
  const call = async (init?: RequestInit) =>
    (await (await fetch(`http://${LOOPBACK}:${port}`, init)).json()) as GateStatus;
  return {
    nodeOptions: {
      nodeFlags: ['--import', pathToFileURL(join(dirname(cliPath()), PRELOAD_FILE)).href],
      env: { WRITE_GATE_PORT: String(port) },
    },
    order: (order) => call({ method: 'POST', body: JSON.stringify(order) }),
    status: () => call(),
  };
}
