import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode } from '../../wire/errors.js';
import type { ConfigDescription } from '../config/settings.js';
import { describeTopicConfig } from '../config/topic-config.js';
import { dynamicConfigsOf, settingsInForce } from '../control/dynamic-configs.js';
import { checkWritable } from '../control/mirror-records.js';
import type { TopicRecord } from '../control/records.js';
import { Refusal } from '../control/refusal.js';
import { alreadyExists, type TopicSpec } from '../control/topic-draft.js';
import type { TopicCatalog, TopicCatalogParts } from '../control/topics.js';
import type { TopicInfo } from '../control/view.js';
import type { Metrics } from '../telemetry/metrics.js';
import { type Principal, SYSTEM_TENANT } from '../tenancy/principal.js';
import { AdminRefusals, RESOURCES_PER_REQUEST_MAX, TOO_MANY_RESOURCES } from './admin-refusals.js';
import type { Audit } from './audit.js';
import { carryOut, distinct } from './bulk-requests.js';
import { LeaderWaits } from './leader-waits.js';
import { findReferred, TopicDirectory, type TopicDirectoryParts } from './topic-directory.js';
import {
  boundTimeout,
  byName,
  DEFAULT_TIMEOUT_MS,
  isReserved,
  type MorePartitions,
  type NewTopic,
  referenceKey,
  type TopicAnswer,
  type TopicReference,
  toSpec,
  UNKNOWN_ID,
  UNKNOWN_NAME,
  withDefaults,
} from './topic-requests.js';

/** A waiting Metadata call holds up its whole connection, which should not suffer for the store's absence. */
const STORE_AWAY_TIMEOUT_MS = 250;

const INTERNAL_CONFIG = {
  'cleanup.policy': 'compact',
  // Far longer than it takes to load a partition, which must meet the tombstone of every record that it has read.
  'delete.retention.ms': '3600000',
  'min.cleanable.dirty.ratio': '0.5',
  'min.compaction.lag.ms': '0',
  'segment.bytes': '4194304',
  'min.insync.replicas': '1',
};

const NOT_CREATED_YET = new Refusal(ErrorCode.LeaderNotAvailable, 'The topic could not be created yet.');

export interface TopicServiceParts extends TopicDirectoryParts, Pick<TopicCatalogParts, 'clock'> {
  readonly catalog: TopicCatalog;
  readonly metrics: Metrics;
  readonly audit: Audit;
}

export interface CreatedTopic {
  readonly record: TopicRecord;
  /** Undefined if the caller may not describe them. */
  readonly configs: readonly ConfigDescription[] | undefined;
}

/** Creates, grows and deletes the caller's tenant's topics. */
export class TopicService {
  readonly directory: TopicDirectory;
  private readonly catalog: TopicCatalog;
  private readonly leaders: LeaderWaits;
  private readonly refusals: AdminRefusals;

  constructor(private readonly parts: TopicServiceParts) {
    this.catalog = parts.catalog;
    this.leaders = new LeaderWaits(parts.view, parts.membership, parts.clock);
    this.refusals = new AdminRefusals(parts.metrics);
    this.directory = new TopicDirectory(parts, this.leaders, this.refusals, (principal, unknown) =>
      this.createAutomatically(principal, unknown),
    );
  }

  /** One answer for each distinct name. It waits for leaders, but a topic that has none yet is still created. */
  async create(
    principal: Principal,
    topics: readonly NewTopic[],
    { timeoutMs, validateOnly }: { timeoutMs: number; validateOnly: boolean },
  ): Promise<{ name: string; outcome: CreatedTopic | Refusal }[]> {
    const { access, view, settings, syncView } = this.parts;
    await syncView();
    const inForce = settingsInForce(view, settings);
    const wanted = distinct(topics, (topic) => topic.name);
    const specs = wanted.map(({ item, repeated }) => {
      if (wanted.length > RESOURCES_PER_REQUEST_MAX) return TOO_MANY_RESOURCES;
      if (repeated) return new Refusal(ErrorCode.InvalidRequest, 'Duplicate topic name.');
      const denial = this.checkCreation(principal, item.name);
      if (denial !== undefined) return denial;
      // Before any other check, so that code which creates a topic unless it exists is not stopped by the rest.
      if (view.topic(principal.tenant, item.name) !== undefined) return alreadyExists(item.name);
      return toSpec(principal.tenant, item, inForce);
    });
    const outcomes = await carryOut(specs, async (valid) =>
      validateOnly
        ? this.catalog.create(valid, 'rehearse')
        : this.createAndAwaitLeaders(principal, valid, boundTimeout(timeoutMs)),
    );
    // Topics that are created together tend to have the same configs.
    const descriptions = new Map<string, ConfigDescription[]>();
    return wanted.map(({ item: { name } }, at) => {
      const outcome = this.refusals.count(principal, outcomes(at));
      if (outcome instanceof Refusal) return { name, outcome };
      if (!access.allows(principal, 'DescribeConfigs', 'Topic', name))
        return { name, outcome: { record: outcome, configs: undefined } };
      const key = JSON.stringify(outcome.config);
      const configs =
        descriptions.get(key) ?? describeTopicConfig(outcome.config, settings, dynamicConfigsOf(view, settings));
      descriptions.set(key, configs);
      return { name, outcome: { record: outcome, configs } };
    });
  }

  /** One answer for each distinct name. Like `create`, it waits for leaders. */
  async grow(
    principal: Principal,
    topics: readonly MorePartitions[],
    { timeoutMs, validateOnly }: { timeoutMs: number; validateOnly: boolean },
  ): Promise<{ name: string; refusal: Refusal | undefined }[]> {
    await this.parts.syncView();
    const wanted = distinct(topics, (topic) => topic.name);
    const specs = wanted.map(({ item: { name, count, assignments }, repeated }) => {
      if (wanted.length > RESOURCES_PER_REQUEST_MAX) return TOO_MANY_RESOURCES;
      if (repeated) return new Refusal(ErrorCode.InvalidRequest, 'Duplicate topic name.');
      const denial = this.parts.access.check(principal, 'Alter', 'Topic', name);
      if (denial !== undefined) return denial;
      const topic = findReferred(this.parts.view, principal, byName(name));
      if (topic === undefined) return UNKNOWN_NAME;
      return (
        checkWritable(topic.record) ?? {
          topic,
          partitionCount: count,
          placement: assignments?.map(({ brokerIds }) => brokerIds),
        }
      );
    });
    const outcomes = await carryOut(specs, (valid) =>
      validateOnly
        ? this.catalog.grow(valid, 'rehearse')
        : this.awaitLeaders(principal, 'partitions added', boundTimeout(timeoutMs), (ms) =>
            this.catalog.grow(valid, ms),
          ),
    );
    return wanted.map(({ item: { name } }, at) => {
      const outcome = this.refusals.count(principal, outcomes(at));
      return { name, refusal: outcome instanceof Refusal ? outcome : undefined };
    });
  }

  /** One answer for each distinct reference. */
  async delete(
    principal: Principal,
    references: readonly TopicReference[],
    timeoutMs: number,
  ): Promise<TopicAnswer<TopicRecord>[]> {
    await this.parts.syncView();
    const wanted = distinct(references, referenceKey);
    const mentions = new Map<TopicInfo | undefined, number>();
    for (const { item } of wanted) {
      const topic = findReferred(this.parts.view, principal, item);
      mentions.set(topic, (mentions.get(topic) ?? 0) + 1);
    }
    const targets = wanted.map(({ item, repeated }) => {
      if (!this.parts.settings['delete.topic.enable']) {
        return new Refusal(ErrorCode.TopicDeletionDisabled, 'Topic deletion is disabled by delete.topic.enable.');
      }
      if ((item.name === null) === (item.topicId === ZERO_UUID)) {
        return new Refusal(ErrorCode.InvalidRequest, 'Give either a topic name or a topic id.');
      }
      if (repeated)
        return new Refusal(ErrorCode.InvalidRequest, `Duplicate topic ${item.name === null ? 'id' : 'name'}.`);
      const topic = findReferred(this.parts.view, principal, item);
      const { access } = this.parts;
      const hidden =
        item.name === null ? undefined : access.checkEither(principal, 'Delete', 'Describe', 'Topic', item.name);
      if (hidden !== undefined) return hidden;
      if (topic === undefined) return item.name === null ? UNKNOWN_ID : UNKNOWN_NAME;
      const denial = access.checkEither(principal, 'Delete', 'Delete', 'Topic', topic.name);
      if (denial !== undefined) return denial;
      if (mentions.get(topic) === 1) return topic;
      return new Refusal(ErrorCode.InvalidRequest, 'The topic was given both by its name and by its id.');
    });
    const outcomes = await carryOut(targets, (topics) => this.catalog.delete(topics, boundTimeout(timeoutMs)));
    return wanted.map(({ item }, at) => {
      const outcome = this.refusals.count(principal, outcomes(at));
      if (outcome instanceof Refusal) return { ...item, outcome };
      const { name, topicId } = outcome;
      this.parts.audit.record(principal, 'topic deleted', { topic: name, topicId });
      return { name, topicId, outcome };
    });
  }

  /** Resolves once the topic exists. Rejects if it cannot be created yet. */
  async ensureInternal(name: string, partitionCount: number): Promise<void> {
    const { view, settings } = this.parts;
    if (view.topic(SYSTEM_TENANT, name) !== undefined) return;
    const replicaCount = settings['etcd.endpoints'].length > 0 ? 3 : 1;
    const spec = { tenant: SYSTEM_TENANT, name, config: INTERNAL_CONFIG, partitionCount, replicaCount };
    const [outcome] = await this.catalog.create([spec], DEFAULT_TIMEOUT_MS);
    if (view.topic(SYSTEM_TENANT, name) !== undefined) return;
    const reason = outcome instanceof Refusal ? outcome.message : 'the store has not reported it back';
    throw new Error(`the internal topic ${name} does not exist yet: ${reason}`);
  }

  private checkCreation(principal: Principal, name: string): Refusal | undefined {
    return this.parts.access.checkEither(principal, 'Create', 'Create', 'Topic', name);
  }

  private createAndAwaitLeaders(
    principal: Principal,
    specs: readonly TopicSpec[],
    timeoutMs: number,
  ): Promise<(TopicRecord | Refusal)[]> {
    return this.awaitLeaders(principal, 'topic created', timeoutMs, (ms) => this.catalog.create(specs, ms));
  }

  /** Makes a change that adds partitions, and spends what is left of the time waiting for their leaders. */
  private async awaitLeaders(
    principal: Principal,
    event: string,
    timeoutMs: number,
    change: (timeoutMs: number) => Promise<(TopicRecord | Refusal)[]>,
  ): Promise<(TopicRecord | Refusal)[]> {
    const { clock, audit } = this.parts;
    const deadlineMs = clock.monotonicMs() + timeoutMs;
    const outcomes = await change(timeoutMs);
    const records = outcomes.filter((outcome): outcome is TopicRecord => !(outcome instanceof Refusal));
    for (const { name, topicId, placement } of records) {
      audit.record(principal, event, { topic: name, topicId, partitions: placement.length });
    }
    await this.leaders.untilLed(records, Math.max(0, deadlineMs - clock.monotonicMs()));
    return outcomes;
  }

  /** Resolves to what to say of each name that it did not create. */
  private async createAutomatically(
    principal: Principal,
    unknown: readonly TopicReference[],
  ): Promise<Map<string, Refusal>> {
    const names = unknown.flatMap(({ name }) =>
      name === null || isReserved(name) || !this.directory.mayDescribe(principal, name) ? [] : name,
    );
    const specs = names.map(
      (name, at) =>
        this.checkCreation(principal, name) ??
        (at < RESOURCES_PER_REQUEST_MAX
          ? toSpec(principal.tenant, withDefaults(name), this.parts.settings)
          : NOT_CREATED_YET),
    );
    const timeoutMs = this.catalog.storeIsAway ? STORE_AWAY_TIMEOUT_MS : DEFAULT_TIMEOUT_MS;
    const outcomes = await carryOut(specs, (valid) => this.createAndAwaitLeaders(principal, valid, timeoutMs));
    return new Map(names.map((name, at) => [name, lastingRefusal(outcomes(at)) ?? NOT_CREATED_YET]));
  }
}

/** A refusal that will not pass. The others are reported as error 5, the only one on which kafkajs asks again. */
function lastingRefusal(outcome: TopicRecord | Refusal): Refusal | undefined {
  const passing: ErrorCode[] = [
    ErrorCode.RequestTimedOut,
    ErrorCode.InvalidReplicationFactor,
    ErrorCode.TopicAlreadyExists,
  ];
  return outcome instanceof Refusal && !passing.includes(outcome.errorCode) ? outcome : undefined;
}
