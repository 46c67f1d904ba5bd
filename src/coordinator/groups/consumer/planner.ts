import type { TopicInfo } from '../../../control/view.js';
import { GROUP_PARTITIONS_MAX } from '../limits.js';
import type { AssignableTopic } from './assignors/assignor.js';
import { ASSIGNORS, electAssignor } from './assignors/index.js';
import type { ConsumerGroup } from './group.js';
import type { Interest } from './interests.js';
import type { Work } from './pacer.js';
import { countPartitions, isSubset } from './partitions.js';
import type { Consumer } from './roster.js';

/** The topics that a group's subscriptions cover. */
interface Catalogue {
  readonly byInterest: Map<Interest, AssignableTopic[]>;
  readonly topics: Map<TopicInfo, AssignableTopic>;
  readonly revision: number;
  /** Of the tenant's ACLs, if they bear on what a pattern matches. */
  readonly aclVersion: number | undefined;
}

/** Keeps a group's targets up to date. Changes that come while it works share the next assignment. */
export class Planner {
  private job: Work | undefined;
  private isWanted = false;
  private seenRevision = -1;
  private seenAclVersion: number | undefined;
  private matchesDueAtMs = Infinity;
  /** Undefined while the targets are merely what members held when the group was loaded. */
  private planned: Pick<Catalogue, 'topics' | 'aclVersion'> | undefined;

  constructor(private readonly group: ConsumerGroup) {}

  get isBusy(): boolean {
    return this.job !== undefined;
  }

  /** Members learn of a change only through a heartbeat, so a heartbeat is early enough to look for one. */
  followTopics(): void {
    const { context } = this.group;
    const hasChanged = this.seenRevision !== context.view.placementRevision || this.seenAclVersion !== this.aclVersion;
    if (hasChanged || context.nowMs() >= this.matchesDueAtMs) this.plan();
  }

  plan(): void {
    const { view, pacer } = this.group.context;
    // A view that lags the last coordinator's would take new topics for deleted ones.
    if (view.revision < this.group.topicRevision) return;
    this.seenRevision = view.placementRevision;
    this.seenAclVersion = this.aclVersion;
    this.matchesDueAtMs = Infinity;
    this.isWanted = true;
    if (this.job === undefined) pacer.run((this.job = this.work()));
  }

  stop(): void {
    this.job?.return();
  }

  private get aclVersion(): number | undefined {
    const { context, key } = this.group;
    return context.view.tenants.get(key.tenant)?.acls.version;
  }

  private *work(): Work {
    while (this.isWanted) {
      this.isWanted = false;
      yield* this.assign();
    }
    this.job = undefined;
  }

  private *assign(): Work {
    const { group } = this;
    const { epoch } = group;
    const members = [...group.members].sort(byLastingName);
    const before = members.map(({ interest, target }) => ({ interest, current: target }));
    const assignor = ASSIGNORS[electAssignor(members.map(({ profile }) => profile.assignor))];
    yield 10 + 10 * members.length;
    const catalogue = yield* this.catalogue(new Set(before.map(({ interest }) => interest)));
    const isNewEpoch = epoch > group.assignmentEpoch;
    if (!isNewEpoch && this.isPlanned(catalogue)) return;

    const targets = yield* assignor(
      before.map(({ interest, current }) => ({ topics: catalogue.byInterest.get(interest) ?? [], current })),
    );
    let hasChanged = isNewEpoch;
    for (const [position, { current }] of before.entries()) {
      if (hasChanged) break;
      const after = targets[position] ?? current;
      hasChanged = !isSubset(current, after) || !isSubset(after, current);
      yield 1 + 2 * countPartitions(after);
    }
    // This one would need an epoch of its own, and the next is already waiting for its turn.
    if (!isNewEpoch && group.epoch !== epoch) return;
    this.planned = { topics: catalogue.topics, aclVersion: catalogue.aclVersion };
    if (!hasChanged) return;

    for (const [position, member] of members.entries()) member.target = targets[position] ?? member.target;
    for (const member of group.members) group.unsettled.add(member);
    if (!isNewEpoch) group.context.events.rebalanceBegan(group.key, 'topics_changed');
    group.assignmentEpoch = isNewEpoch ? epoch : ++group.epoch;
    // Members may still hold partitions of topics that have left the catalogue.
    group.topicRevision = Math.max(group.topicRevision, catalogue.revision);
    group.storeHeader();
  }

  private *catalogue(interests: ReadonlySet<Interest>): Work<Catalogue> {
    const { key, context } = this.group;
    const aclVersion = [...interests].some(({ subscription }) => subscription.viewer !== null)
      ? this.aclVersion
      : undefined;
    const covered = new Map<Interest, TopicInfo[]>();
    const all = new Set<TopicInfo>();
    for (const interest of interests) {
      const found = yield* interest.resolve(context.view, key.tenant, context.nowMs());
      this.matchesDueAtMs = Math.min(this.matchesDueAtMs, interest.matchesDueAtMs ?? Infinity);
      covered.set(interest, found);
      for (const topic of found) all.add(topic);
    }
    const topics: Catalogue['topics'] = new Map();
    let [revision, totalCount] = [0, 0];
    for (const topic of all) {
      const partitionCount = topic.partitions.length;
      if (totalCount + partitionCount > GROUP_PARTITIONS_MAX) continue;
      totalCount += partitionCount;
      topics.set(topic, { topicId: topic.topicId, partitionCount });
      revision = Math.max(revision, topic.revision);
    }
    if (topics.size < all.size) context.events.topicsLeftOut(key, all.size - topics.size);
    const byInterest: Catalogue['byInterest'] = new Map();
    for (const [interest, found] of covered) {
      byInterest.set(
        interest,
        found.flatMap((topic) => topics.get(topic) ?? []),
      );
      yield 3 * found.length;
    }
    return { byInterest, topics, revision, aclVersion };
  }

  private isPlanned({ topics, aclVersion }: Catalogue): boolean {
    const { planned } = this;
    // One member can lose sight of a topic while the group as a whole keeps it.
    if (topics.size !== planned?.topics.size || aclVersion !== planned.aclVersion) return false;
    return [...topics].every(
      ([topic, { partitionCount }]) => planned.topics.get(topic)?.partitionCount === partitionCount,
    );
  }
}

/** An order that neither a new coordinator nor the restart of a static member changes. */
function byLastingName(a: Consumer, b: Consumer): number {
  const [first, second] = [a.profile.instanceId, b.profile.instanceId];
  if (first === null && second === null) return a.memberId < b.memberId ? -1 : 1;
  return second === null || (first !== null && first < second) ? -1 : 1;
}
