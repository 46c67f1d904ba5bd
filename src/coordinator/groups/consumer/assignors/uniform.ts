import type { Work } from '../pacer.js';
import { addPartition, includes, type PartitionSet } from '../partitions.js';
import { type AssignableTopic, type Assignee, poolsOf } from './assignor.js';
import { Heap } from './heap.js';

interface Partition {
  readonly topicId: string;
  readonly index: number;
}

interface Member extends Assignee {
  readonly position: number;
  readonly target: Map<string, Set<number>>;
  /** Its partitions in all pools. */
  load: number;
}

/** What a member has of one pool. The last is the first to be taken from it. */
interface Share {
  readonly member: Member;
  readonly partitions: Partition[];
}

const MOVE_COST = 4;

const lightestFirst = ({ member: a }: Share, { member: b }: Share): number =>
  a.load - b.load || a.position - b.position;

/**
 * Members keep what they have, until a subscriber with at least two partitions fewer could take it. With equal
 * subscriptions, loads therefore differ by one at most, and no more partitions move than that takes.
 */
export function* assignUniformly(assignees: readonly Assignee[]): Work<PartitionSet[]> {
  const all = assignees.map(({ topics, current }, position): Member => ({
    topics,
    current,
    position,
    target: new Map(),
    load: 0,
  }));
  const pools = [];
  for (const { topics, members } of yield* poolsOf(all)) {
    const shares = members.map((member): Share => ({ member, partitions: [] }));
    pools.push({ topics, shares, kept: yield* keepCurrent(topics, shares) });
  }
  // Topics with few subscribers leave the least choice, so they go first.
  pools.sort((a, b) => a.shares.length - b.shares.length);
  for (const { topics, shares, kept } of pools) yield* dealRest(topics, shares, kept);
  // Every move lowers the sum of the squared loads, so this ends.
  for (let hasMoved = true; hasMoved;) {
    hasMoved = false;
    for (const { shares } of pools) if (yield* level(shares)) hasMoved = true;
  }
  for (const { shares } of pools) {
    for (const { member, partitions } of shares) {
      for (const { topicId, index } of partitions) addPartition(member.target, topicId, index);
      yield 1 + 2 * partitions.length;
    }
  }
  return all.map(({ target }) => target);
}

function* keepCurrent(topics: readonly AssignableTopic[], shares: readonly Share[]): Work<PartitionSet> {
  const counts = new Map(topics.map(({ topicId, partitionCount }) => [topicId, partitionCount]));
  const kept = new Map<string, Set<number>>();
  for (const { member, partitions } of shares) {
    const topicIds = counts.size < member.current.size ? counts : member.current;
    for (const topicId of topicIds.keys()) {
      const count = counts.get(topicId) ?? 0;
      for (const index of count > 0 ? (member.current.get(topicId)?.keys() ?? []) : []) {
        if (index >= count) continue;
        addPartition(kept, topicId, index);
        partitions.push({ topicId, index });
      }
    }
    // Taking from the end then takes some of each topic, which spreads a busy one.
    partitions.sort((a, b) => a.index - b.index);
    member.load += partitions.length;
    yield 1 + topicIds.size + 3 * partitions.length;
  }
  return kept;
}

function* dealRest(topics: readonly AssignableTopic[], shares: readonly Share[], kept: PartitionSet): Work {
  const takers = new Heap(shares, lightestFirst);
  yield 2 * shares.length;
  for (const { topicId, partitionCount } of topics) {
    for (let index = 0; index < partitionCount; index++) {
      if (includes(kept, topicId, index)) continue;
      giveToFirst(takers, { topicId, index });
      yield MOVE_COST;
    }
    yield partitionCount;
  }
}

/** Moves partitions from the heaviest holder to the lightest subscriber. Returns whether any moved. */
function* level(shares: readonly Share[]): Work<boolean> {
  const holders = shares.filter(({ partitions }) => partitions.length > 0);
  const givers = new Heap(holders, (a, b) => lightestFirst(b, a));
  const takers = new Heap(shares, lightestFirst);
  yield 4 * shares.length;
  for (let hasMoved = false; ; hasMoved = true) {
    const [giver, taker] = [givers.first, takers.first];
    if (giver === undefined || taker === undefined || giver.member.load - taker.member.load < 2) return hasMoved;
    const partition = giver.partitions.pop();
    giver.member.load -= 1;
    if (giver.partitions.length === 0) givers.removeFirst();
    else givers.sinkFirst();
    if (partition !== undefined) giveToFirst(takers, partition);
    yield 2 * MOVE_COST;
  }
}

function giveToFirst(takers: Heap<Share>, partition: Partition): void {
  const taker = takers.first;
  if (taker === undefined) return;
  taker.partitions.push(partition);
  taker.member.load += 1;
  takers.sinkFirst();
}
