import { setTimeout as sleep } from 'node:timers/promises';
import { CLIENTS, ETCD, partyOf } from '../../compat-tests/chaos/rig/network.js';
import type { System } from './systems.js';

export interface Scene extends System {
  /** Waits until every replica is in sync. */
  untilInSync: () => Promise<void>;
}

export interface Case {
  /** What `--case` selects. */
  name: string;
  title: string;
  targetMs: number;
  isProxied?: true;
  isWide?: true;
  cause(scene: Scene): unknown;
  /** Undoes the fault, after the measurement. */
  heal?(scene: Scene): unknown;
}

/** Long enough for leaders that return by themselves to have done so. */
const AFTER_RESTART_MS = 7000;

function kill(nodeId: number): Pick<Case, 'cause' | 'heal'> {
  return { cause: ({ nodes }) => nodes[nodeId]!.kill(), heal: ({ nodes }) => nodes[nodeId]!.restart() };
}

function cutOff(from: readonly string[]): Pick<Case, 'isProxied' | 'cause' | 'heal'> {
  return {
    isProxied: true,
    cause: ({ network }) => network!.cut(partyOf(0), [partyOf(1), partyOf(2), ETCD, ...from]),
    heal: ({ network }) => network!.heal(),
  };
}

async function restartInTurn({ nodes, untilInSync }: Scene): Promise<void> {
  for (const node of nodes) {
    await node.terminate();
    await node.restart();
    await untilInSync();
  }
  await sleep(AFTER_RESTART_MS);
}

/** Node 0 is Quorate's controller. Kafka's moves only when it dies, so killing every node in turn hits it too. */
export const CASES: readonly Case[] = [
  ...[0, 1, 2].map((nodeId) => ({ name: 'kill', title: `kill -9 of node ${nodeId}`, targetMs: 1500, ...kill(nodeId) })),
  {
    name: 'freeze',
    title: 'node 0 frozen',
    targetMs: 4000,
    cause: ({ nodes }) => nodes[0]!.freeze(),
    heal: ({ nodes }) => nodes[0]!.thaw(),
  },
  { name: 'rolling', title: 'rolling restart', targetMs: 250, cause: restartInTurn },
  { name: 'wide', title: 'kill -9, many partitions', targetMs: 5000, isWide: true, cause: kill(0).cause },
  { name: 'cut', title: 'node 0 cut off from all', targetMs: 4000, ...cutOff([CLIENTS]) },
  { name: 'cut', title: 'node 0 cut off, but not from clients', targetMs: 4000, ...cutOff([]) },
];
