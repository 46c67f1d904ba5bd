// Takes a promotion through its stages. Each is in the mirror's record before it is acted on, and every step can be
// repeated, so a new controller carries on where the last one was.
import {
  isCopy,
  type MirrorRecord,
  type Promotion,
  type PromotionOutcome,
  reviseMirror,
} from '../../control/mirror-records.js';
import type { TopicRecord } from '../../control/records.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicInfo } from '../../control/view.js';
import { operatorIn } from '../../tenancy/principal.js';
import type { Mirrors } from '../mirrors.js';
import { SourceError } from '../source/connection.js';
import { readWaiting } from '../source/fence.js';
import { readSourceGroups } from '../source/groups.js';
import { Landmark } from '../source/offsets.js';
import { orSourceError, placeOf, surveyOffsets } from '../source/survey.js';
import { selectTopics } from '../source/topics.js';
import type { CopyStatus } from '../status.js';
import { describeAclProblem, followAcls } from './acls.js';
import { fenceSource } from './fencing.js';
import type { Opener } from './opener.js';
import { type CutoverParts, some, STORE_TIMEOUT_MS, type Subject, topicsOf } from './parts.js';
import { describeContest, type Positions } from './positions.js';
import { activityIn, changesBetween, lossesOf, obstaclesIn, type Sighting } from './readiness.js';

/** How long a forced promotion gives a source that may be lost. */
const LAST_WORDS_MS = 3000;
/** A fence stops the source's producers, so it waits until the copy is no further behind than this. */
const FENCE_LAG_SECONDS = 5;

export interface PromoterTools {
  readonly mirrors: Mirrors;
  readonly positions: Positions;
  readonly opener: Opener;
}

export class Promoter {
  private quiet: { activity: Map<string, string>; sinceMs: number; changed: string[] } | undefined;

  constructor(
    private readonly parts: CutoverParts,
    private readonly tools: PromoterTools,
  ) {}

  /** Resolves to what the promotion waits for. Rejects with SourceError. */
  step(subject: Subject, promotion: Promotion): Promise<string[]> {
    if (promotion.stage === 'waiting') return this.wait(subject, promotion);
    return promotion.stage === 'halted' ? this.settle(subject, promotion) : this.open(subject, promotion);
  }

  private async wait(subject: Subject, promotion: Promotion): Promise<string[]> {
    if (promotion.isForced) return this.advance(subject, { ...promotion, stage: 'halted' });
    const { clock } = this.parts;
    const startMs = clock.monotonicMs();
    const sighting = await this.look(subject, await this.copiesOf(subject));
    const obstacles = obstaclesIn(sighting);
    const activity = activityIn(sighting);
    const changed = this.quiet && changesBetween(this.quiet.activity, activity);
    if (this.quiet === undefined || changed!.length > 0)
      this.quiet = { activity, sinceMs: clock.monotonicMs(), changed: changed ?? [] };
    const { sourcePlaces, places, copies } = sighting;
    const keepsUp = ({ state, secondsAtRisk }: CopyStatus) => state === 'copying' && secondsAtRisk < FENCE_LAG_SECONDS;
    const isWhole = sourcePlaces.length === places.length && copies.length === places.length;
    if (!isWhole || !copies.every(keepsUp)) obstacles.push('The copy has not caught up.');
    else {
      // Producers are not stopped for a promotion that waits for somebody to stop a consumer or to grant a right.
      const { contested } = await this.tools.positions.copy(subject, sighting.groups, copies, false);
      const aclProblem = await orSourceError(followAcls(this.parts, subject));
      const chores = [...describeContest(contested), ...describeAclProblem(aclProblem)];
      obstacles.push(...chores);
      if (chores.length === 0 && (await fenceSource(this.parts, subject)).state === 'now')
        this.quiet.sinceMs = clock.monotonicMs();
    }
    if (startMs - this.quiet.sinceMs < promotion.quietMs) {
      const { changed: names } = this.quiet;
      obstacles.push(`The source has not been quiet for long enough${names.length > 0 ? `: ${some(names)}` : ''}.`);
    }
    return obstacles.length > 0 ? obstacles : this.advance(subject, { ...promotion, stage: 'halted' });
  }

  private async settle(subject: Subject, promotion: Promotion): Promise<string[]> {
    const { clock } = this.parts;
    const copies = await this.copiesOf(subject);
    const restless = unsettled(this.placesOf(subject), copies);
    if (restless.length > 0) return [`Not yet at rest here: ${some(restless)}.`];
    const { isForced } = promotion;
    const patience = isForced ? clock.after(LAST_WORDS_MS, () => subject.client.close()) : undefined;
    const fence = await orSourceError(fenceSource(this.parts, subject));
    const sighting = await orSourceError(this.look(subject, copies));
    const aclProblem = await orSourceError(followAcls(this.parts, subject));
    const names = topicsOf(this.parts.view, subject).map(({ name }) => name);
    const waiting = await orSourceError(readWaiting(subject.client, names));
    patience?.cancel();
    const isLost = sighting instanceof SourceError;
    const obstacles = isLost ? [] : obstaclesIn(sighting);
    const problems = [fence, sighting, waiting].flatMap((each) => (each instanceof SourceError ? each.message : []));
    problems.push(...describeAclProblem(aclProblem));
    if (!isForced) {
      if (isLost || problems.length > 0) return problems;
      // The source may have moved on before the copy halted. A new controller has not seen it quiet.
      const isQuiet =
        this.quiet !== undefined && changesBetween(this.quiet.activity, activityIn(sighting)).length === 0;
      if (obstacles.length > 0 || !isQuiet) return this.advance(subject, { ...promotion, stage: 'waiting' });
    }

    const groups = isLost ? [] : sighting.groups;
    const { moved, contested, failed } = await this.tools.positions.copy(subject, groups, copies, true);
    if (failed.length > 0 && !isForced) return [`Cannot copy the offsets of groups: ${some(failed)}.`];
    if (contested.length > 0 && !isForced) return this.advance(subject, { ...promotion, stage: 'waiting' });
    const { state: fencing, rivals } = fence instanceof SourceError ? { state: 'impossible', rivals: [] } : fence;
    const active = groups.filter(({ hasMembers, positions }) => hasMembers && positions.length > 0);
    const denied = groups.filter(({ isDenied }) => isDenied).map(({ groupId }) => groupId);
    const isAllKnown = !isLost && denied.length === 0 && !groups.some(({ isUnstable }) => isUnstable);
    const remarks: [string, readonly string[]][] = [
      ['These groups have read here already, and go on from their own positions', moved],
      ['These groups are reading here, did not get their final offsets, and may repeat or miss records', contested],
      [
        'These retries and dead letters stay at the source, and will not be delivered here',
        waiting instanceof SourceError
          ? []
          : waiting.map((each) => `${each.count} of ${each.topic} for ${each.groupId}`),
      ],
      ['Another copy may be taking writes too, since the source is also fenced by', rivals],
      ['The final offsets of these groups were not copied', failed],
      ['These groups still have members at the source', active.map(({ groupId }) => groupId)],
      ['The login may not read these groups', denied],
    ];
    const outcome: PromotionOutcome = {
      atMs: clock.wallMs(),
      isSourceFenced: fencing !== 'impossible',
      hasFinalOffsets: isAllKnown && failed.length + contested.length === 0,
      ...lossesOf(copies, isLost ? new Map() : sighting.sourceEnds),
      notes: [
        ...new Set(problems),
        ...obstacles,
        ...remarks.filter(([, list]) => list.length > 0).map(([what, list]) => `${what}: ${some(list)}.`),
      ],
    };
    return this.advance(subject, { ...promotion, stage: 'opening', outcome });
  }

  private async open(subject: Subject, promotion: Promotion): Promise<string[]> {
    const { view, catalog, audit } = this.parts;
    const due = topicsOf(view, subject).filter(({ record }) => isCopy(record));
    if (due.length > 0) {
      const copies = await this.copiesOf(subject);
      const restless = unsettled(placesIn(due), copies);
      if (restless.length > 0) return [`Not yet at rest here: ${some(restless)}.`];
      const ends = new Map(copies.map((copy) => [placeOf(copy), copy.endOffset]));
      const promote = (topic: TopicInfo) => (record: TopicRecord) => {
        if (!isCopy(record) || record.mirror!.mirrorId !== subject.record.id) return record;
        const promotedAt = placesIn([topic]).map((place) => ends.get(place) ?? 0);
        return { mirror: { ...record.mirror!, isPromoted: true, promotedAt } };
      };
      const outcomes = await Promise.all(due.map((topic) => catalog.relink([topic], promote(topic), STORE_TIMEOUT_MS)));
      const refusal = outcomes.flat().find((outcome) => outcome instanceof Refusal);
      if (refusal !== undefined) return [refusal.message];
    }
    const closed = await this.tools.opener.open(subject);
    if (closed.length > 0) return [`Not yet writable: ${some(closed)}.`];
    await this.parts.syncPeers();
    const waits = await this.advance(subject, { ...promotion, stage: 'done' });
    if (waits.length === 0 && promotion.stage !== 'done')
      audit.record(operatorIn(subject.tenant), 'mirror promoted', { mirror: subject.name, ...promotion.outcome });
    return waits;
  }

  private async copiesOf({ tenant, name }: Subject): Promise<readonly CopyStatus[]> {
    return (await this.tools.mirrors.report(tenant, name)).partitions;
  }

  private placesOf(subject: Subject): string[] {
    return placesIn(topicsOf(this.parts.view, subject));
  }

  private async look(subject: Subject, copies: readonly CopyStatus[]): Promise<Sighting> {
    const { client, record } = subject;
    const listed = (await client.metadata(null)).topics;
    const names = new Set(topicsOf(this.parts.view, subject).map(({ name }) => name));
    // A copy stays one when the pattern is narrowed.
    for (const { name } of selectTopics(listed, record.topics)) names.add(name);
    const topics = selectTopics(listed, '.*').filter(({ name }) => names.has(name));
    const groups = await readSourceGroups(client, true);
    return {
      sourcePlaces: topics.flatMap(({ name: topic, partitions }) =>
        partitions.map((_, index) => placeOf({ topic, index })),
      ),
      sourceEnds: await surveyOffsets(client, topics, Landmark.Latest),
      groups: groups.map((group) => ({ ...group, positions: group.positions.filter(({ topic }) => names.has(topic)) })),
      places: this.placesOf(subject),
      copies,
    };
  }

  /** Does nothing if the promotion has been changed or cancelled meanwhile. */
  private async advance({ tenant, name, record }: Subject, next: Promotion): Promise<string[]> {
    const isAsSeen = (now: MirrorRecord | undefined): now is MirrorRecord =>
      now?.id === record.id && JSON.stringify(now.promotion) === JSON.stringify(record.promotion);
    const outcome = await reviseMirror(this.parts, tenant, name, (now) =>
      isAsSeen(now) ? { ...now, promotion: next, isHalted: next.stage !== 'waiting' } : now,
    );
    return outcome instanceof Refusal ? [outcome.message] : [];
  }
}

export function placesIn(topics: readonly TopicInfo[]): string[] {
  return topics.flatMap(({ name: topic, partitions }) => partitions.map(({ index }) => placeOf({ topic, index })));
}

/** Once a leader has halted and has committed all that it appended, no election can move the partition's end. */
function unsettled(places: readonly string[], copies: readonly CopyStatus[]): string[] {
  const isAtRest = ({ state, endOffset, appendedOffset }: CopyStatus): boolean =>
    (state === 'halted' || state === 'stopped') && endOffset === appendedOffset;
  const resting = new Set(copies.filter(isAtRest).map(placeOf));
  return places.filter((place) => !resting.has(place));
}
