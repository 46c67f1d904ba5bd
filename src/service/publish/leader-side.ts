// What the leader of a publication's partitions does for the node that took the request.
import { ErrorCode } from '../../../wire/errors.js';
import type { Principal } from '../../tenancy/principal.js';
import type { Locator } from '../locator.js';
import type { Origin } from '../payloads/originals.js';
import { NO_STORE_ADVICE, type PayloadService } from '../payloads/service.js';
import type { ProduceService } from '../produce.js';
import { ProduceOrder } from '../produce/order.js';
import type { QuotaService } from '../quotas.js';
import { Write } from '../write.js';
import type { BatchNumbers } from './batching.js';

export interface Consignment {
  readonly principal: Principal;
  readonly topicId: string;
  /** That the sender knows of. A leader that knows of another refuses. */
  readonly partitionCount: number;
  /** One for each batch, or question. */
  readonly indexes: readonly number[];
  readonly timeoutMs: number;
  /** For each batch, the records whose values are to be copies of objects. */
  readonly origins?: readonly (readonly (readonly [recordIndex: number, origin: Origin])[])[] | undefined;
}

/** Asks whether a request was stored before the topic grew. */
export interface Inquiry extends Consignment {
  readonly numbers: BatchNumbers;
  readonly counts: readonly number[];
}

export interface LotOutcome {
  readonly errorCode: ErrorCode;
  readonly message?: string | null;
  /** -1 if an inquiry finds nothing. */
  readonly baseOffset: number;
  readonly isDuplicate?: boolean;
}

export interface LeaderSideParts {
  readonly produce: ProduceService;
  readonly quotas: QuotaService;
  readonly locator: Locator;
  readonly payloads: PayloadService | undefined;
}

export function appendAll(
  { produce, quotas, payloads }: LeaderSideParts,
  { principal, topicId, partitionCount, indexes, timeoutMs, origins = [] }: Consignment,
  batches: readonly Buffer[],
): Promise<LotOutcome[]> {
  const writes = indexes.map((index, at) => new Write('', topicId, index, batches[at]!));
  for (const [at, ofBatch] of origins.entries()) {
    if (ofBatch.length === 0) continue;
    const write = writes[at]!;
    write.large = payloads?.largeWrite(write, { origins: new Map(ofBatch) });
    if (payloads === undefined) write.fail(ErrorCode.InvalidRecord, NO_STORE_ADVICE);
  }
  const meter = quotas.meterOf(principal);
  const options = {
    principal,
    meter: meter.isLimited ? meter : undefined,
    order: new ProduceOrder(),
    streamPosition: 0,
    awaitsCommit: true,
    timeoutMs,
    transactionalId: null,
    addsPartitions: false,
    allowZstd: true,
    publishedFor: partitionCount,
  };
  return new Promise((resolve) => {
    const finished = (): void =>
      resolve(
        writes.map(({ errorCode, errorMessage: message, baseOffset, isDuplicate }) => ({
          errorCode,
          message,
          baseOffset,
          isDuplicate,
        })),
      );
    produce.prepare(writes, options, { readOn() {}, finished }).start();
  });
}

/** The answers are final: a leader that knows of the growth appends nothing that was routed before it. */
export function inquire({ locator }: LeaderSideParts, inquiry: Inquiry): Promise<LotOutcome[]> {
  const { principal, topicId, partitionCount, indexes, counts, numbers } = inquiry;
  const notHere = { errorCode: ErrorCode.NotLeaderOrFollower, baseOffset: -1 };
  const answer = async (index: number, at: number): Promise<LotOutcome> => {
    const partition = locator.find(principal.tenant, { topicName: '', topicId, index });
    if (typeof partition === 'number' || partition.info.topic.partitions.length !== partitionCount) return notHere;
    const { leader } = partition;
    if (!(await leader!.confirm()) || partition.leader !== leader) return notHere;
    const { producerId, producerEpoch, baseSequence } = numbers;
    const verdict = partition.producers.judgeNumbers(producerId, producerEpoch, baseSequence, counts[at]!, true);
    if (verdict.kind === 'next') return { errorCode: ErrorCode.None, baseOffset: -1 };
    if (verdict.kind === 'refused') return { errorCode: verdict.errorCode, message: verdict.message, baseOffset: -1 };
    const { baseOffset } = verdict;
    const errorCode = await new Promise<ErrorCode>((settle) =>
      partition.awaitCommit({ endOffset: baseOffset + counts[at]!, settle }),
    );
    return { errorCode, baseOffset, isDuplicate: true };
  };
  return Promise.all(indexes.map(answer));
}
