import type { Layout } from './balance-layout.js';
import type { Load } from './placement.js';

// Placing and deleting topics leaves small gaps between nodes. Closing them would cost consumers more than it gains.
export const REPLICA_GAP_MAX = 3;
export const LEADER_GAP_MAX = 2;
export const GAP_SHARE_MAX = 0.05;

/** One of the two things that are spread over the nodes. */
export interface Measure {
  readonly name: 'replicas' | 'leaders';
  readonly gapMax: number;
  readonly count: (load: Load, nodeId: number) => number;
  /** The nodes that a partition counts for, in the order in which to relieve them. */
  readonly bearers: (nodeIds: readonly number[]) => readonly number[];
  /** The partition's nodes once `to` has taken over from `from`, unless it cannot. */
  readonly handOver: (
    layout: Layout,
    nodeIds: readonly number[],
    from: number,
    to: number,
  ) => readonly number[] | undefined;
}

export const REPLICAS: Measure = {
  name: 'replicas',
  gapMax: REPLICA_GAP_MAX,
  count: (load, nodeId) => load.replicasOn(nodeId),
  bearers: (nodeIds) => nodeIds.toReversed(),
  handOver: (layout, nodeIds, from, to) =>
    !nodeIds.includes(to) && layout.fits(nodeIds, from, to) ? nodeIds.with(nodeIds.indexOf(from), to) : undefined,
};

export const LEADERS: Measure = {
  name: 'leaders',
  gapMax: LEADER_GAP_MAX,
  count: (load, nodeId) => load.leadersOn(nodeId),
  bearers: (nodeIds) => nodeIds.slice(0, 1),
  handOver: (_layout, nodeIds, _from, to) => (nodeIds.includes(to) ? ledBy(nodeIds, to) : undefined),
};

export function ledBy(nodeIds: readonly number[], leaderId: number): readonly number[] {
  return [leaderId, ...nodeIds.filter((nodeId) => nodeId !== leaderId)];
}

/** Moving one from `from` to `to` evens the load if this is 2 or more, and mirrors it if this is 1. */
export function gapOf({ count }: Measure, load: Load, from: number, to: number): number {
  return count(load, from) - count(load, to);
}

export function isWide({ count, gapMax }: Measure, load: Load, from: number, to: number): boolean {
  const heavier = count(load, from);
  return heavier - count(load, to) > Math.max(gapMax, heavier * GAP_SHARE_MAX);
}
