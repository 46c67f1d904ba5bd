import { ErrorCode } from '../../wire/errors.js';
import { type MirrorRecord, reviseMirror } from '../control/mirror-records.js';
import { Refusal } from '../control/refusal.js';
import { randomUuid } from '../platform/random.js';
import { invalidRequest } from '../service/config-requests.js';
import type { MirrorChange, MirrorCreation, MirrorOperations, MirrorTerms } from '../service/mirror-operations.js';
import type { Principal } from '../tenancy/principal.js';
import { copiesOf } from './copier.js';
import { Check, type CheckReport } from './cutover/check.js';
import { finishDeletion } from './cutover/deletion.js';
import { unfenceSource } from './cutover/fencing.js';
import { Opener } from './cutover/opener.js';
import { Overseer } from './cutover/overseer.js';
import { type CutoverParts, some, topicsOf } from './cutover/parts.js';
import { Positions } from './cutover/positions.js';
import { findAncestors, planReversal, type Reversal, reverse } from './cutover/reversal.js';
import type { Stranded } from './cutover/stranded.js';
import { type MirrorStatus, type MirrorSummary, statusOf, summarize } from './cutover/views.js';
import { Mirrors } from './mirrors.js';
import { SourceClient } from './source/client.js';
import { SourceError } from './source/connection.js';
import { orSourceError } from './source/survey.js';
import { type NamedTopic, selectTopics, wholeNames } from './source/topics.js';
import type { VerificationReport } from './verify/verification.js';
import { Verifier } from './verify/verifier.js';

export type MirrorServiceParts = CutoverParts;

export const MIRRORS_PER_TENANT_MAX = 100;

export interface Created extends MirrorSummary {
  readonly matchedTopics: number;
  /** Topics that go on from where they end. */
  readonly reversed: readonly string[];
  readonly discarded: readonly Stranded[];
}

const conflict = (message: string): Refusal => new Refusal(ErrorCode.PolicyViolation, message);
const unknownMirror = (): Refusal => new Refusal(ErrorCode.ResourceNotFound, 'The tenant has no mirror of that name.');

/** What operators do with mirrors, on any node. The routes let nobody else in. */
export class MirrorService implements MirrorOperations {
  private readonly mirrors: Mirrors;
  private readonly overseer: Overseer;
  private readonly verifier: Verifier;

  constructor(private readonly parts: MirrorServiceParts) {
    const positions = new Positions(parts);
    this.mirrors = new Mirrors(parts);
    this.overseer = new Overseer(parts, { mirrors: this.mirrors, positions, opener: new Opener(parts) });
    this.verifier = new Verifier(parts, positions);
  }

  async check({ tenant }: Principal, terms: MirrorTerms): Promise<CheckReport | Refusal> {
    await this.parts.syncView();
    return (
      checkPattern(terms.topics) ??
      this.withSource(terms, (client) => new Check(this.parts, tenant, terms, client).run())
    );
  }

  async create(principal: Principal, creation: MirrorCreation): Promise<Created | Refusal> {
    const { parts } = this;
    const { tenant } = principal;
    const { name, source, topics } = creation;
    const known = await this.find(principal, name);
    const exists = new Refusal(ErrorCode.DuplicateResource, `The tenant has a mirror named ${name}.`);
    // A reversal that was cut short is finished by asking for it again.
    if (!(known instanceof Refusal) && (!creation.reverse || known.isHalted || known.promotion)) return exists;
    const create = async (client: SourceClient): Promise<Created | Refusal> => {
      const sealed = await parts.seal.close(source);
      if (sealed instanceof Refusal) return sealed;
      const metadata = await client.metadata(null);
      const sources = selectTopics(metadata.topics, topics);
      const reversals = creation.reverse ? await this.planReversal(principal, creation, client, sources) : [];
      if (reversals instanceof Refusal) return reversals;
      const taken = sources.filter((each) => !creation.reverse && parts.view.topic(tenant, each.name) !== undefined);
      if (taken.length > 0)
        return conflict(
          `These topics exist here: ${some(taken.map((each) => each.name))}. Leave them out of the pattern, or reverse the mirror if the source's were promoted from them.`,
        );
      const id = known instanceof Refusal ? randomUuid(parts.random) : known.id;
      const sourceClusterId = metadata.clusterId ?? undefined;
      const record = await reviseMirror(parts, tenant, name, (before) => {
        if (before !== undefined)
          return before.id === id && before.sourceClusterId === sourceClusterId ? before : exists;
        if (parts.view.tenants.get(tenant)!.mirrors.size >= MIRRORS_PER_TENANT_MAX)
          return conflict(`A tenant can have at most ${MIRRORS_PER_TENANT_MAX} mirrors.`);
        const fresh = { id, source: sealed, topics, sourceClusterId, createdMs: parts.clock.wallMs() };
        return withChange(fresh, { ...creation, source: sealed });
      });
      if (record instanceof Refusal) return record;
      const subject = { tenant, name, record: record!, client };
      const reversed = reversals.filter(({ tails }) => tails.length === 0).map(({ topic }) => topic.name);
      const discarded = reversals.flatMap(({ tails }) => tails);
      parts.audit.record(principal, 'mirror created', {
        mirror: this.summary(tenant, name, record!),
        reversed,
        discarded,
      });
      const refusal = await reverse(parts, subject, reversals);
      return refusal ?? { ...this.summary(tenant, name, record!), matchedTopics: sources.length, reversed, discarded };
    };
    return checkPattern(topics) ?? this.withSource(creation, create);
  }

  async alter(principal: Principal, name: string, change: MirrorChange): Promise<MirrorSummary | Refusal> {
    const known = checkPattern(change.topics ?? '') ?? (await this.find(principal, name));
    if (known instanceof Refusal) return known;
    const trial = change.source && (await this.withSource(withChange(known, change), (client) => client.metadata([])));
    if (trial instanceof Refusal) return trial;
    const source = change.source && (await this.parts.seal.close(change.source));
    if (source instanceof Refusal) return source;
    const record = await this.revise(principal, name, (before) => withChange(before, { ...change, source }));
    if (record instanceof Refusal) return record;
    const summary = this.summary(principal.tenant, name, record);
    this.parts.audit.record(principal, 'mirror altered', { mirror: summary });
    return summary;
  }

  async list({ tenant }: Principal): Promise<{ mirrors: MirrorSummary[] }> {
    const { view, syncView } = this.parts;
    await syncView();
    const mirrors = Array.from(view.tenants.get(tenant)?.mirrors ?? [], ([name, { value }]) =>
      this.summary(tenant, name, value),
    );
    return { mirrors: mirrors.sort((a, b) => a.name.localeCompare(b.name)) };
  }

  async status(principal: Principal, name: string): Promise<MirrorStatus | Refusal> {
    const { tenant } = principal;
    const record = await this.find(principal, name);
    if (record instanceof Refusal) return record;
    const [report, oversight] = await Promise.all([
      this.mirrors.report(tenant, name),
      this.overseer.oversightOf(record),
    ]);
    return statusOf(name, record, topicsOf(this.parts.view, { tenant, record }), report, oversight);
  }

  async startVerification(principal: Principal, name: string): Promise<VerificationReport | Refusal> {
    const record = await this.find(principal, name);
    if (record instanceof Refusal) return record;
    return this.verifier.start({
      tenant: principal.tenant,
      name,
      record,
      client: new SourceClient(this.parts, record),
    });
  }

  async verification(principal: Principal, name: string, id: string): Promise<VerificationReport | Refusal> {
    const record = await this.find(principal, name);
    return record instanceof Refusal ? record : this.verifier.find(record.id, id);
  }

  /** Asking again changes nothing, but can add force. */
  async promote(
    principal: Principal,
    name: string,
    { force, quietMs }: { force: boolean; quietMs: number },
  ): Promise<MirrorStatus | Refusal> {
    const record = await this.revise(principal, name, (before) => {
      const { stage = 'waiting', isForced = false } = before.promotion ?? {};
      if (stage === 'opening' || stage === 'done') return before;
      return { ...before, promotion: { stage, isForced: force || isForced, quietMs } };
    });
    if (record instanceof Refusal) return record;
    this.parts.audit.record(principal, 'mirror promotion requested', { mirror: name, force });
    return this.status(principal, name);
  }

  /** Also lifts its own fences at a source that is a Quorate. It can be repeated until that has worked. */
  async cancelPromotion(principal: Principal, name: string): Promise<MirrorSummary | Refusal> {
    const { tenant } = principal;
    const record = await this.revise(principal, name, (before) =>
      before.promotion?.outcome === undefined
        ? { ...before, promotion: undefined, isHalted: undefined }
        : conflict('The topics have been made writable, which cannot be undone.'),
    );
    if (record instanceof Refusal) return record;
    this.parts.audit.record(principal, 'mirror promotion cancelled', { mirror: name });
    await this.parts.syncPeers();
    await this.overseer.untilIdle(record);
    const failure = await this.withSource(record, (client) =>
      unfenceSource(this.parts, { tenant, name, record, client }),
    );
    if (failure instanceof Refusal)
      return conflict(`The promotion is cancelled, but a fence may remain, so cancel again. ${failure.message}`);
    return this.summary(tenant, name, record);
  }

  async delete(principal: Principal, name: string, deletesTopics: boolean): Promise<Refusal | undefined> {
    const { parts } = this;
    const { tenant } = principal;
    const namesOf = ({ id }: MirrorRecord): string[] => copiesOf(parts.view, tenant, id).map((topic) => topic.name);
    const record = await reviseMirror(parts, tenant, name, (before) => {
      if (before === undefined || before.isDeleting === true) return before;
      if (before.promotion !== undefined && before.promotion.stage !== 'done')
        return conflict('The mirror is being promoted. Wait for that, or cancel it.');
      if (namesOf(before).length > 0 && !deletesTopics)
        return conflict(
          `These copies would stay read-only: ${some(namesOf(before))}. Promote the mirror, or delete its topics with it.`,
        );
      return { ...before, isHalted: true, isDeleting: true };
    });
    if (record === undefined || record instanceof Refusal) return record ?? unknownMirror();
    parts.audit.record(principal, 'mirror deleted', { mirror: name, topics: namesOf(record) });
    const refusal = await finishDeletion(parts, { tenant, name, record });
    return refusal && new Refusal(refusal.errorCode, `${refusal.message} The cluster carries the deletion on.`);
  }

  close(): void {
    for (const part of [this.mirrors, this.overseer, this.verifier]) part.close();
  }

  private summary(tenant: string, name: string, record: MirrorRecord): MirrorSummary {
    return summarize(name, record, topicsOf(this.parts.view, { tenant, record }));
  }

  private async find({ tenant }: Principal, name: string): Promise<MirrorRecord | Refusal> {
    await this.parts.syncView();
    return this.parts.view.tenants.get(tenant)?.mirrors.get(name)?.value ?? unknownMirror();
  }

  private async revise(
    { tenant }: Principal,
    name: string,
    change: (before: MirrorRecord) => MirrorRecord | Refusal,
  ): Promise<MirrorRecord | Refusal> {
    const unlessDeleting = (before: MirrorRecord | undefined) =>
      before?.isDeleting === true ? conflict('The mirror is being deleted.') : before && change(before);
    return (await reviseMirror(this.parts, tenant, name, unlessDeleting)) ?? unknownMirror();
  }

  private async withSource<Value>(
    mirror: Pick<MirrorRecord, 'source' | 'sourceClusterId'>,
    work: (client: SourceClient) => Promise<Value>,
  ): Promise<Value | Refusal> {
    const client = new SourceClient(this.parts, mirror);
    const outcome = await orSourceError(work(client)).finally(() => client.close());
    return outcome instanceof SourceError ? conflict(`The source cannot be used: ${outcome.message}.`) : outcome;
  }

  private async planReversal(
    principal: Principal,
    { discardDiverged }: MirrorCreation,
    client: SourceClient,
    sources: readonly NamedTopic[],
  ): Promise<Reversal[] | Refusal> {
    const ancestors = await findAncestors(this.parts, principal.tenant, client, sources);
    if (ancestors.length === 0) return conflict('The source has no such topic that was promoted from one here.');
    const reversals = await planReversal(this.parts, ancestors);
    this.parts.audit.record(principal, 'topic fenced', { topics: ancestors.map(({ topic }) => topic.name) });
    const tails = reversals instanceof Refusal ? [] : reversals.flatMap((reversal) => reversal.tails);
    if (tails.length === 0 || discardDiverged) return reversals;
    const ranges = tails.map(
      (tail) => `${tail.topic}/${tail.partition} from offset ${tail.fromOffset} to ${tail.endOffset}`,
    );
    return conflict(
      `This side has records that the promoted side never got: ${some(ranges)}. The topics are fenced and can be read. Save those records, then repeat this with --discard-diverged, which deletes these topics here and copies them anew.`,
    );
  }
}

function checkPattern(pattern: string): Refusal | undefined {
  try {
    wholeNames(pattern);
    return undefined;
  } catch {
    return invalidRequest('topics is not a regular expression. For every topic, give ".*".');
  }
}

function withChange(record: MirrorRecord, { source, topics, bytesPerSecond, acls }: MirrorChange): MirrorRecord {
  return {
    ...record,
    source: source ?? record.source,
    topics: topics ?? record.topics,
    bytesPerSecond: bytesPerSecond === null ? undefined : (bytesPerSecond ?? record.bytesPerSecond),
    copiesAcls: acls ?? record.copiesAcls,
  };
}
