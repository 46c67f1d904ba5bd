import { Fetch, type FetchRequest, type FetchResponseInput } from '../../../wire/generated/fetch.js';
import { ErrorCode } from '../../../wire/errors.js';
import { copiedBytes } from '../../../wire/loans.js';
import { REFERENCES_CLIENT_SUFFIX } from '../../../wire/payload-terms.js';
import {
  type BodyFetch,
  describeReferences,
  hasReferences,
  type StreamedRecords,
} from '../../service/payloads/bodies.js';
import type { Read } from '../../service/read-set.js';
import type { DataApi } from '../api.js';
import { hintedEndpoints } from '../leader-hints.js';
import { errorInVersion } from '../partition-answers.js';

const FIRST_VERSION_WITH_STORAGE_ERROR = 6;
/** kafkajs keeps asking a follower that has died, for five minutes. */
const FIRST_VERSION_AFTER_KAFKAJS = 12;
export const READ_COMMITTED = 1;
const PARTITION_REPLY_BYTES = 48;

export const fetch: DataApi<FetchRequest, FetchResponseInput> = {
  codec: Fetch,
  isPipelined: false,
  start(request, { version, clientId, principal, listenerIndex, services }, exchange) {
    const session = exchange.fetchSessions.sessionFor(request);
    if (typeof session === 'number') {
      exchange.reply({ errorCode: session });
      return;
    }
    session.followRights(services.access.revisionOf(principal));
    const readsCommitted = request.isolationLevel === READ_COMMITTED;
    const describe = ({
      topicId,
      index,
      errorCode,
      highWatermark,
      lastStableOffset,
      aborted,
      logStartOffset,
      currentLeader,
      preferredNodeId,
      records,
    }: Read) => ({
      partitionIndex: index,
      errorCode: errorInVersion(errorCode, topicId, version, FIRST_VERSION_WITH_STORAGE_ERROR),
      highWatermark,
      lastStableOffset,
      logStartOffset,
      currentLeader,
      abortedTransactions: readsCommitted ? aborted : null,
      preferredReadReplica: preferredNodeId,
      records,
    });
    const { minBytes, maxBytes } = request;
    const zone = services.fetch.zones.zoneOf(request.rackId, version >= FIRST_VERSION_AFTER_KAFKAJS);
    const maxWaitMs = session.size === 0 ? 0 : request.maxWaitMs;
    const answer = (reads: readonly Read[], streamed?: StreamedRecords): void => {
      const news = session.takeNews(reads);
      const responses = runsOfOneTopic(news).map((run) => ({
        topic: run[0]!.topicName,
        topicId: run[0]!.topicId,
        partitions: run.map(describe),
      }));
      const response = { sessionId: session.id, responses, nodeEndpoints: hintedEndpoints(news, listenerIndex) };
      const sizeBytes = news.reduce((sum, { records }) => sum + PARTITION_REPLY_BYTES + copiedBytes(records), 0);
      if (streamed === undefined) exchange.reply(response, sizeBytes);
      else exchange.replyStreaming(response, streamed);
      session.answered();
    };
    let bodies: BodyFetch | undefined;
    const operation = services.fetch.start(
      session.reads,
      { principal, zone, readsCommitted, maxWaitMs, minBytes, maxBytes, pacer: exchange.quotas?.fetchPacer },
      (reads) => {
        if (!reads.some(hasReferences)) return answer(reads);
        const { payloads } = services;
        if (payloads !== undefined && !clientId.endsWith(REFERENCES_CLIENT_SUFFIX)) {
          const { signal } = (bodies = payloads.bodyFetch(principal.tenant, reads));
          void bodies.fill(maxBytes).then((streamed) => (signal.aborted ? streamed?.end() : answer(reads, streamed)));
          return;
        }
        for (const read of reads.filter(hasReferences)) {
          if (payloads !== undefined) describeReferences(read);
          else {
            // This node has been started without the store. A reference must never pass for a value.
            read.fail(ErrorCode.KafkaStorageError);
            read.clear();
          }
        }
        answer(reads);
      },
    );
    exchange.onAbandoned = () => {
      operation.cancel();
      bodies?.abandon();
      session.close();
    };
  },
};

/** A reply keeps the order in which partitions were served, so a topic may appear in it more than once. */
function runsOfOneTopic(reads: readonly Read[]): Read[][] {
  const runs: Read[][] = [];
  for (const read of reads) {
    const run = runs.at(-1);
    if (run?.[0]!.topicName === read.topicName && run[0].topicId === read.topicId) run.push(read);
    else runs.push([read]);
  }
  return runs;
}
