import { ErrorCode } from '../../../wire/errors.js';
import { Fetch, type FetchRequest, type FetchResponseInput } from '../../../wire/generated/fetch.js';
import { Read } from '../../service/fetch.js';
import type { DataApi } from '../api.js';

const FIRST_VERSION_WITH_STORAGE_ERROR = 6;
const READ_COMMITTED = 1;
const PARTITION_REPLY_BYTES = 48;

export const fetch: DataApi<FetchRequest, FetchResponseInput> = {
  codec: Fetch,
  isPipelined: false,
  start(request, { version, principal, services }, exchange) {
    // No session is ever granted, so a client that continues one is mistaken.
    if (request.sessionEpoch > 0) {
      exchange.reply({ errorCode: ErrorCode.FetchSessionIdNotFound });
      return;
    }
    const reads: Read[] = [];
    const topics = request.topics.map(({ topic, topicId, partitions }) => {
      const topicReads = partitions.map(
        (p) => new Read(topic, topicId, p.partition, p.currentLeaderEpoch, p.fetchOffset, p.partitionMaxBytes),
      );
      for (const read of topicReads) reads.push(read);
      return { topic, topicId, topicReads };
    });
    const abortedTransactions = request.isolationLevel === READ_COMMITTED ? [] : null;
    const describe = ({ index, errorCode, highWatermark, logStartOffset, records }: Read) => ({
      partitionIndex: index,
      errorCode:
        errorCode === ErrorCode.KafkaStorageError && version < FIRST_VERSION_WITH_STORAGE_ERROR
          ? ErrorCode.NotLeaderOrFollower
          : errorCode,
      highWatermark,
      // Without transactions, everything that is committed is stable.
      lastStableOffset: highWatermark,
      logStartOffset,
      abortedTransactions,
      records,
    });
    const { maxWaitMs, minBytes, maxBytes } = request;
    const operation = services.fetch.start(reads, { principal, maxWaitMs, minBytes, maxBytes }, (recordBytes) => {
      const responses = topics.map(({ topic, topicId, topicReads }) => ({
        topic,
        topicId,
        partitions: topicReads.map(describe),
      }));
      exchange.reply({ responses }, recordBytes + reads.length * PARTITION_REPLY_BYTES);
    });
    exchange.onAbandoned = () => operation.cancel();
  },
};
