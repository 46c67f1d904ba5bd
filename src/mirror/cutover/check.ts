// Lists what a mirror would not carry over. It changes nothing on either side.
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { DescribeClientQuotas } from '../../../wire/generated/describe-client-quotas.js';
import { DescribeUserScramCredentials } from '../../../wire/generated/describe-user-scram-credentials.js';
import { ListTransactions } from '../../../wire/generated/list-transactions.js';
import { isLoopback } from '../../config/address.js';
import { mirroredConfig } from '../../config/mirrored-config.js';
import { hasStableRouting } from '../../config/topic-config.js';
import { settingsInForce } from '../../control/dynamic-configs.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicSpec } from '../../control/topic-draft.js';
import { fitsIdLimit } from '../../coordinator/groups/limits.js';
import type { MirrorTerms } from '../../service/mirror-operations.js';
import { toSpec, withDefaults } from '../../service/topic-requests.js';
import { USER_PREFIX, WILDCARD } from '../../tenancy/acl.js';
import { pitfallOfAcl } from '../../tenancy/acl-rules.js';
import { findRun } from '../batches.js';
import type { SourceClient } from '../source/client.js';
import { checked, SourceError } from '../source/connection.js';
import { readLinkages, readWaiting, setFences } from '../source/fence.js';
import { readSourceGroups } from '../source/groups.js';
import { Landmark } from '../source/offsets.js';
import { fetchOne } from '../source/records.js';
import { orSourceError, placeOf, surveyOffsets } from '../source/survey.js';
import { describeSourceConfigs, type NamedTopic, selectTopics } from '../source/topics.js';
import { REQUIRED_CONFIGS } from '../topic-follower.js';
import { readSourceAcls } from './acls.js';
import { otherOwners } from './fencing.js';
import { type CutoverParts, some } from './parts.js';
import { findAncestors } from './reversal.js';

/** Reading every topic's oldest batch stops after this long. */
const SAMPLING_MS = 20_000;

export interface Finding {
  /** A blocker is something that cannot be copied. A warning is copied differently, or needs a step by hand. */
  readonly severity: 'blocker' | 'warning';
  readonly subject: string;
  readonly message: string;
}

export interface CheckReport {
  readonly topics: number;
  readonly partitions: number;
  readonly groups: number;
  readonly canFence: boolean;
  readonly findings: readonly Finding[];
}

export class Check {
  private readonly findings: Finding[] = [];

  constructor(
    private readonly parts: CutoverParts,
    private readonly tenant: string,
    private readonly terms: MirrorTerms,
    private readonly client: SourceClient,
  ) {}

  /** Rejects with SourceError if the source does not even list its topics. */
  async run(): Promise<CheckReport> {
    const { client, terms, findings } = this;
    const listed = (await client.metadata(null)).topics;
    const topics = selectTopics(listed, terms.topics);
    const names = new Set(topics.map(({ name }) => name));
    if (topics.length === 0) this.add('blocker', 'topics', 'The pattern matches no topic that the login may describe.');
    const left = listed.flatMap(({ name, isInternal }) => (name === null || isInternal || names.has(name) ? [] : name));
    if (left.length > 0) this.add('warning', 'topics', `Not selected: ${some(left.sort())}.`);
    const { tls, sasl, bootstrap } = terms.source;
    if (
      tls === undefined &&
      sasl?.mechanism.startsWith('SCRAM') === false &&
      !bootstrap.every(({ host }) => isLoopback(host))
    )
      this.add('warning', 'login', 'Without TLS, the secret crosses the network in the clear.');
    await this.attempt('blocker', 'topics', () => this.checkTopics(topics));
    await this.attempt('blocker', 'records', () => this.checkRecords(topics));
    const groups = (await this.attempt('blocker', 'groups', () => this.checkGroups(names))) ?? 0;
    await this.attempt('warning', 'retries', () => this.checkRetries([...names]));
    await this.attempt(terms.acls === true ? 'blocker' : 'warning', 'ACLs', () => this.checkAcls());
    const canFence = (await this.attempt('warning', 'fence', () => this.checkFence([...names]))) ?? false;
    await this.attempt('warning', 'users', () => this.checkUsers());
    await this.attempt('warning', 'quotas', () => this.checkQuotas());
    await this.attempt('warning', 'transactions', () => this.checkTransactions());
    findings.sort((a, b) => a.severity.localeCompare(b.severity));
    const partitions = topics.reduce((sum, topic) => sum + topic.partitions.length, 0);
    return { topics: topics.length, partitions, groups, canFence, findings };
  }

  private add(severity: Finding['severity'], subject: string, message: string): void {
    this.findings.push({ severity, subject, message });
  }

  private async attempt<Value>(severity: Finding['severity'], subject: string, work: () => Promise<Value>) {
    const outcome = await orSourceError(work());
    if (!(outcome instanceof SourceError)) return outcome;
    this.add(severity, subject, `Could not be checked: ${outcome.message}.`);
    return undefined;
  }

  private async checkTopics(topics: readonly NamedTopic[]): Promise<void> {
    const { parts, tenant, client } = this;
    const settings = settingsInForce(parts.view, parts.settings);
    const described = await describeSourceConfigs(
      client,
      topics.map(({ name }) => name),
    );
    const ancestors = new Set((await findAncestors(parts, tenant, client, topics)).map(({ topic }) => topic.name));
    const specs: TopicSpec[] = [];
    for (const { name, partitions } of topics) {
      const subject = `topic ${name}`;
      const configs = described.get(name) ?? ErrorCode.UnknownServerError;
      if (typeof configs === 'number') {
        this.add('blocker', subject, `The source does not describe its configs: ${errorName(configs)}.`);
        continue;
      }
      const { config, losses } = mirroredConfig(configs, settings);
      for (const loss of losses) this.add('warning', subject, `${loss.name} does not carry over. ${loss.reason}`);
      for (const required of REQUIRED_CONFIGS.filter((each) => config[each] === undefined))
        this.add('blocker', subject, `The source gives no ${required} that can be used here.`);
      if (hasStableRouting(config))
        this.add(
          'warning',
          subject,
          'Keys keep their partitions, but cutovers do not carry over. Move an HTTP group only once it has read past every growth.',
        );
      const spec = toSpec(tenant, { ...withDefaults(name), numPartitions: partitions.length }, settings);
      if (ancestors.has(name))
        this.add('warning', subject, 'It was promoted from the topic here, so the mirror must be a reverse one.');
      else if (spec instanceof Refusal) this.add('blocker', subject, spec.message);
      else specs.push({ ...spec, config });
    }
    for (const [at, outcome] of (await parts.catalog.create(specs, 'rehearse')).entries())
      if (outcome instanceof Refusal) this.add('blocker', `topic ${specs[at]!.name}`, outcome.message);
  }

  /** The oldest batch shows whether the login may read, and is where an old message format would be. */
  private async checkRecords(topics: readonly NamedTopic[]): Promise<void> {
    const { client, parts } = this;
    const starts = await surveyOffsets(client, topics, Landmark.Earliest);
    const deadlineMs = parts.clock.monotonicMs() + SAMPLING_MS;
    for (const [at, { name: topic, partitions }] of topics.entries()) {
      if (parts.clock.monotonicMs() > deadlineMs)
        return this.add('warning', 'records', `There was no time to sample the last ${topics.length - at} topics.`);
      const silent = partitions.filter(({ partitionIndex: index }) => !starts.has(placeOf({ topic, index })));
      if (silent.length > 0 || partitions.length === 0) {
        this.add(
          'blocker',
          `topic ${topic}`,
          `${silent.length} partitions have no leader that can be reached from here.`,
        );
        continue;
      }
      const { leaderId, partitionIndex: index } = partitions[0]!;
      const offset = starts.get(placeOf({ topic, index }))!;
      const { errorCode, records } = await fetchOne(client, leaderId, { topic, index }, offset, 1);
      const isServed = errorCode === ErrorCode.None || errorCode === ErrorCode.OffsetOutOfRange;
      const flaw = isServed ? findRun(records, offset).flaw : `the source answers ${errorName(errorCode)}`;
      if (flaw !== undefined) this.add('blocker', `topic ${topic}`, `Its oldest batch cannot be copied: ${flaw}.`);
    }
  }

  private async checkGroups(names: ReadonlySet<string>): Promise<number> {
    const metadataMax = this.parts.settings['offset.metadata.max.bytes'];
    let count = 0;
    for (const { groupId, protocolType, isDenied, positions } of await readSourceGroups(this.client)) {
      const subject = `group ${groupId}`;
      if (isDenied) this.add('warning', subject, 'The login may not read its offsets.');
      if (!['', 'consumer'].includes(protocolType))
        this.add('warning', subject, `It is a ${protocolType} group, and only committed offsets carry over.`);
      const own = positions.filter(({ topic }) => names.has(topic));
      if (own.length === 0) continue;
      count++;
      const others = [...new Set(positions.map(({ topic }) => topic))].filter((topic) => !names.has(topic));
      if (others.length > 0)
        this.add('warning', subject, `It also reads topics that are not selected: ${some(others)}.`);
      if (!fitsIdLimit(groupId)) this.add('blocker', subject, 'Its id is too long.');
      if (own.some(({ metadata }) => metadata.length > metadataMax))
        this.add('blocker', subject, `An offset's metadata is longer than offset.metadata.max.bytes, ${metadataMax}.`);
    }
    return count;
  }

  private async checkRetries(names: readonly string[]): Promise<void> {
    for (const { groupId, topic, count } of await readWaiting(this.client, names))
      this.add(
        'warning',
        `group ${groupId}`,
        `Retries and dead letters would be left behind: ${count} of ${topic}. Settle them at the source first.`,
      );
  }

  private async checkAcls(): Promise<void> {
    const { client, terms, tenant, parts } = this;
    const { acls, faults } = await readSourceAcls(client, terms.topics);
    if (terms.acls !== true) {
      if (acls.length > 0)
        this.add('warning', 'ACLs', `The source has ${acls.length}. They are copied only on request.`);
      return;
    }
    for (const fault of new Set(faults)) this.add('blocker', 'ACLs', fault);
    for (const pitfall of new Set(acls.flatMap((acl) => pitfallOfAcl(acl, tenant) ?? [])))
      this.add('warning', 'ACLs', pitfall);
    const users = acls.flatMap(({ principal }) =>
      principal.startsWith(USER_PREFIX) ? principal.slice(USER_PREFIX.length) : [],
    );
    const known = parts.view.tenants.get(tenant)?.users;
    const unknown = [...new Set(users)].filter((user) => user !== WILDCARD && !known?.has(user));
    if (unknown.length > 0) this.add('warning', 'ACLs', `They name users that the tenant lacks: ${some(unknown)}.`);
  }

  private async checkFence(names: readonly string[]): Promise<boolean> {
    const linkages = await readLinkages(this.client, names);
    const [fenceable, owners] = [[...linkages.keys()], otherOwners(linkages)];
    if (owners.length > 0) this.add('warning', 'fence', `The source is fenced already, by ${some(owners)}.`);
    await setFences(this.client, fenceable, { owner: 'check', isFenced: true }, true);
    if (fenceable.length < names.length)
      this.add('warning', 'fence', 'The source cannot be fenced. Stop its producers before the promotion.');
    return fenceable.length > 0;
  }

  private async checkUsers(): Promise<void> {
    // An empty list asks for all, as null does. But Kafka never answers null if it has to refuse.
    const reply = await this.client.sendToAny(DescribeUserScramCredentials, { users: [] });
    const known = this.parts.view.tenants.get(this.tenant)?.users;
    const users = checked(DescribeUserScramCredentials.name, reply).results.filter(({ user }) => !known?.has(user));
    if (users.length > 0)
      this.add('warning', 'users', `Passwords cannot be read. Create: ${some(users.map(({ user }) => user))}.`);
  }

  private async checkQuotas(): Promise<void> {
    const reply = await this.client.sendToAny(DescribeClientQuotas, { components: [], strict: false });
    const count = checked(DescribeClientQuotas.name, reply).entries?.length ?? 0;
    if (count > 0) this.add('warning', 'quotas', `${count} client quotas are not copied. Here a quota is a tenant's.`);
  }

  private async checkTransactions(): Promise<void> {
    const { client } = this;
    const replies = await Promise.all([...client.brokers.keys()].map((id) => client.send(id, ListTransactions, {})));
    const ids = replies.flatMap((reply) => checked(ListTransactions.name, reply).transactionStates);
    if (ids.length === 0) return;
    const names = some(ids.map(({ transactionalId }) => transactionalId));
    this.add(
      'warning',
      'transactions',
      `Transactional ids start anew here, so their producers must restart: ${names}.`,
    );
  }
}
