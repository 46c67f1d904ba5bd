// Spreads each tenant over its nodes without making the nodes' totals less even: where a move alone would, a partition
// of another tenant goes the opposite way.
import { gapOf, isWide, type Measure } from './balance-measures.js';
import type { Move, Placed, Round } from './balance-round.js';

/** First a partition whose own tenant gains by going back, then one whose tenant loses nothing. */
const RETURN_GAPS_MIN = [2, 1];

export function spreadTenants<Partition extends Placed>(round: Round<Partition>, measure: Measure): void {
  const spreader = new Spreader(round, measure);
  for (const { load, partitions } of round.tenants.values()) {
    if (partitions.length <= measure.gapMax) continue;
    const lightestFirst = round.layout.targets.toSorted((a, b) => gapOf(measure, load, a, b));
    const [lightest] = lightestFirst;
    if (lightest === undefined || !load.nodeIds().some((from) => isWide(measure, load, from, lightest))) continue;
    for (const partition of partitions) {
      if (round.isFull) return;
      spreader.relieve(partition, lightestFirst);
    }
  }
}

class Spreader<Partition extends Placed> {
  /** Each search for a return goes on from where the last between those nodes ended, or they would be quadratic. */
  private readonly searches = new Map<string, Iterator<Partition, undefined>>();

  constructor(
    private readonly round: Round<Partition>,
    private readonly measure: Measure,
  ) {}

  relieve(partition: Partition, lightestFirst: readonly number[]): void {
    const { round, measure } = this;
    const load = round.tenantLoad(partition);
    for (const from of measure.bearers(partition.assignment.nodeIds)) {
      for (const to of lightestFirst) {
        if (!isWide(measure, load, from, to)) break;
        const move = this.moveOf(partition, from, to);
        if (move === undefined) continue;
        if (gapOf(measure, round.load, from, to) < 1) {
          const back = round.plan.hasRoomFor(2) ? this.findReturn(to, from) : undefined;
          if (back === undefined) continue;
          round.add(back);
        }
        round.add(move);
        return;
      }
    }
  }

  private findReturn(from: number, to: number): Move<Partition> | undefined {
    const { round, measure, searches } = this;
    if (!round.layout.isTarget(to)) return undefined;
    for (const gapMin of RETURN_GAPS_MIN) {
      const key = `${from} ${to} ${gapMin}`;
      let search = searches.get(key);
      if (search === undefined) searches.set(key, (search = round.borneBy(measure, from).values()));
      for (let partition = search.next().value; partition !== undefined; partition = search.next().value) {
        if (gapOf(measure, round.tenantLoad(partition), from, to) < gapMin) continue;
        const move = this.moveOf(partition, from, to);
        if (move !== undefined) return move;
      }
    }
    return undefined;
  }

  /** Undefined if it is not allowed, or would bunch up the partition's topic. */
  private moveOf(partition: Partition, from: number, to: number): Move<Partition> | undefined {
    const { round, measure } = this;
    const nodeIds = measure.handOver(round.layout, partition.assignment.nodeIds, from, to);
    if (nodeIds === undefined || !round.isFree(partition)) return undefined;
    return gapOf(measure, round.topicLoad(partition), from, to) < 1
      ? undefined
      : { partition, nodeIds, reason: 'tenant' };
  }
}
