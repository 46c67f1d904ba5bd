// Turns what passes the tap into tallies for the counter check, and commits for the offset check.
import { decodeResponseFrame } from '../../../scripts/cluster/wire-client.js';
import { batchBaseSequence, batchProducerEpoch, batchProducerId, batchRecordCount } from '../../../wire/batch.js';
import type { ApiCodec } from '../../../wire/codec.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { Fetch } from '../../../wire/generated/fetch.js';
import { OffsetCommit } from '../../../wire/generated/offset-commit.js';
import { Produce } from '../../../wire/generated/produce.js';
import { readRequestHeader } from '../../../wire/headers.js';
import { Reader } from '../../../wire/reader.js';
import { addTo, newTally, type Tally } from '../checkers/counters.js';
import type { Commit } from '../checkers/offsets.js';
import type { ReplyWatcher, TappedRequest } from './tap.js';

/** After these a commit has certainly changed nothing. After any other error it may have. */
export const FENCED_COMMIT: readonly number[] = [
  ErrorCode.IllegalGeneration,
  ErrorCode.UnknownMemberId,
  ErrorCode.RebalanceInProgress,
];

/** A batch that gets one of these may have been appended. Any other error says that it was not. */
const UNKNOWN_OUTCOME: readonly number[] = [
  ErrorCode.NotLeaderOrFollower,
  ErrorCode.RequestTimedOut,
  ErrorCode.NotEnoughReplicasAfterAppend,
];

export class WireRecord {
  readonly commits: Commit[] = [];
  /** By process, since a node's counters start again when it does. */
  readonly tallies = new Map<object, Tally>();
  /** Each process's tally when it was last compared with its counters. */
  readonly reconciled = new Map<object, Tally>();
  /** By producer, partition and sequence. Sends that were plainly refused do not count. */
  readonly #batches = new Map<string, { sendCount: number; isStored: boolean }>();

  constructor(private readonly processOf: (nodeId: number) => object) {}

  tallyOf(nodeId: number): Tally {
    const process = this.processOf(nodeId);
    if (!this.tallies.has(process)) this.tallies.set(process, newTally());
    return this.tallies.get(process)!;
  }

  watch(request: TappedRequest): ReplyWatcher | undefined {
    const tally = this.tallyOf(request.nodeId);
    if (request.apiKey === Produce.key) return this.#watchProduce(request, tally);
    if (request.apiKey === OffsetCommit.key) return this.#watchCommit(request, tally);
    return request.apiKey === Fetch.key ? watchFetch(request, tally) : undefined;
  }

  #watchProduce(request: TappedRequest, tally: Tally): ReplyWatcher {
    const sent = decodeRequest(Produce, request).topicData.flatMap(({ name, topicId, partitionData }) =>
      partitionData.map(({ index, records }) => {
        const batch = records!;
        const producer = [batchProducerId, batchProducerEpoch, batchBaseSequence].map((field) => field(batch, 0));
        const key = [name, topicId, index, ...producer].join();
        const known = this.#batches.get(key) ?? { sendCount: 0, isStored: false };
        if (batchProducerId(batch, 0) >= 0) this.#batches.set(key, known);
        known.sendCount++;
        return { known, wasStored: known.isStored, recordCount: batchRecordCount(batch, 0) };
      }),
    );
    return (reply) => {
      const errorCodes = reply && produceErrorCodes(request, reply);
      for (const [at, { known, wasStored, recordCount }] of sent.entries()) {
        const errorCode = errorCodes?.[at];
        const isAcknowledged = errorCode === ErrorCode.None;
        const isRepeated = known.sendCount > 1;
        const isDuplicate = isAcknowledged && wasStored;
        known.isStored ||= isAcknowledged;
        if (errorCode === undefined) tally.unansweredBatches++;
        else if (!isAcknowledged) addTo(tally.produceErrors, errorName(errorCode));
        if (errorCode !== undefined && !isAcknowledged && !UNKNOWN_OUTCOME.includes(errorCode)) {
          known.sendCount--;
          continue;
        }
        if (isDuplicate) tally.duplicates.min++;
        if (isRepeated) tally.duplicates.max++;
        if (isAcknowledged && !isRepeated) tally.appendedRecords.min += recordCount;
        if (!isDuplicate) tally.appendedRecords.max += recordCount;
      }
    };
  }

  #watchCommit(request: TappedRequest, tally: Tally): ReplyWatcher {
    const { groupId, generationIdOrMemberEpoch: generationId, topics } = decodeRequest(OffsetCommit, request);
    const times = { startMs: performance.now(), endMs: Infinity };
    const commits = topics
      .flatMap(({ partitions }) => partitions)
      .map(({ partitionIndex: partition, committedOffset: offset }): Commit => {
        return { groupId, generationId, partition, offset, outcome: 'unknown', ...times };
      });
    this.commits.push(...commits);
    return (reply) => {
      for (const commit of commits) commit.endMs = performance.now();
      if (reply === undefined) return;
      const answers = decodeResponseFrame(OffsetCommit, request.apiVersion, reply).topics;
      for (const { partitionIndex, errorCode } of answers.flatMap(({ partitions }) => partitions)) {
        const commit = commits.find(({ partition }) => partition === partitionIndex)!;
        if (errorCode === ErrorCode.None) commit.outcome = 'acknowledged';
        else addTo(tally.commitErrors, errorName(errorCode));
        if (FENCED_COMMIT.includes(errorCode)) commit.outcome = 'refused';
      }
    };
  }
}

function watchFetch({ apiVersion }: TappedRequest, tally: Tally): ReplyWatcher {
  return (reply) => {
    const topics = reply === undefined ? [] : decodeResponseFrame(Fetch, apiVersion, reply).responses;
    for (const { errorCode } of topics.flatMap(({ partitions }) => partitions)) {
      if (errorCode !== ErrorCode.None) addTo(tally.fetchErrors, errorName(errorCode));
    }
  };
}

/** In the order of the request's batches. */
export function produceErrorCodes({ apiVersion }: TappedRequest, reply: Buffer): number[] {
  const { responses } = decodeResponseFrame(Produce, apiVersion, reply);
  return responses.flatMap(({ partitionResponses }) => partitionResponses.map(({ errorCode }) => errorCode));
}

export function decodeRequest<Request>(codec: ApiCodec<Request, never>, { frame, apiVersion }: TappedRequest): Request {
  const reader = new Reader(frame);
  reader.int32();
  readRequestHeader(reader);
  if (apiVersion >= codec.flexibleFrom) reader.skipTaggedFields();
  return codec.decodeRequest(reader, apiVersion);
}
