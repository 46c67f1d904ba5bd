import { addToList } from '../../../../platform/lists.js';
import type { Work } from '../pacer.js';
import type { PartitionSet } from '../partitions.js';

export interface AssignableTopic {
  readonly topicId: string;
  readonly partitionCount: number;
}

export interface Assignee {
  /** Members with equal subscriptions should share one array. A topic is the same object in all of them. */
  readonly topics: readonly AssignableTopic[];
  /** Its last target. No partition is in two members'. */
  readonly current: PartitionSet;
}

/**
 * Gives each partition of a subscribed topic to one subscriber. Results are in the order of the members. Given its own
 * result as `current`, an assignor changes nothing, which is why a new coordinator causes no rebalance.
 */
export type Assignor = (members: readonly Assignee[]) => Work<PartitionSet[]>;

/** Topics that have the same subscribers. When all members subscribe alike, there is one. */
export interface Pool<Member> {
  readonly topics: AssignableTopic[];
  /** In their given order. */
  readonly members: Member[];
}

export function* poolsOf<Member extends Assignee>(members: readonly Member[]): Work<Pool<Member>[]> {
  const positionsBySubscription = new Map<readonly AssignableTopic[], number[]>();
  for (const [position, { topics }] of members.entries()) addToList(positionsBySubscription, topics, position);
  const audiences = new Map<AssignableTopic, number[][]>();
  for (const [topics, positions] of positionsBySubscription) {
    for (const topic of topics) addToList(audiences, topic, positions);
    yield topics.length + positions.length;
  }
  const pools = new Map<string, Pool<Member>>();
  for (const [topic, audience] of audiences) {
    const name = audience.map(([first]) => first).join();
    let pool = pools.get(name);
    if (pool === undefined) {
      const positions = audience.flat().sort((a, b) => a - b);
      pools.set(name, (pool = { topics: [], members: positions.flatMap((position) => members[position] ?? []) }));
      yield 2 * positions.length;
    }
    pool.topics.push(topic);
    yield audience.length;
  }
  return [...pools.values()];
}
