import { ErrorCode } from '../../wire/errors.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import { type Random, randomId, randomUuid } from '../platform/random.js';
import type { Cutover } from './cutovers.js';
import type { Membership } from './membership.js';
import { placementNodes } from './placement-nodes.js';
import type { ConfigRecord, TopicRecord } from './records.js';
import { Refusal } from './refusal.js';
import { Signal } from './signal.js';
import { type MetadataStore, StoreClosedError, StoreUnavailableError } from './store/store.js';
import { beingDeleted } from './tenant-writer.js';
import { type Linkage, type Subject, TopicDraft, type TopicSpec } from './topic-draft.js';
import type { GrowthSpec } from './topic-limits.js';
import { TopicIndex } from './topic-index.js';
import type { ClusterView, TopicInfo } from './view.js';

const RETRY_DELAY_MS = 100;

const TIMED_OUT = new Refusal(
  ErrorCode.RequestTimedOut,
  'The metadata store did not confirm the change in time. It may still take effect.',
);

const DELETED_MEANWHILE = new Refusal(ErrorCode.UnknownTopicOrPartition, 'The topic has been deleted.');

export interface TopicCatalogParts {
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly store: MetadataStore;
  readonly clock: Clock;
  readonly random: Random;
}

export interface Reconfiguration {
  /** A topic, or the key of a record of dynamic configs. */
  readonly target: TopicInfo | string;
  /** Called again with the newer configs after a conflict, so that no change is lost. */
  readonly revise: (before: ConfigRecord) => ConfigRecord | Refusal;
}

/** A rehearsal gives the outcomes and changes nothing. */
export type TimeoutOrRehearsal = number | 'rehearse';

type Outcome<Value = TopicRecord> = Value | Refusal;

/** Either the outcome is clear from the view, or it holds once the draft has been committed. */
type Decision<Value = TopicRecord> = { readonly now: Outcome<Value> } | { readonly onceCommitted: Value };

interface Change<Value = TopicRecord> {
  readonly subject: Subject;
  /** Called again with a new draft after a conflict or an unknown outcome. */
  decide(draft: TopicDraft): Decision<Value>;
}

type Settlement = [change: Change<unknown>, outcome: unknown];

/** Changes topics and dynamic configs by compare-and-swap, from any node. Concurrent changes share transactions. */
export class TopicCatalog {
  /** Whether the last attempt failed to reach the store. */
  storeIsAway = false;
  private readonly index: TopicIndex;
  private readonly signal: Signal;
  private readonly queue = new Map<Change<unknown>, (outcome: unknown) => void>();
  private draining = false;

  constructor(private readonly parts: TopicCatalogParts) {
    this.index = new TopicIndex(parts.view);
    this.signal = new Signal(parts.clock);
  }

  /** One outcome for each spec, in order. */
  create(specs: readonly TopicSpec[], timeoutMs: TimeoutOrRehearsal): Promise<Outcome[]> {
    return this.submit(
      specs.map((spec) => this.creation(spec)),
      timeoutMs,
    );
  }

  /** One outcome for each topic, in order. A topic that someone else deletes meanwhile counts as deleted. */
  delete(topics: readonly TopicInfo[], timeoutMs: number): Promise<Outcome[]> {
    return this.submit(
      topics.map((topic) => this.deletion(topic)),
      timeoutMs,
    );
  }

  /** One outcome for each spec, in order. */
  grow(specs: readonly GrowthSpec[], timeoutMs: TimeoutOrRehearsal): Promise<Outcome[]> {
    return this.submit(
      specs.map((spec) => this.growth(spec)),
      timeoutMs,
    );
  }

  async recordCutovers(topic: TopicInfo, found: readonly Cutover[], timeoutMs: number): Promise<void> {
    const decide = (draft: TopicDraft): Decision =>
      this.parts.view.holds(topic) ? { onceCommitted: draft.recordCutovers(topic, found) } : { now: DELETED_MEANWHILE };
    await this.submit([{ subject: topic, decide }], timeoutMs);
  }

  /** One outcome for each topic, in order. `revise` is called again with the newer record after a conflict. */
  relink(
    topics: readonly TopicInfo[],
    revise: (before: TopicRecord) => Linkage | Refusal,
    timeoutMs: number,
  ): Promise<Outcome[]> {
    const changeOf = (topic: TopicInfo): Change => ({
      subject: topic,
      decide: (draft) => {
        const linkage = this.parts.view.holds(topic) ? revise(topic.record) : DELETED_MEANWHILE;
        return linkage instanceof Refusal ? { now: linkage } : { onceCommitted: draft.relink(topic, linkage) };
      },
    });
    return this.submit(topics.map(changeOf), timeoutMs);
  }

  /** The new configs of each target, in order. */
  reconfigure(changes: readonly Reconfiguration[], timeoutMs: TimeoutOrRehearsal): Promise<Outcome<ConfigRecord>[]> {
    return this.submit(
      changes.map((change) => this.reconfiguration(change)),
      timeoutMs,
    );
  }

  private creation(spec: TopicSpec): Change {
    // Each attempt has an id of its own: an earlier one may have been applied and deleted, leaving a tombstone.
    const attemptedIds = new Set<string>();
    const { tenants } = this.parts.view;
    const owner = tenants.get(spec.tenant);
    const decide = (draft: TopicDraft): Decision => {
      if (owner !== undefined && (owner.record.value.isDeleting || tenants.get(spec.tenant) !== owner))
        return { now: beingDeleted(spec.tenant) };
      const existing = this.parts.view.topic(spec.tenant, spec.name);
      if (existing !== undefined && attemptedIds.has(existing.topicId)) return { now: existing.record };
      const outcome = draft.create(spec, randomUuid(this.parts.random));
      if (outcome instanceof Refusal) return { now: outcome };
      attemptedIds.add(outcome.topicId);
      return { onceCommitted: outcome };
    };
    return { subject: spec, decide };
  }

  private deletion(topic: TopicInfo): Change {
    const decide = (draft: TopicDraft): Decision => {
      if (!this.parts.view.holds(topic)) return { now: topic.record };
      draft.delete(topic);
      return { onceCommitted: topic.record };
    };
    return { subject: topic, decide };
  }

  private growth(spec: GrowthSpec): Change {
    const { topic } = spec;
    const id = randomId(this.parts.random);
    const decide = (draft: TopicDraft): Decision => {
      if (topic.record.growths?.some((growth) => growth.id === id)) return { now: topic.record };
      const outcome = this.parts.view.holds(topic) ? draft.grow(spec, id) : DELETED_MEANWHILE;
      return outcome instanceof Refusal ? { now: outcome } : { onceCommitted: outcome };
    };
    return { subject: topic, decide };
  }

  private reconfiguration({ target, revise }: Reconfiguration): Change<ConfigRecord> {
    const { view } = this.parts;
    const decide = (draft: TopicDraft): Decision<ConfigRecord> => {
      if (typeof target !== 'string' && !view.holds(target)) return { now: DELETED_MEANWHILE };
      const config = revise(typeof target === 'string' ? view.config(target).value : target.record.config);
      if (config instanceof Refusal) return { now: config };
      const refusal = draft.configure(target, config);
      return refusal === undefined ? { onceCommitted: config } : { now: refusal };
    };
    return { subject: target, decide };
  }

  private async submit<Value>(
    changes: readonly Change<Value>[],
    timeoutMs: TimeoutOrRehearsal,
  ): Promise<Outcome<Value>[]> {
    if (timeoutMs === 'rehearse') {
      const draft = this.newDraft();
      return changes
        .map((change) => change.decide(draft))
        .map((each) => ('now' in each ? each.now : each.onceCommitted));
    }
    const outcomes = new Map<Change<Value>, Outcome<Value>>();
    for (const change of changes) this.queue.set(change, (outcome) => outcomes.set(change, outcome as Outcome<Value>));
    if (!this.draining) void this.drain();
    await this.signal.until(() => outcomes.size === changes.length, timeoutMs);
    for (const change of changes) this.queue.delete(change);
    return changes.map((change) => outcomes.get(change) ?? TIMED_OUT);
  }

  private async drain(): Promise<void> {
    const { clock } = this.parts;
    this.draining = true;
    while (this.queue.size > 0) {
      await nextTurn(clock);
      try {
        await this.attempt();
      } catch (error) {
        if (!(error instanceof StoreUnavailableError)) throw error;
        this.storeIsAway = true;
        if (error instanceof StoreClosedError) this.settle([...this.queue.keys()].map((change) => [change, TIMED_OUT]));
        else await new Promise<void>((resolve) => clock.after(RETRY_DELAY_MS, resolve));
      }
    }
    this.draining = false;
  }

  /**
   * Repeating a transaction whose outcome is unknown is safe: both expect the same revisions, so at most one of
   * them is applied, and the sync that follows shows which.
   */
  private async attempt(): Promise<void> {
    const { store, view } = this.parts;
    const draft = this.newDraft();
    const decided: Settlement[] = [];
    const drafted: Settlement[] = [];
    for (const change of this.queue.keys()) {
      if (draft.isFull) break;
      if (draft.touches(change.subject)) continue;
      const decision = change.decide(draft);
      if ('now' in decision) decided.push([change, decision.now]);
      else drafted.push([change, decision.onceCommitted]);
    }
    this.settle(decided);

    const transaction = draft.transaction();
    if (transaction === undefined) return;
    const revision = await store.transact(transaction);
    this.storeIsAway = false;
    try {
      if (revision === undefined || view.revision < revision) await store.sync();
    } finally {
      if (revision !== undefined) this.settle(drafted);
    }
  }

  private settle(outcomes: readonly Settlement[]): void {
    for (const [change, outcome] of outcomes) {
      this.queue.get(change)?.(outcome);
      this.queue.delete(change);
    }
    this.signal.notify();
  }

  private newDraft(): TopicDraft {
    const { view, membership } = this.parts;
    return new TopicDraft(view, this.index, placementNodes(view, membership));
  }
}
