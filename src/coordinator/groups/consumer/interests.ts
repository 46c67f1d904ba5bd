import type { ClusterView, TopicInfo } from '../../../control/view.js';
import { bitsOf } from '../../../tenancy/acl.js';
import type { Subject } from '../../../tenancy/acl-table.js';
import type { Work } from './pacer.js';
import { compilePattern, type Pattern } from './pattern.js';
import type { Subscription } from './records.js';

/** Topics tend to be created in bursts, which should cost one rebalance. */
export const GATHER_MATCHES_MS = 500;
const DESCRIBE = bitsOf('Describe');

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

  /** Whether it can stay the interest of a member that has become this viewer. */
  suits(viewer: Subject | null): boolean {
    return this.subscription.pattern === '' || viewerName(viewer) === viewerName(this.subscription.viewer);
  }

  *covers(topic: TopicInfo): Work<boolean> {
    const { pattern: source } = this.subscription;
    yield 1;
    if (source === '') return this.names.has(topic.name);
    if (!this.verdicts.has(topic)) yield* this.judge(topic, yield* this.compile());
    return this.verdicts.get(topic) !== 'other';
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
    const isDue = nowMs >= (this.matchesDueAtMs ?? Infinity);
    if (isDue) this.matchesDueAtMs = undefined;
    if (this.subscription.pattern === '') {
      yield 1 + this.names.size;
      return this.subscription.topicNames.flatMap((name) => view.topic(tenant, name) ?? []);
    }
    const pattern = yield* this.compile();
    const topics: TopicInfo[] = [];
    const { viewer } = this.subscription;
    const acls = view.tenants.get(tenant)?.acls;
    // The names were judged when the member sent them.
    const isVisible = ({ name }: TopicInfo): boolean =>
      viewer === null || this.names.has(name) || ((acls?.operations(viewer, 'Topic', name) ?? 0) & DESCRIBE) !== 0;
    for (const topic of view.topicsOf(tenant)) {
      if (!this.verdicts.has(topic)) yield* this.judge(topic, pattern);
      if (this.verdicts.get(topic) === 'waiting') {
        if (isDue || this.names.has(topic.name)) this.verdicts.set(topic, 'taken');
        else this.matchesDueAtMs ??= nowMs + GATHER_MATCHES_MS;
      }
      if (this.verdicts.get(topic) === 'taken' && isVisible(topic)) topics.push(topic);
      yield 1;
    }
    return topics;
  }

  private *compile(): Work<Pattern | undefined> {
    if (this.pattern === undefined) {
      this.pattern = compilePattern(this.subscription.pattern);
      yield typeof this.pattern === 'string' ? 1 : this.pattern.size;
    }
    return typeof this.pattern === 'string' ? undefined : this.pattern;
  }

  private *judge(topic: TopicInfo, pattern: Pattern | undefined): Work {
    // Another job may have got here while this one was compiling.
    if (this.verdicts.has(topic)) return;
    this.verdicts.set(topic, this.names.has(topic.name) || pattern?.matches(topic.name) ? 'waiting' : 'other');
    yield topic.name.length * Math.ceil((pattern?.size ?? 0) / 20);
  }
}

/** The distinct subscriptions of a group. A thousand members usually have one between them. */
export class Interests {
  /** In characters, counted once for each member, as each has its own record. */
  length = 0;
  private readonly byName = new Map<string, Interest>();
  /** Replaced whenever the set of interests changes. */
  private coverage = new WeakMap<TopicInfo, boolean>();

  /** Whether any of them covers the topic. Undefined until `learn` has found out. */
  cover(topic: TopicInfo): boolean | undefined {
    return this.byName.size > 0 && this.coverage.get(topic);
  }

  /** A change of interests meanwhile leaves the topics unknown, but cheaper to learn again. */
  *learn(topics: Iterable<TopicInfo>): Work {
    const { coverage } = this;
    for (const topic of topics) if (!coverage.has(topic)) coverage.set(topic, yield* this.search(topic));
  }

  /** The interest that members already have, or else a new one, which counts once it is added. */
  find(subscription: Subscription, pattern?: Pattern): Interest {
    const name = nameOf(subscription);
    return this.byName.get(name) ?? new Interest(subscription, name, pattern);
  }

  /** Whether it is the whole of some member's subscription, as patterns nearly always are. */
  hasPattern(pattern: string, viewer: Subject | null): boolean {
    return this.byName.has(nameOf({ pattern, topicNames: [], viewer }));
  }

  add(interest: Interest): void {
    this.length += interest.name.length;
    if (interest.memberCount++ > 0) return;
    this.byName.set(interest.name, interest);
    this.coverage = new WeakMap();
  }

  remove(interest: Interest): void {
    this.length -= interest.name.length;
    if (--interest.memberCount > 0) return;
    this.byName.delete(interest.name);
    this.coverage = new WeakMap();
  }

  private *search(topic: TopicInfo): Work<boolean> {
    for (const interest of this.byName.values()) if (yield* interest.covers(topic)) return true;
    return false;
  }
}

function nameOf({ pattern, topicNames, viewer }: Subscription): string {
  return JSON.stringify([pattern, topicNames]) + viewerName(viewer);
}

function viewerName(viewer: Subject | null): string {
  return viewer === null ? '' : JSON.stringify([viewer.user, viewer.host, viewer.isTrusted]);
}
