import { ZERO_UUID } from '../../../wire/codec.js';
import { resolveTopicConfig } from '../../config/topic-config.js';
import type { PartitionInfo, TopicInfo } from '../../control/view.js';
import { nextTurn, sleep } from '../../platform/clock.js';
import { type CutoverParts, type Subject, topicsOf } from '../cutover/parts.js';
import type { Positions } from '../cutover/positions.js';
import { SourceError } from '../source/connection.js';
import { readSourceGroups } from '../source/groups.js';
import { Landmark } from '../source/offsets.js';
import { orSourceError, placeOf, surveyOffsets } from '../source/survey.js';
import { type NamedTopic, selectTopics } from '../source/topics.js';
import type { CursorHost } from './cursor.js';
import { judgePosition, type Span } from './groups.js';
import { verifyPartition } from './partition.js';
import { type CopySides, sourceSide } from './sides.js';

const PARTITIONS_AT_ONCE = 4;
/** Covers an election on either side, and a copy that is this far behind. */
const PATIENCE_MS = 30_000;
const RETRY_MS = 200;
const TURN_MS = 4;
const LISTED_MAX = 200;
/** A verification that nobody asks about for this long is given up. */
const UNWATCHED_MS = 60_000;

export interface Discrepancy {
  /** `unverified` is what could not be compared. */
  readonly kind: 'different' | 'unverified';
  readonly topic: string | null;
  readonly partition: number | null;
  readonly offset: number | null;
  readonly group: string | null;
  readonly message: string;
}

export interface VerificationReport {
  readonly id: string;
  state: 'running' | 'passed' | 'failed';
  partitions: number;
  partitionsDone: number;
  records: number;
  positions: number;
  /** Of groups that have gone on reading here. */
  movedPositions: number;
  discrepancyCount: number;
  /** The first of them. */
  readonly discrepancies: Discrepancy[];
}

const NOWHERE = { topic: null, partition: null, offset: null, group: null };

/** One run of `verify`. It lives in the memory of the node that was asked. */
export class Verification implements CursorHost {
  private readonly report: VerificationReport;
  private watchedMs: number;
  private breathedMs = 0;

  constructor(
    private readonly parts: CutoverParts,
    private readonly tools: { readonly positions: Positions; readonly sides: CopySides },
    readonly subject: Subject,
    id: string,
  ) {
    const counts = { partitions: 0, partitionsDone: 0, records: 0, positions: 0, movedPositions: 0 };
    this.report = { id, state: 'running', ...counts, discrepancyCount: 0, discrepancies: [] };
    this.watchedMs = parts.clock.monotonicMs();
  }

  get isAbandoned(): boolean {
    return this.parts.isStopped() || this.parts.clock.monotonicMs() - this.watchedMs > UNWATCHED_MS;
  }

  get isRunning(): boolean {
    return this.report.state === 'running';
  }

  look(): VerificationReport {
    this.watchedMs = this.parts.clock.monotonicMs();
    return this.report;
  }

  async run(): Promise<void> {
    const { report, subject, parts } = this;
    try {
      await this.compare();
    } catch (error) {
      // Whatever a source sends, it must not stop the node.
      if (!(error instanceof SourceError)) parts.logger.error({ err: error }, 'a verification failed');
      this.add({ ...NOWHERE, kind: 'unverified', message: (error as Error).message });
    }
    subject.client.close();
    report.state = report.discrepancyCount === 0 ? 'passed' : 'failed';
  }

  async persist<Value>(attempt: () => Promise<Value>): Promise<Value> {
    const { clock } = this.parts;
    for (const deadlineMs = clock.monotonicMs() + PATIENCE_MS; ; await sleep(clock, RETRY_MS)) {
      if (this.isAbandoned || !this.isRunning) throw new SourceError('the verification was abandoned');
      const outcome = await orSourceError(attempt());
      if (!(outcome instanceof SourceError)) return outcome;
      if (clock.monotonicMs() > deadlineMs) throw outcome;
    }
  }

  async breathe(): Promise<void> {
    const { clock } = this.parts;
    if (clock.monotonicMs() - this.breathedMs < TURN_MS) return;
    await nextTurn(clock);
    this.breathedMs = clock.monotonicMs();
  }

  private add(discrepancy: Discrepancy): void {
    if (this.report.discrepancyCount++ < LISTED_MAX) this.report.discrepancies.push(discrepancy);
  }

  private async compare(): Promise<void> {
    const { parts, subject, report } = this;
    const listed = (await this.persist(() => subject.client.metadata(null))).topics;
    const sources = new Map(selectTopics(listed, '.*').map((topic) => [topic.name, topic]));
    const topics = topicsOf(parts.view, subject);
    const names = new Set(topics.map(({ name }) => name));
    const differ = (topic: string, message: string): void =>
      this.add({ ...NOWHERE, kind: 'different', topic, message });
    for (const { name } of selectTopics(listed, subject.record.topics))
      if (!names.has(name)) differ(name, 'The topic is not mirrored.');
    const pairs = topics.flatMap((topic): [TopicInfo, NamedTopic][] => {
      const source = sources.get(topic.name);
      const { sourceTopicId, promotedAt } = topic.record.mirror!;
      if (source === undefined || ![source.topicId, ZERO_UUID].includes(sourceTopicId)) {
        differ(topic.name, 'The source no longer has the topic that was copied.');
        return [];
      }
      const count = (promotedAt ?? topic.partitions).length;
      if (source.partitions.length !== count)
        differ(topic.name, `The source has ${source.partitions.length} partitions, and the copy ${count}.`);
      return [[topic, source]];
    });
    if (topics.length === 0) this.add({ ...NOWHERE, kind: 'unverified', message: 'The mirror has no topics.' });
    const queue = pairs.flatMap(([topic, source]) =>
      source.partitions.flatMap(({ partitionIndex, leaderId }) => {
        const partition = topic.partitions[partitionIndex];
        return partition === undefined ? [] : { partition, leaderId };
      }),
    );
    report.partitions = queue.length;
    const work = async (): Promise<void> => {
      for (let next; (next = queue.pop()); report.partitionsDone++)
        await this.comparePartition(next.partition, next.leaderId);
    };
    await Promise.all(Array.from({ length: PARTITIONS_AT_ONCE }, work));
    await this.compareGroups(pairs.map(([, source]) => source));
  }

  private async comparePartition(partition: PartitionInfo, leaderId: number): Promise<void> {
    const { name: topic, record } = partition.topic;
    const { index } = partition;
    const outcome = await orSourceError(
      verifyPartition({
        source: sourceSide(this.subject.client, { topic, index }, leaderId),
        copy: this.tools.sides.of(partition),
        mayBeCompacted: resolveTopicConfig(record.config, this.parts.settings).isCompacted,
        promotedAt: record.mirror?.promotedAt && (record.mirror.promotedAt[index] ?? 0),
        host: this,
        onCompared: (count) => (this.report.records += count),
      }),
    );
    const place = { ...NOWHERE, topic, partition: index };
    if (outcome instanceof SourceError) this.add({ ...place, kind: 'unverified', message: outcome.message });
    else for (const difference of outcome) this.add({ ...place, kind: 'different', ...difference });
  }

  /** A position that moves at the source is right if the copy reaches one that the source has had since the start. */
  private async compareGroups(sources: readonly NamedTopic[]): Promise<void> {
    const { subject, report, tools } = this;
    const { clock, view } = this.parts;
    const names = new Set(sources.map(({ name }) => name));
    const deadlineMs = clock.monotonicMs() + PATIENCE_MS;
    /** By group and place, those still to be judged. */
    const spans = new Map<string, Span>();
    for (let isFirst = true; isFirst || spans.size > 0; isFirst = false) {
      if (!isFirst) await sleep(clock, RETRY_MS);
      const isLast = clock.monotonicMs() > deadlineMs;
      const groups = await this.persist(() => readSourceGroups(subject.client));
      const ends = await surveyOffsets(subject.client, sources, Landmark.Latest);
      const seen = new Set<string>();
      for (const { groupId: group, positions: all, isDenied } of groups) {
        if (isDenied && isFirst)
          this.add({ ...NOWHERE, kind: 'unverified', group, message: 'The login may not read it.' });
        const keyOf = (position: (typeof all)[number]): string => `${placeOf(position)}/${group}`;
        const positions = all.filter((each) => (isFirst ? names.has(each.topic) : spans.has(keyOf(each))));
        const holdings = await this.persist(async () => {
          const holding = await tools.positions.read(subject, group, positions);
          if (holding === undefined) throw new SourceError(`group ${group} has no coordinator here`);
          return holding;
        });
        for (const [at, position] of positions.entries()) {
          const { topic, index: partition, offset, metadata } = position;
          const key = keyOf(position);
          const { least = offset, most = offset } = spans.get(key) ?? {};
          const span = { least: Math.min(least, offset), most: Math.max(most, offset), metadata };
          const isPromoted = view.topic(subject.tenant, topic)?.record.mirror?.isPromoted === true;
          const sourceEndOffset = ends.get(placeOf(position)) ?? Infinity;
          const { held, isRead } = holdings[at]!;
          const verdict = judgePosition(held, span, { isRead, isPromoted, sourceEndOffset });
          if (verdict === 'pending' && !isLast) {
            spans.set(key, span);
            seen.add(key);
          } else if (verdict === 'equal') report.positions++;
          else if (verdict === 'moved') report.movedPositions++;
          else {
            const here = held?.offset === offset ? 'has other metadata' : `is at ${held?.offset ?? 'no offset'}`;
            const message = `The group is at ${offset} at the source, and ${here} here.`;
            this.add({ kind: 'different', topic, partition, offset, group, message });
          }
        }
      }
      for (const key of spans.keys()) if (!seen.has(key)) spans.delete(key);
    }
  }
}
