import type { ClusterView, TopicInfo } from '../../../control/view.js';
import type { Work } from './pacer.js';
import { compilePattern, type Pattern } from './pattern.js';
import type { Subscription } from './records.js';

/** Topics tend to be created in bursts, which should cost one rebalance. */
export const GATHER_MATCHES_MS = 500;

/** One subscription, shared by the members that have it. */
export class Interest {
  memberCount = 0;
  /** When the pattern's waiting matches are taken. Undefined while none waits. The first ones are due at once. */
  matchesDueAtMs: number | undefined = -Infinity;
  /** Matching is slow enough to be worth remembering. */
  private readonly verdicts = new WeakMap<TopicInfo, 'other' | 'waiting' | 'taken'>();
  private readonly names: ReadonlySet<string>;

  /** A pattern that is not given compiled is compiled when first needed. */
  constructor(
    readonly subscription: Subscription,
    readonly name: string,
    private pattern?: Pattern | string,
  ) {
    this.names = new Set(subscription.topicNames);
  }

  covers(topicName: string): boolean {
    return this.names.has(topicName) || (this.compiled()?.matches(topicName) ?? false);
  }

  /**
   * As in Kafka, a member that joins with names and a pattern is given the named topics first. Only for an interest that
   * nobody has partitions by, since they would be revoked.
   */
  putNamesFirst(): void {
    if (this.memberCount === 0 && this.names.size > 0) this.matchesDueAtMs = undefined;
  }

  /** The tenant's topics that it covers now, less the matches that are still waiting. */
  *resolve(view: ClusterView, tenant: string, nowMs: number): Work<TopicInfo[]> {
    const pattern = this.compiled();
    const isDue = nowMs >= (this.matchesDueAtMs ?? Infinity);
    if (isDue) this.matchesDueAtMs = undefined;
    if (pattern === undefined) {
      yield 1 + this.names.size;
      return this.subscription.topicNames.flatMap((name) => view.topic(tenant, name) ?? []);
    }
    yield pattern.size;
    const topics: TopicInfo[] = [];
    for (const topic of view.topicsOf(tenant)) {
      if (!this.verdicts.has(topic)) {
        this.verdicts.set(topic, this.covers(topic.name) ? 'waiting' : 'other');
        yield topic.name.length * Math.ceil(pattern.size / 20);
      }
      if (this.verdicts.get(topic) === 'waiting') {
        if (isDue || this.names.has(topic.name)) this.verdicts.set(topic, 'taken');
        else this.matchesDueAtMs ??= nowMs + GATHER_MATCHES_MS;
      }
      if (this.verdicts.get(topic) === 'taken') topics.push(topic);
      yield 1;
    }
    return topics;
  }

  private compiled(): Pattern | undefined {
    if (this.subscription.pattern === '') return undefined;
    this.pattern ??= compilePattern(this.subscription.pattern);
    return typeof this.pattern === 'string' ? undefined : this.pattern;
  }
}

/** The distinct subscriptions of a group. A thousand members usually have one between them. */
export class Interests {
  /** In characters, counted once for each member, as each has its own record. */
  length = 0;
  private readonly byName = new Map<string, Interest>();

  [Symbol.iterator](): Iterator<Interest> {
    return this.byName.values();
  }

  /** The interest that members already have, or else a new one, which counts once it is added. */
  find(subscription: Subscription, pattern?: Pattern): Interest {
    const name = nameOf(subscription);
    return this.byName.get(name) ?? new Interest(subscription, name, pattern);
  }

  /** Whether it is the whole of some member's subscription, as patterns nearly always are. */
  hasPattern(pattern: string): boolean {
    return this.byName.has(nameOf({ pattern, topicNames: [] }));
  }

  add(interest: Interest): void {
    if (interest.memberCount++ === 0) this.byName.set(interest.name, interest);
    this.length += interest.name.length;
  }

  remove(interest: Interest): void {
    if (--interest.memberCount === 0) this.byName.delete(interest.name);
    this.length -= interest.name.length;
  }
}

function nameOf({ pattern, topicNames }: Subscription): string {
  return JSON.stringify([pattern, topicNames]);
}
