import { isDeepStrictEqual } from 'node:util';
import { ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { mirroredConfig, type SourceConfig } from '../config/mirrored-config.js';
import { hasStableRouting } from '../config/topic-config.js';
import { settingsInForce } from '../control/dynamic-configs.js';
import type { Membership } from '../control/membership.js';
import { epochFloorAbove, isCopy } from '../control/mirror-records.js';
import { Refusal } from '../control/refusal.js';
import type { TopicInfo } from '../control/view.js';
import { toSpec, withDefaults } from '../service/topic-requests.js';
import type { CopierParts, MirrorSite } from './copier.js';
import { readLinkages } from './source/fence.js';
import { describeSourceConfigs, type NamedTopic, selectTopics, TOPICS_PER_REQUEST } from './source/topics.js';
import type { MirrorReport } from './status.js';

const STORE_TIMEOUT_MS = 5000;
/** Leaves room for the epochs of a copy within 31 bits. */
const SOURCE_EPOCH_MAX = 2_000_000_000;
/** Without these, the copy would get this cluster's defaults, and could delete what the source keeps. */
export const REQUIRED_CONFIGS = ['retention.ms', 'cleanup.policy'];

export interface TopicFollowerParts extends Pick<CopierParts, 'view' | 'catalog' | 'settings' | 'logger' | 'faults'> {
  readonly nodeId: number;
  readonly membership: Membership;
}

/** On the controller, makes a mirror's topics, partitions and configs those of the source. It keeps no state that matters. */
export class TopicFollower {
  private readonly problemsByTopic = new Map<string | null, string>();
  /** Copies take turns to have their configs compared. */
  private configCursor = 0;

  constructor(
    private readonly parts: TopicFollowerParts,
    private readonly site: MirrorSite,
  ) {}

  get problems(): MirrorReport['problems'] {
    return Array.from(this.problemsByTopic, ([topic, message]) => ({ topic, message }));
  }

  async review(): Promise<void> {
    if (this.site.isHalted || this.parts.membership.controllerId() !== this.parts.nodeId)
      return this.problemsByTopic.clear();
    try {
      await this.follow();
      this.note(null, undefined);
    } catch (error) {
      this.note(null, this.parts.faults.explain(this.site, error));
    }
  }

  private async follow(): Promise<void> {
    const { site, problemsByTopic } = this;
    const listed = selectTopics((await site.client.metadata(null)).topics, site.record.topics);
    const names = new Set(listed.map(({ name }) => name));
    for (const name of problemsByTopic.keys()) if (name !== null && !names.has(name)) problemsByTopic.delete(name);
    const usable = listed.filter((source) => this.isUsable(source));
    const lags = ({ name, partitions }: NamedTopic): boolean =>
      (this.topicNamed(name)?.partitions.length ?? 0) < partitions.length;
    if (this.configCursor >= usable.length) this.configCursor = 0;
    const turn = usable.slice(this.configCursor, (this.configCursor += TOPICS_PER_REQUEST));
    const due = [...new Set([...usable.filter(lags), ...turn])];
    for (let at = 0; at < due.length && !site.isHalted; at += TOPICS_PER_REQUEST) {
      const sources = due.slice(at, at + TOPICS_PER_REQUEST);
      const configs = await describeSourceConfigs(
        site.client,
        sources.map(({ name }) => name),
      );
      const explain = (error: unknown): string => this.parts.faults.explain(site, error);
      await Promise.all(
        sources.map(async (source) =>
          this.note(source.name, await this.followOne(source, configs.get(source.name)).catch(explain)),
        ),
      );
    }
  }

  private topicNamed(name: string): TopicInfo | undefined {
    return this.parts.view.topic(this.site.tenant, name);
  }

  private isUsable({ name, errorCode, topicId, partitions }: NamedTopic): boolean {
    const record = this.topicNamed(name)?.record;
    const link = record?.mirror;
    const refuse = (problem: string | undefined): false => {
      this.note(name, problem);
      return false;
    };
    if (record !== undefined && link?.mirrorId !== this.site.record.id)
      return refuse('A topic of this name exists here, and is no copy made by this mirror. It is left alone.');
    if (link?.isPromoted === true) return refuse(undefined);
    if (errorCode !== ErrorCode.None) return refuse(`The source answers ${errorName(errorCode)}.`);
    if (partitions.some(({ leaderEpoch }) => leaderEpoch > SOURCE_EPOCH_MAX))
      return refuse("The source's leader epochs are too high.");
    // The partitions of a topic that was created again stop, and say so themselves.
    return link === undefined || [topicId, ZERO_UUID].includes(link.sourceTopicId) || refuse(undefined);
  }

  /** Resolves to what stands in the way. */
  private async followOne(
    source: NamedTopic,
    configs: SourceConfig[] | number | undefined,
  ): Promise<string | undefined> {
    const { view, catalog } = this.parts;
    const { site } = this;
    if (typeof configs !== 'object')
      return `The source does not describe its configs: ${errorName(configs ?? ErrorCode.UnknownServerError)}.`;
    if (site.isHalted || !this.isUsable(source)) return this.problemsByTopic.get(source.name);
    const settings = settingsInForce(view, this.parts.settings);
    const topic = this.topicNamed(source.name);
    const { config } = mirroredConfig(configs, settings, topic?.record.config);
    const missing = REQUIRED_CONFIGS.find((name) => config[name] === undefined);
    if (missing !== undefined) return `The source gives no ${missing} that can be used here.`;
    const partitionCount = source.partitions.length;
    const outcomes: unknown[] = [];
    if (topic === undefined) {
      const spec = toSpec(site.tenant, { ...withDefaults(source.name), numPartitions: partitionCount }, settings);
      if (spec instanceof Refusal) return spec.message;
      const epoch = source.partitions.reduce((highest, { leaderEpoch }) => Math.max(highest, leaderEpoch), 0);
      const epochFloor = epochFloorAbove(epoch);
      const mirror = { name: site.name, mirrorId: site.record.id, sourceTopicId: source.topicId, epochFloor };
      const linkages = hasStableRouting(config) ? await readLinkages(site.client, [source.name]) : undefined;
      if (site.isHalted) return undefined;
      const keySeed = linkages?.get(source.name)?.keySeed;
      if (linkages?.size === 0) return 'The source does not say how its keys are routed.';
      outcomes.push(...(await catalog.create([{ ...spec, config, mirror, keySeed }], STORE_TIMEOUT_MS)));
    } else {
      if (!isDeepStrictEqual(config, topic.record.config)) {
        const revise = (before: typeof config): typeof config =>
          isCopy(topic.record) ? mirroredConfig(configs, settings, before).config : before;
        outcomes.push(...(await catalog.reconfigure([{ target: topic, revise }], STORE_TIMEOUT_MS)));
      }
      if (topic.partitions.length < partitionCount && isCopy(topic.record))
        outcomes.push(...(await catalog.grow([{ topic, partitionCount, placement: undefined }], STORE_TIMEOUT_MS)));
    }
    return outcomes.find((outcome) => outcome instanceof Refusal)?.message;
  }

  private note(topic: string | null, problem: string | undefined): void {
    const { tenant, name: mirror, isHalted } = this.site;
    if (problem === undefined || isHalted) return void this.problemsByTopic.delete(topic);
    if (problem !== this.problemsByTopic.get(topic))
      this.parts.logger.warn({ tenant, mirror, topic, problem }, 'a mirror cannot follow its source');
    this.problemsByTopic.set(topic, problem);
  }
}
