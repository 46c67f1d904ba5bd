// The controller's work for mirrors beside following their topics: groups, ACLs, promotions, and the watch after them.
import { isDeepStrictEqual } from 'node:util';
import type { MirrorRecord } from '../../control/mirror-records.js';
import { Chore } from '../../platform/chore.js';
import type { Procedure } from '../../replication/calls.js';
import { copiesOf } from '../copier.js';
import { SourceClient } from '../source/client.js';
import { SourceError } from '../source/connection.js';
import { readSourceGroups } from '../source/groups.js';
import { orSourceError } from '../source/survey.js';
import { describeAclProblem, followAcls } from './acls.js';
import { finishDeletion } from './deletion.js';
import { type CutoverParts, some, type Subject } from './parts.js';
import { describeContest } from './positions.js';
import { Promoter, type PromoterTools } from './promoter.js';
import { countStranded, findStranded, type Stranded } from './stranded.js';

const TICK_MS = 100;
const FOLLOW_MS = 1000;
/** Following takes at most about a fifth of the time, however many groups there are. */
const REST_FACTOR = 4;
const REST_MS_MAX = 10_000;
const CALL_TIMEOUT_MS = 2000;

/** What the controller knows of a mirror. */
export interface Oversight {
  /** Null until positions have been copied once. */
  groups: { readonly copied: number; readonly moved: number; readonly atMs: number } | null;
  problems: string[];
  waitingFor: string[];
  /** Null until the source has been seen after the promotion. */
  stranded: Stranded[] | null;
}

const UNKNOWN: Readonly<Oversight> = { groups: null, problems: [], waitingFor: [], stranded: null };

class Watch {
  readonly known: Oversight = { ...UNKNOWN };
  private client: SourceClient;
  private promoter: Promoter;
  /** The pass that is under way. It never rejects. */
  running: Promise<unknown> | undefined;
  private dueMs = 0;

  constructor(
    private readonly parts: CutoverParts,
    private readonly tools: PromoterTools,
    readonly tenant: string,
    readonly name: string,
    private record: MirrorRecord,
  ) {
    this.client = new SourceClient(parts, record);
    this.promoter = new Promoter(parts, tools);
  }

  tick(record: MirrorRecord): void {
    const { parts } = this;
    const before = this.record;
    this.record = record;
    if (before.promotion?.stage !== record.promotion?.stage) this.dueMs = 0;
    if (before.promotion !== undefined && record.promotion === undefined)
      this.promoter = new Promoter(parts, this.tools);
    // Force must not wait for a call to a source that has gone silent.
    const isNewlyForced = record.promotion?.isForced === true && before.promotion?.isForced !== true;
    if (isNewlyForced || (before !== record && !isDeepStrictEqual(before.source, record.source))) this.reconnect();
    if (this.running !== undefined || parts.clock.monotonicMs() < this.dueMs) return;
    this.running = this.pass().then(
      () => (this.running = undefined),
      (error: unknown) => {
        if (parts.isStopped()) return;
        this.known.problems = [parts.faults.explain(this, error)];
        this.dueMs = parts.clock.monotonicMs() + FOLLOW_MS;
        this.running = undefined;
      },
    );
  }

  close(): void {
    this.client.close();
  }

  private reconnect(): void {
    this.client.close();
    this.client = new SourceClient(this.parts, this.record);
    this.dueMs = 0;
  }

  private async pass(): Promise<void> {
    const { parts, known, tenant, name, record, client } = this;
    const { clock, view, logger } = parts;
    const subject = { tenant, name, record, client };
    const { promotion } = record;
    const startMs = clock.monotonicMs();
    if (record.isDeleting === true) {
      const refusal = await finishDeletion(parts, subject);
      known.problems = refusal === undefined ? [] : [refusal.message];
      this.dueMs = clock.monotonicMs() + FOLLOW_MS;
      return;
    }
    const isOver = promotion?.stage === 'done' && copiesOf(view, tenant, record.id).length === 0;
    const isPromoting = promotion !== undefined && !isOver;
    const waits = isPromoting ? await orSourceError(this.promoter.step(subject, promotion)) : [];
    known.waitingFor = waits instanceof SourceError ? [waits.message] : waits;
    // It may have run out of patience with the client.
    if (promotion?.isForced === true && promotion.stage === 'halted') this.reconnect();
    const follows = promotion === undefined || (promotion.stage === 'waiting' && known.waitingFor.length > 0);
    const found = isOver || follows ? await orSourceError(isOver ? this.watch(subject) : this.follow(subject)) : [];
    const problems = found instanceof SourceError ? [found.message] : found;
    if (problems.length > 0 && !isDeepStrictEqual(problems, known.problems))
      logger.warn({ tenant, mirror: name, problems }, 'a mirror has trouble with groups, ACLs or its old source');
    known.problems = problems;
    const nowMs = clock.monotonicMs();
    const restMs = isPromoting ? 0 : Math.max(FOLLOW_MS, Math.min(REST_FACTOR * (nowMs - startMs), REST_MS_MAX));
    if (this.record === record) this.dueMs = nowMs + restMs;
  }

  private async follow(subject: Subject): Promise<string[]> {
    const { parts, tools, tenant, name } = this;
    const aclProblem = await orSourceError(followAcls(parts, subject));
    const groups = await readSourceGroups(subject.client);
    const { partitions } = await tools.mirrors.report(tenant, name);
    const { copied, moved, contested, failed } = await tools.positions.copy(subject, groups, partitions, false);
    this.known.groups = { copied, moved: moved.length, atMs: parts.clock.wallMs() };
    return [
      ...(failed.length > 0 ? [`Cannot copy the offsets of groups: ${some(failed)}.`] : []),
      ...describeContest(contested),
      ...describeAclProblem(aclProblem),
    ];
  }

  private async watch(subject: Subject): Promise<string[]> {
    const { parts, known, tenant, name: mirror } = this;
    const { stranded, problems } = await findStranded(parts, subject, known.stranded ?? []);
    if (stranded.length > 0 && !known.stranded?.length)
      parts.logger.error(
        { tenant, mirror, records: countStranded(stranded) },
        'the source has records that its promoted copy lacks',
      );
    known.stranded = stranded;
    return problems;
  }
}

export class Overseer {
  /** By the mirror's id. Empty on any node but the controller. */
  private watches = new Map<string, Watch>();
  private readonly chore: Chore;
  private readonly askController: Procedure<string, Oversight>;
  private readonly awaitPass: Procedure<string, void>;

  constructor(
    private readonly parts: CutoverParts,
    private readonly tools: PromoterTools,
  ) {
    const { calls, clock, metrics, fail } = parts;
    this.askController = calls.define('mirrorOversight', (id: string) =>
      Promise.resolve(this.watches.get(id)?.known ?? UNKNOWN),
    );
    this.awaitPass = calls.define('mirrorIdle', async (id: string) => {
      await this.watches.get(id)?.running;
    });
    this.chore = new Chore(clock, TICK_MS, () => this.tick(), fail);
    metrics.gauge(
      'quorate_mirror_stranded_records',
      'Offsets that the source of a promoted mirror has beyond the promotion. From the controller.',
      ['tenant', 'mirror'],
      (emit) => {
        for (const { known, tenant, name } of this.watches.values())
          emit(countStranded(known.stranded ?? []), tenant, name);
      },
    );
    metrics.gauge(
      'quorate_mirror_group_problems',
      'Reasons why group offsets or ACLs do not follow. From the controller, until the promotion.',
      ['tenant', 'mirror'],
      (emit) => {
        for (const [id, { known, tenant, name }] of this.watches)
          emit(copiesOf(parts.view, tenant, id).length > 0 ? known.problems.length : 0, tenant, name);
      },
    );
  }

  async oversightOf({ id }: MirrorRecord): Promise<Oversight> {
    const answer = await this.askController(this.parts.membership.controllerId(), id, CALL_TIMEOUT_MS);
    return answer ?? { ...UNKNOWN, problems: ['The controller does not answer.'] };
  }

  /** So that a fence that is on its way cannot arrive after it has been lifted. */
  untilIdle({ id }: MirrorRecord): Promise<void> {
    return this.awaitPass(this.parts.membership.controllerId(), id, REST_MS_MAX);
  }

  close(): void {
    this.chore.stop();
    for (const watch of this.watches.values()) watch.close();
  }

  private tick(): void {
    const { view, membership, nodeId } = this.parts;
    const watches = new Map<string, Watch>();
    for (const { name: tenant, mirrors } of membership.controllerId() === nodeId ? view.tenants.all() : []) {
      for (const [name, { value: record }] of mirrors) {
        if (view.tenants.isDeleting(tenant)) continue;
        const watch = this.watches.get(record.id) ?? new Watch(this.parts, this.tools, tenant, name, record);
        watches.set(record.id, watch);
        watch.tick(record);
      }
    }
    for (const [id, watch] of this.watches) if (!watches.has(id)) watch.close();
    this.watches = watches;
  }
}
