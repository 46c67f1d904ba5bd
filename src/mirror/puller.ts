import { EMPTY_BYTES, ZERO_UUID } from '../../wire/codec.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Fetch, type FetchResponse } from '../../wire/generated/fetch.js';
import { type Clock, sleep } from '../platform/clock.js';
import { COSTS_MS, type Share } from '../tenancy/scheduling/share.js';
import { findRun } from './batches.js';
import type { Answer, PartitionCopy, Question } from './partition-copy.js';
import type { Account } from './source/arrival.js';
import type { SourceClient } from './source/client.js';
import { type Borrowed, checked } from './source/connection.js';
import { Landmark, listOffsets } from './source/offsets.js';

const WAIT_MS = 500;
const LAST_VERSION_BY_NAME = 12;
/** After a smaller reply, records get a moment to gather: a fetch costs both sides the same whatever it brings. */
const SMALL_REPLY_BYTES = 64 * 1024;
const GATHER_MS = { least: 5, perPartition: 0.02 };

export interface PullerHost {
  readonly parts: { readonly clock: Clock };
  readonly client: SourceClient;
  readonly share: Share;
  readonly fetchBytes: number;
  readonly account: Account;
  /** The problem that an error amounts to. */
  explain(error: unknown): string;
  /** Resolves once the mirror's rate allows more. */
  pay(sizeBytes: number): Promise<void>;
}

interface Round {
  readonly answers: readonly (readonly [Question, Answer])[];
  readonly outOfRange: readonly Question[];
  readonly sizeBytes: number;
  release(): void;
}

const NO_ROUND: Round = { answers: [], outOfRange: [], sizeBytes: 0, release() {} };

/** Fetches from one broker of the source. One reply is on its way while one is appended and one more commits. */
export class Puller {
  /** In the order of the next fetch. */
  readonly copies = new Set<PartitionCopy>();

  constructor(
    private readonly nodeId: number,
    private readonly host: PullerHost,
  ) {}

  /** Resolves once it has no partitions left. An error sets back the partitions that it concerns, and no others. */
  async run(): Promise<void> {
    let committing: Promise<unknown> = Promise.resolve();
    let round = await this.fetch();
    while (this.copies.size > 0) {
      const absorbing = this.absorb(round, committing);
      // Only after a round that brought records is it known what to ask next.
      const isPredictable = round.sizeBytes >= SMALL_REPLY_BYTES;
      const fetching = Promise.all([isPredictable || absorbing, this.rest(round)]).then(() => this.fetch());
      [{ committing }, round] = await Promise.all([absorbing, fetching]);
    }
    round.release();
  }

  private async rest({ sizeBytes }: Round): Promise<void> {
    const { host, copies } = this;
    if (sizeBytes > 0) await host.pay(sizeBytes);
    if (sizeBytes < SMALL_REPLY_BYTES)
      await sleep(host.parts.clock, GATHER_MS.least + GATHER_MS.perPartition * copies.size);
  }

  private async fetch(): Promise<Round> {
    const questions: Question[] = [];
    for (const copy of this.copies) {
      const question = copy.route?.nodeId === this.nodeId && copy.isActive ? copy.ask() : undefined;
      if (question === undefined) this.copies.delete(copy);
      else questions.push(question);
    }
    if (questions.length === 0) return NO_ROUND;
    const { client, fetchBytes, account } = this.host;
    const hasIds = questions.every(({ copy }) => copy.link!.sourceTopicId !== ZERO_UUID);
    const request = { maxWaitMs: WAIT_MS, minBytes: 1, maxBytes: fetchBytes, topics: topicsOf(questions, fetchBytes) };
    let reply: Borrowed<FetchResponse> | undefined;
    const release = (): void => reply?.release();
    try {
      const connection = await client.connection(this.nodeId, 'fetch');
      reply = await connection.borrow(Fetch, request, hasIds ? {} : { max: LAST_VERSION_BY_NAME }, account);
      return { ...this.sort(questions, checked(Fetch.name, reply.response)), release };
    } catch (error) {
      release();
      this.fail(questions, error);
      return NO_ROUND;
    }
  }

  private sort(questions: readonly Question[], { responses }: FetchResponse): Omit<Round, 'release'> {
    const replies = new Map<string, FetchResponse['responses'][number]['partitions'][number]>();
    for (const { topic, topicId, partitions } of responses)
      for (const reply of partitions) replies.set(`${topic || topicId}/${reply.partitionIndex}`, reply);
    const answers: [Question, Answer][] = [];
    const outOfRange: Question[] = [];
    let sizeBytes = 0;
    let firstServed = -1;
    for (const [at, question] of questions.entries()) {
      const { copy, offset } = question;
      const reply =
        replies.get(`${copy.link?.sourceTopicId}/${copy.index}`) ?? replies.get(`${copy.topic}/${copy.index}`);
      sizeBytes += reply?.records?.length ?? 0;
      if (reply === undefined || !copy.awaits(question)) continue;
      if (reply.errorCode === ErrorCode.OffsetOutOfRange) outOfRange.push(question);
      else if (reply.errorCode !== ErrorCode.None) copy.setBack(`The source answers ${errorName(reply.errorCode)}.`);
      else {
        const run = findRun(reply.records ?? EMPTY_BYTES, offset);
        if (firstServed < 0 && run.endOffset !== undefined) firstServed = at;
        copy.expect(run);
        answers.push([question, { ...reply, run }]);
      }
    }
    // Each gets its turn to be first with records, which is the only place where a batch may exceed the limits.
    for (const { copy } of questions.slice(0, firstServed + 1)) if (this.copies.delete(copy)) this.copies.add(copy);
    return { answers, outOfRange, sizeBytes };
  }

  private async absorb(round: Round, earlier: Promise<unknown>): Promise<{ committing: Promise<unknown> }> {
    const { share, parts } = this.host;
    const { answers, sizeBytes } = round;
    const turn = { workBytes: 0 };
    for (const [question, answer] of answers) {
      try {
        if (question.copy.awaits(question)) await question.copy.take(question, answer, turn);
      } catch (error) {
        this.fail([question], error);
      }
    }
    round.release();
    const startMs = parts.clock.monotonicMs();
    if (sizeBytes > 0) share.charge(sizeBytes * COSTS_MS.producedByte, startMs);
    const commits = answers.flatMap(([{ copy }, { run }]) => (run.endOffset === undefined ? [] : copy.committed()));
    share.depart(sizeBytes, startMs);
    const committing = Promise.all(commits).then(() => share.arrive(sizeBytes, startMs));
    await Promise.all([earlier, this.findStarts(round.outOfRange)]);
    return { committing };
  }

  private async findStarts(questions: readonly Question[]): Promise<void> {
    if (questions.length === 0) return;
    try {
      const copies = questions.map(({ copy }) => copy);
      const offsets = await listOffsets(this.host.client, this.nodeId, copies, Landmark.Earliest);
      for (const [at, question] of questions.entries())
        if (question.copy.awaits(question)) question.copy.outOfRange(question, offsets[at]);
    } catch (error) {
      this.fail(questions, error);
    }
  }

  private fail(questions: readonly Question[], error: unknown): void {
    const problem = this.host.explain(error);
    for (const question of questions) if (question.copy.awaits(question)) question.copy.setBack(problem);
  }
}

/** The order is kept, so a topic may be listed more than once. */
function topicsOf(questions: readonly Question[], partitionMaxBytes: number) {
  const topics: { topic: string; topicId: string; partitions: object[] }[] = [];
  for (const { copy, offset: fetchOffset } of questions) {
    const { topic, index: partition, route, link } = copy;
    if (topics.at(-1)?.topic !== topic) topics.push({ topic, topicId: link!.sourceTopicId, partitions: [] });
    topics.at(-1)!.partitions.push({ partition, currentLeaderEpoch: route!.epoch, fetchOffset, partitionMaxBytes });
  }
  return topics;
}
