import { ErrorCode, errorName } from '../../../wire/errors.js';
import { Refusal } from '../../control/refusal.js';
import { partitionOfGroup } from '../../coordinator/groups/partitioner.js';
import { placeOf } from '../../coordinator/groups/pending-offsets.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import { STEP_RECORDS } from '../../coordinator/retries/context.js';
import { type PermitRequest, Permits } from '../../coordinator/retries/permits.js';
import type { Redrive, RetryRecord } from '../../coordinator/retries/records.js';
import { isInScope, redriving, remainderOf, type Selection } from '../../coordinator/retries/scopes.js';
import type { RetryStore } from '../../coordinator/retries/store.js';
import { sleep } from '../../platform/clock.js';
import type { Procedure } from '../../replication/calls.js';
import type { Principal } from '../../tenancy/principal.js';
import type { DeadLetterParts, DeadLetterService, Extent, Filter } from './dead-letters.js';
import { isRefused } from './failures.js';
import { type GroupCall, onCoordinator, type Outcome } from './forwarding.js';
import { isoTime } from './shapes.js';

const STEP_MS = 100;
const PERMIT_TIMEOUT_MS = 2000;
/** For each group: of those that are running or paused, and of those that are remembered once they have ended. */
const REDRIVES_MAX = 20;
/** A shadow keeps a cursor for each, in one record. */
const SHADOW_PARTITIONS_MAX = 5000;

const NO_SUCH_REDRIVE = new Refusal(ErrorCode.ResourceNotFound, 'The group has no redrive with this id.');

export interface RedriveRequest extends Filter {
  /** Chosen by the caller or its door, so that a repeated request starts no second redrive. */
  readonly id: string;
  readonly dryRun: boolean;
  readonly shadow?: string | undefined;
  readonly rate?: number | undefined;
  readonly partitionRate?: number | undefined;
}

export interface RedriveReport {
  readonly id: string;
  readonly state: Redrive['state'];
  readonly shadow: string | null;
  readonly rate: number;
  readonly partitionRate: number;
  readonly startedAt: string;
  readonly total: number;
  readonly done: number;
  /** Why its last step failed. It keeps trying. */
  readonly error: string | null;
}

export type RedriveStart = RedriveReport | (Extent & { readonly dryRun: true });
type Change = { readonly id: string; readonly state: 'running' | 'paused' | 'cancelled' };

/** A redrive is a record in the group's log, and whichever node coordinates the group carries it on. */
export class RedriveService {
  readonly start: GroupCall<RedriveRequest, RedriveStart>;
  readonly list: GroupCall<{ readonly id?: string }, { redrives: RedriveReport[] }>;
  readonly change: GroupCall<Change, RedriveReport>;
  private readonly askPermits: Procedure<PermitRequest, number[]>;
  private readonly running = new Set<string>();
  /** By the state that the failed step started from. */
  private readonly errors = new WeakMap<Redrive, string>();

  constructor(
    private readonly parts: DeadLetterParts,
    private readonly deadLetters: DeadLetterService,
  ) {
    const { settings } = parts.retries.desk.parts;
    const permits = new Permits(
      settings['redrive.tenant.records.per.second'],
      settings['redrive.partition.records.per.second'],
    );
    this.askPermits = parts.calls.define('retries.permits', (request: PermitRequest) =>
      Promise.resolve(permits.grant(request, STEP_RECORDS, parts.clock.monotonicMs())),
    );
    this.start = onCoordinator(parts, 'retries.redrive', 'Read', this.startHere.bind(this));
    this.list = onCoordinator(parts, 'retries.redrives', 'Read', (_, key, { id }) => this.listHere(key, id));
    this.change = onCoordinator(parts, 'retries.change', 'Read', this.changeHere.bind(this));
  }

  /** Carries a redrive on until it stops or a step fails, unless that is being done already. */
  async run(store: RetryStore, key: GroupKey, redriveId: string): Promise<void> {
    const name = JSON.stringify([key.tenant, key.groupId, redriveId]);
    const current = (): Redrive | undefined => {
      const redrive = store.groups.get(key)?.redrives.get(redriveId);
      return redrive?.state === 'running' && this.parts.retries.desk.peek(key)?.store === store ? redrive : undefined;
    };
    let redrive = current();
    if (redrive === undefined || this.running.has(name)) return;
    this.running.add(name);
    const remainder = remainderOf(store, key, redrive);
    for (; redrive !== undefined; redrive = current()) {
      const errorCode = await this.step(store, key, redriveId, redrive, remainder);
      if (errorCode !== ErrorCode.None) this.errors.set(redrive, errorName(errorCode));
      await sleep(this.parts.clock, errorCode === ErrorCode.None ? STEP_MS : 10 * STEP_MS);
    }
    this.running.delete(name);
  }

  private async step(
    store: RetryStore,
    key: GroupKey,
    redriveId: string,
    redrive: Redrive,
    remainder: Selection,
  ): Promise<ErrorCode> {
    const { retries, topics, router } = this.parts;
    const { desk } = retries;
    const { scope, frozenAt, shadowTopicId, recordsPerSecond, partitionRecordsPerSecond } = redrive;
    const lanes = [...remainder.keys()].slice(0, STEP_RECORDS);
    const wants = lanes.map((lane) => [placeOf(lane), remainder.get(lane)!.length] as const);
    const keeper = router.leaderOf(
      router.partitions()[partitionOfGroup({ ...key, groupId: '' }, router.partitions().length)],
    );
    const request = {
      tenant: key.tenant,
      redriveId: `${key.tenant}/${key.groupId}/${redriveId}`,
      recordsPerSecond,
      partitionRecordsPerSecond,
      wants,
    };
    const permits = keeper && (await this.askPermits(keeper.nodeId, request, PERMIT_TIMEOUT_MS));
    if (permits === undefined) return ErrorCode.CoordinatorNotAvailable;
    const taken: Selection = new Map(
      lanes.flatMap((lane, at) =>
        permits[at] === 0 ? [] : [[lane, remainder.get(lane)!.slice(0, permits[at])] as const],
      ),
    );
    if (taken.size === 0 && remainder.size > 0) return ErrorCode.None;

    const shadow = shadowTopicId === null ? null : desk.parts.view.topicById(key.tenant, shadowTopicId);
    if (shadow === undefined) return ErrorCode.UnknownTopicOrPartition;
    for (const [lane, entries] of taken) {
      const inScope = entries.filter((entry) => isInScope(lane, entry, scope, frozenAt));
      const errorCode =
        shadow === null || inScope.length === 0 ? ErrorCode.None : await topics.copy(lane, inScope, shadow, false);
      if (errorCode !== ErrorCode.None) return errorCode;
    }
    return desk.write<ErrorCode>(key, (bench) => {
      const latest = store.groups.get(key)?.redrives.get(redriveId);
      if (bench.store !== store || latest === undefined) return { records: [], reply: ErrorCode.NotCoordinator };
      // Copies have been made, and are counted even if the redrive was stopped meanwhile.
      if (latest.state !== 'running' && shadow === null) return { records: [], reply: ErrorCode.None };
      const records: RetryRecord[] = [];
      const cursors = { ...latest.cursors };
      let count = 0;
      for (const [lane, entries] of taken) {
        const inScope = entries.filter((entry) => isInScope(lane, entry, scope, frozenAt));
        count += inScope.length;
        if (shadow === null) records.push(...inScope.map((entry) => redriving(bench, lane, entry)));
        else cursors[placeOf(lane)] = entries.at(-1)!.offset;
        // To the back of the line, so that partitions take turns.
        const rest = remainder.get(lane)!.slice(entries.length);
        remainder.delete(lane);
        if (rest.length > 0) remainder.set(lane, rest);
      }
      bench.events.count(key, shadow === null ? 'redriven' : 'shadowed', count);
      const progress = {
        done: latest.done + count,
        ...(remainder.size === 0 ? { state: 'done' as const, cursors: {} } : { cursors }),
      };
      records.push({ kind: 'redrive', key, redriveId, value: { ...latest, ...progress } });
      return { records, reply: ErrorCode.None };
    });
  }

  private async startHere(
    principal: Principal,
    key: GroupKey,
    request: RedriveRequest,
  ): Promise<Outcome<RedriveStart>> {
    const { retries, access, audit, topics, syncView } = this.parts;
    const { view, settings } = retries.desk.parts;
    const { id: redriveId, dryRun, shadow, rate, partitionRate, ...filter } = request;
    const denial = shadow === undefined ? undefined : access.check(principal, 'Write', 'Topic', shadow);
    if (denial !== undefined) return denial;
    if (shadow !== undefined && view.topic(key.tenant, shadow) === undefined) await syncView();
    const shadowTopicId = shadow === undefined ? null : view.topic(key.tenant, shadow)?.topicId;
    if (shadowTopicId === undefined)
      return new Refusal(ErrorCode.UnknownTopicOrPartition, 'The shadow topic does not exist.');
    if (shadow !== undefined && view.topic(key.tenant, shadow)!.record.config['key.routing'] === 'stable')
      return new Refusal(
        ErrorCode.InvalidRequest,
        'Copies keep their partitions, so a shadow cannot have key.routing=stable.',
      );
    const chosen = await this.deadLetters.choose(principal, key, filter, 'refused');
    if (isRefused(chosen)) return chosen;
    const { scope, frozenAt, selection } = chosen;
    if ([...selection.keys()].some((lane) => lane.topicId === shadowTopicId))
      return new Refusal(
        ErrorCode.InvalidRequest,
        'A shadow cannot be the topic itself, as every group would read the copies.',
      );
    if (shadowTopicId !== null && selection.size > SHADOW_PARTITIONS_MAX)
      return new Refusal(
        ErrorCode.InvalidRequest,
        `A shadow redrive can cover ${SHADOW_PARTITIONS_MAX} partitions. Narrow it.`,
      );
    const extent = this.deadLetters.extentOf(selection);
    if (dryRun) return { dryRun, ...extent };
    await Promise.all(Array.from(selection.keys(), (lane) => topics.publish(lane)));
    const outcome = await retries.desk.write<RedriveReport | Refusal>(key, ({ store }) => {
      const known = [...(store.groups.get(key)?.redrives ?? [])].sort(([, a], [, b]) => b.startedAtMs - a.startedAtMs);
      const same = known.find(([id]) => id === redriveId);
      if (same !== undefined) return { records: [], reply: this.reportOf(key, ...same) };
      const ended = known.filter(([, { state }]) => state === 'done' || state === 'cancelled');
      if (known.length - ended.length >= REDRIVES_MAX) {
        const message = `The group has ${REDRIVES_MAX} redrives that are running or paused. Cancel one.`;
        return { records: [], reply: new Refusal(ErrorCode.PolicyViolation, message) };
      }
      const value: Redrive = {
        scope,
        frozenAt,
        shadowTopicId,
        recordsPerSecond: Math.min(rate ?? Infinity, settings['redrive.tenant.records.per.second']),
        partitionRecordsPerSecond: Math.min(
          partitionRate ?? Infinity,
          settings['redrive.partition.records.per.second'],
        ),
        state: extent.total === 0 ? 'done' : 'running',
        startedAtMs: this.parts.clock.wallMs(),
        total: extent.total,
        done: 0,
        cursors: {},
      };
      const forgotten = ended
        .slice(REDRIVES_MAX - 1)
        .map(([id]): RetryRecord => ({ kind: 'redrive', key, redriveId: id, value: null }));
      return {
        records: [...forgotten, { kind: 'redrive', key, redriveId, value }],
        reply: this.reportOf(key, redriveId, value),
      };
    });
    const details = { group: key.groupId, redriveId, ...filter, key: undefined, shadow, total: extent.total };
    if (!isRefused(outcome)) audit.record(principal, 'redrive started', details);
    return outcome;
  }

  private listHere(key: GroupKey, wantedId: string | undefined): Promise<Outcome<{ redrives: RedriveReport[] }>> {
    return this.parts.retries.desk.read<{ redrives: RedriveReport[] } | Refusal>(key, ({ store }) => {
      const redrives = [...(store.groups.get(key)?.redrives ?? [])]
        .filter(([id]) => (wantedId ?? id) === id)
        .sort(([, a], [, b]) => a.startedAtMs - b.startedAtMs)
        .map(([id, redrive]) => this.reportOf(key, id, redrive));
      return wantedId !== undefined && redrives.length === 0 ? NO_SUCH_REDRIVE : { redrives };
    });
  }

  private async changeHere(
    principal: Principal,
    key: GroupKey,
    { id, state }: Change,
  ): Promise<Outcome<RedriveReport>> {
    const { retries, audit } = this.parts;
    let isChanged = false;
    const outcome = await retries.desk.write<RedriveReport | Refusal>(key, ({ store }) => {
      const redrive = store.groups.get(key)?.redrives.get(id);
      if (redrive === undefined) return { records: [], reply: NO_SUCH_REDRIVE };
      if (redrive.state === state || redrive.state === 'done')
        return { records: [], reply: this.reportOf(key, id, redrive) };
      if (redrive.state === 'cancelled')
        return {
          records: [],
          reply: new Refusal(ErrorCode.PolicyViolation, 'The redrive was cancelled. Start another.'),
        };
      const value = { ...redrive, state };
      isChanged = true;
      return { records: [{ kind: 'redrive', key, redriveId: id, value }], reply: this.reportOf(key, id, value) };
    });
    if (isChanged && !isRefused(outcome))
      audit.record(principal, 'redrive changed', { group: key.groupId, redriveId: id, state });
    return outcome;
  }

  private reportOf({ tenant }: GroupKey, id: string, redrive: Redrive): RedriveReport {
    const { state, shadowTopicId, total, done } = redrive;
    const { view } = this.parts.retries.desk.parts;
    return {
      id,
      state,
      shadow: shadowTopicId && (view.topicById(tenant, shadowTopicId)?.name ?? shadowTopicId),
      rate: redrive.recordsPerSecond,
      partitionRate: redrive.partitionRecordsPerSecond,
      startedAt: isoTime(redrive.startedAtMs),
      total,
      done,
      error: this.errors.get(redrive) ?? null,
    };
  }
}
