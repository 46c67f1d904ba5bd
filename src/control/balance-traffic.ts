// Moves busy partitions off busy nodes. A change must help in every sample, so a burst or a load that wanders moves
// nothing. It must leave the counts of nodes and tenants as even as they were, or counting would undo it; mostly that
// takes a quieter partition going the opposite way.
import { gapOf, type Measure, REPLICAS } from './balance-measures.js';
import type { Move, Placed, Round } from './balance-round.js';
import { Load } from './placement.js';

/** Two nodes are uneven if one has this many times the other's traffic, and this much more. */
const TRAFFIC_RATIO_MAX = 1.5;
const TRAFFIC_GAP_BYTES_PER_SECOND_MAX = 4 * 1024 * 1024;
/** How much of the gap a change must carry over. Less is not worth it, and more would only turn the gap around. */
const SHIFT_SHARE_MIN = 0.02;
const SHIFT_SHARE_MAX = 0.75;
/** A new replica catches up only if it copies faster than its partition grows. */
const COPY_RATE_SHARE_MAX = 0.5;
/** Bounds the search for partitions to send back, which begins with those for the busiest. */
const LOOKS_MAX = 50_000;

/** What was written during one stretch of time, in bytes a second. */
export interface TrafficSample {
  /** By the nodes that hold the partitions, and by their preferred leaders. */
  readonly load: Load;
  /** By log id. */
  readonly busiest: ReadonlyMap<number, number>;
  /** For each leader, the mean of its other partitions. */
  readonly others: ReadonlyMap<number, number>;
}

export interface Traffic {
  /** Oldest first, and at least one. */
  readonly samples: readonly TrafficSample[];
  readonly copyBytesPerSecond: number;
}

export function staysUneven(samples: readonly TrafficSample[], { count }: Measure, from: number, to: number): boolean {
  return samples.every(({ load }) => {
    const [heavier, lighter] = [count(load, from), count(load, to)];
    return heavier - lighter > TRAFFIC_GAP_BYTES_PER_SECOND_MAX && heavier > lighter * TRAFFIC_RATIO_MAX;
  });
}

export function evenTraffic<Partition extends Placed>(
  round: Round<Partition>,
  measure: Measure,
  traffic: Traffic,
): void {
  const latest = traffic.samples.at(-1)!;
  const busy = round.partitions.filter(({ logId }) => latest.busiest.has(logId));
  busy.sort((a, b) => rateOf(latest, b) - rateOf(latest, a));
  const cooler = new Cooler(round, measure, traffic);
  for (const partition of busy) if (!round.isFull && round.isFree(partition)) cooler.relieve(partition);
}

function rateOf({ busiest, others }: TrafficSample, { logId, assignment }: Placed): number {
  return busiest.get(logId) ?? others.get(assignment.nodeIds[0]!) ?? 0;
}

class Cooler<Partition extends Placed> {
  /** As they would have been after the planned moves. */
  private readonly samples: readonly TrafficSample[];
  private readonly latest: TrafficSample;
  private readonly quietestFirst = new Map<number, readonly Partition[]>();
  private copyRoomBytesPerSecond: number;
  private lookCount = 0;

  constructor(
    private readonly round: Round<Partition>,
    private readonly measure: Measure,
    { samples, copyBytesPerSecond }: Traffic,
  ) {
    this.samples = samples.map((sample) => ({ ...sample, load: new Load(sample.load) }));
    this.latest = this.samples.at(-1)!;
    this.copyRoomBytesPerSecond = measure === REPLICAS ? copyBytesPerSecond * COPY_RATE_SHARE_MAX : Infinity;
  }

  relieve(partition: Partition): void {
    const { round, measure, latest } = this;
    const { layout } = round;
    for (const from of measure.bearers(partition.assignment.nodeIds)) {
      const lighter = layout.targets.filter((to) => staysUneven(this.samples, measure, from, to));
      for (const to of lighter.sort((a, b) => gapOf(measure, latest.load, a, b))) {
        const move = this.moveOf(partition, from, to);
        const moves = move && this.complete(move, from, to);
        if (moves === undefined) continue;
        for (const each of moves) this.add(each);
        return;
      }
    }
  }

  /** The move alone, or with one in return, or undefined if neither will do. */
  private complete(move: Move<Partition>, from: number, to: number): Move<Partition>[] | undefined {
    const { round, measure, latest } = this;
    const { partition } = move;
    const rate = rateOf(latest, partition);
    const rateMin = gapOf(measure, latest.load, from, to) * SHIFT_SHARE_MIN;
    if (rate < rateMin || rate > this.copyRoomBytesPerSecond) return undefined;
    const tenantGap = gapOf(measure, round.tenantLoad(partition), from, to);
    if (tenantGap >= 1 && gapOf(measure, round.load, from, to) >= 1 && this.helps(from, to, partition)) return [move];
    if (!round.plan.hasRoomFor(2) || !round.layout.isTarget(from)) return undefined;
    for (const other of this.quietestOn(to)) {
      const otherRate = rateOf(latest, other);
      if (++this.lookCount > LOOKS_MAX || rate - otherRate < rateMin) break;
      if (rate + otherRate > this.copyRoomBytesPerSecond) break;
      const keepsTenantsEven =
        other.topic.tenant === partition.topic.tenant ||
        tenantGap + gapOf(measure, round.tenantLoad(other), to, from) >= 2;
      const back = keepsTenantsEven && this.helps(from, to, partition, other) && this.moveOf(other, to, from);
      if (back) return [move, back];
    }
    return undefined;
  }

  private helps(from: number, to: number, partition: Partition, returned?: Partition): boolean {
    return this.samples.every((sample) => {
      const shifted = rateOf(sample, partition) - (returned === undefined ? 0 : rateOf(sample, returned));
      const share = shifted / gapOf(this.measure, sample.load, from, to);
      return share >= SHIFT_SHARE_MIN && share <= SHIFT_SHARE_MAX;
    });
  }

  private moveOf(partition: Partition, from: number, to: number): Move<Partition> | undefined {
    const { round, measure } = this;
    const nodeIds = measure.handOver(round.layout, partition.assignment.nodeIds, from, to);
    return nodeIds !== undefined && round.isFree(partition) ? { partition, nodeIds, reason: 'traffic' } : undefined;
  }

  private quietestOn(nodeId: number): readonly Partition[] {
    const { round, measure, latest, quietestFirst } = this;
    let partitions = quietestFirst.get(nodeId);
    if (partitions === undefined && this.lookCount <= LOOKS_MAX) {
      partitions = round.borneBy(measure, nodeId).toSorted((a, b) => rateOf(latest, a) - rateOf(latest, b));
      quietestFirst.set(nodeId, partitions);
      this.lookCount += partitions.length >> 2;
    }
    return partitions ?? [];
  }

  private add(move: Move<Partition>): void {
    const { partition, nodeIds } = move;
    for (const sample of this.samples) {
      const rate = rateOf(sample, partition);
      sample.load.add(partition.assignment.nodeIds, -rate);
      sample.load.add(nodeIds, rate);
    }
    this.copyRoomBytesPerSecond -= rateOf(this.latest, partition);
    this.round.add(move);
  }
}
