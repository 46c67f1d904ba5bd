import { EMPTY_BYTES } from '../../../wire/codec.js';
import { ErrorCode, errorName } from '../../../wire/errors.js';
import { Produce, type ProduceRequest, type ProduceResponseInput } from '../../../wire/generated/produce.js';
import type { ProduceListener } from '../../service/produce/terms.js';
import { Write } from '../../service/write.js';
import type { DataApi, Exchange, RequestContext } from '../api.js';
import { hintedEndpoints } from '../leader-hints.js';
import { errorInVersion } from '../partition-answers.js';
import { abortableAs } from '../transaction-errors.js';

/** Older versions are advertised only because librdkafka will not compress without them. */
const FIRST_VERSION_WITH_BATCHES = 3;
const FIRST_VERSION_WITH_ZSTD = 7;
const FIRST_VERSION_WITH_STORAGE_ERROR = 4;
const FIRST_VERSION_WITH_ABORTABLE_ERROR = 11;
const FIRST_VERSION_THAT_ADDS_PARTITIONS = 12;

export const produce: DataApi<ProduceRequest, ProduceResponseInput> = {
  codec: Produce,
  isPipelined: true,
  start({ transactionalId, acks, timeoutMs, topicData }, context, exchange) {
    const { version, principal, services } = context;
    const writes: Write[] = [];
    const responses = topicData.map(({ name, topicId, partitionData }) => {
      const partitionResponses = partitionData.map(
        ({ index, records }) => new Write(name, topicId, index, records ?? EMPTY_BYTES),
      );
      for (const write of partitionResponses) writes.push(write);
      return { name, topicId, partitionResponses };
    });
    const { order, streamPosition, quotas, spooled } = exchange;
    if (spooled !== undefined) {
      for (const [place, batch] of spooled)
        writes[place]!.large = services.payloads!.largeWrite(writes[place]!, { spooled: batch });
      spooled.clear();
    }
    const overdue = quotas?.chargeProduce(writes);
    // acks=1 waits for the same quorum as acks=all.
    const awaitsCommit = acks !== 0;
    const operation = services.produce.prepare(
      writes,
      {
        principal,
        meter: quotas?.meter,
        order,
        streamPosition,
        awaitsCommit,
        timeoutMs,
        transactionalId,
        addsPartitions: version >= FIRST_VERSION_THAT_ADDS_PARTITIONS,
        allowZstd: version >= FIRST_VERSION_WITH_ZSTD,
      },
      new Replier(exchange, writes, awaitsCommit ? { responses } : undefined, context),
    );
    if (version < FIRST_VERSION_WITH_BATCHES) {
      operation.refuseAll(ErrorCode.UnsupportedVersion, `Produce needs version ${FIRST_VERSION_WITH_BATCHES} or later`);
    } else if (acks < -1 || acks > 1)
      operation.refuseAll(ErrorCode.InvalidRequiredAcks, `acks is ${acks}, not -1, 0 or 1`);
    else if (overdue !== undefined) operation.refuseAllForNow(ErrorCode.RequestTimedOut, overdue);
    else if (operation.start()) exchange.proceed();
    else if (awaitsCommit) exchange.onAbandoned = () => operation.abandon();
  },
};

class Replier implements ProduceListener {
  constructor(
    private readonly exchange: Exchange<ProduceResponseInput>,
    private readonly writes: readonly Write[],
    private readonly response: ProduceResponseInput | undefined,
    private readonly context: RequestContext,
  ) {}

  readOn(): void {
    this.exchange.proceed();
  }

  finished(): void {
    const { exchange, response, context } = this;
    const failed = this.writes.filter(({ errorCode }) => errorCode !== ErrorCode.None);
    if (failed.length === 0) exchange.reply(response);
    // A client that asked for no reply learns of an error only by losing its connection.
    else if (response === undefined)
      exchange.closeConnection(`a produce with acks=0 failed: ${errorName(failed[0]!.errorCode)}`);
    else {
      const { version } = context;
      for (const write of failed) {
        const errorCode = errorInVersion(write.errorCode, write.topicId, version, FIRST_VERSION_WITH_STORAGE_ERROR);
        write.errorCode = abortableAs(errorCode, version >= FIRST_VERSION_WITH_ABORTABLE_ERROR);
      }
      exchange.reply({ ...response, nodeEndpoints: hintedEndpoints(failed, context.listenerIndex) });
    }
  }
}
