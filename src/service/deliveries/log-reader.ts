// Reads partitions from any node, as a consumer that sees only committed transactions would.
import {
  batchBaseOffset,
  batchEndOffset,
  batchIsControl,
  batchIsTransactional,
  batchProducerId,
  batchRecordCount,
  batchSizeBytes,
} from '../../../wire/batch.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { Settings } from '../../config/settings.js';
import type { Membership } from '../../control/membership.js';
import type { ClusterView } from '../../control/view.js';
import { type Clock, pause } from '../../platform/clock.js';
import { leaseCopy } from '../../platform/leases.js';
import { addToList } from '../../platform/lists.js';
import type { BulkCalls, BulkProcedure, Parcel } from '../../replication/bulk-calls.js';
import { operatorIn, type Principal } from '../../tenancy/principal.js';
import type { FetchService } from '../fetch.js';
import type { OffsetService } from '../offsets.js';
import { Read, ReadSet } from '../read-set.js';
import { Supply } from './supply.js';

/** Beyond the wait that was asked for. */
const ANSWER_TIMEOUT_MS = 4000;
/** A partition that is not served is asked about no more often than this. */
const ERROR_PAUSE_MS = 100;
/** Less is not worth a read, and the reply's own limit still holds. */
const PARTITION_BYTES_MIN = 64 * 1024;

export interface Want {
  readonly topicId: string;
  readonly index: number;
  readonly offset: number | 'earliest' | 'latest';
  /** Lets this node's own copy answer, though it may know of fewer commits than the leader. */
  readonly acceptsCopy?: boolean;
}

/** An offset that retention has passed is read from the start of the log, which the supply's offset then shows. */
export type Finding = Supply | ErrorCode;

interface Order {
  readonly principal: Principal;
  readonly wants: readonly Want[];
  readonly maxBytes: number;
  readonly waitMs: number;
  readonly zone: string;
}

/** Each has one chunk of the parcel, with its batches. */
interface Extent {
  readonly errorCode: ErrorCode;
  readonly offset: number;
  readonly endOffset: number;
}

export interface LogReaderParts {
  readonly nodeId: number;
  readonly bulk: BulkCalls;
  readonly view: ClusterView;
  readonly membership: Membership;
  readonly fetch: FetchService;
  readonly offsets: OffsetService;
  readonly settings: Pick<Settings, 'broker.rack'>;
  readonly clock: Clock;
}

export class LogReader {
  private readonly ask: BulkProcedure<Order, readonly Extent[]>;

  constructor(private readonly parts: LogReaderParts) {
    this.ask = parts.bulk.define('read', ({ value }, signal) => this.serve(value, signal));
  }

  /**
   * One finding for each want. Each node that is asked gives up to `maxBytes`, and at least a batch if it has one, in the
   * order of the wants. The wait ends as soon as any has records, or `signal` aborts.
   */
  async read(
    principal: Principal,
    wants: readonly Want[],
    { maxBytes, waitMs, signal }: { maxBytes: number; waitMs: number; signal?: AbortSignal },
  ): Promise<Finding[]> {
    const { nodeId: ownId, settings, clock } = this.parts;
    if (wants.length === 0 && waitMs > 0) await pause(clock, waitMs, signal);
    const findings = wants.map((): Finding => ErrorCode.NotLeaderOrFollower);
    const byNode = new Map<number | 'copy' | undefined, number[]>();
    for (const [at, want] of wants.entries()) addToList(byNode, this.sourceOf(principal.tenant, want), at);
    const enough = new AbortController();
    const stop = (): void => enough.abort();
    if (signal?.aborted) stop();
    else signal?.addEventListener('abort', stop);
    const asking = Array.from(byNode, async ([source, places]) => {
      const zone = source === 'copy' ? settings['broker.rack']! : '';
      const value = { principal, wants: places.map((at) => wants[at]!), maxBytes, waitMs, zone };
      const nodeId = source === 'copy' ? ownId : source;
      const answer =
        nodeId === undefined ? undefined : await this.ask(nodeId, { value }, waitMs + ANSWER_TIMEOUT_MS, enough.signal);
      for (const [at, { errorCode, offset, endOffset }] of answer?.value.entries() ?? [])
        findings[places[at]!] =
          errorCode === ErrorCode.None ? new Supply(answer!.chunks![at]!, offset, endOffset) : errorCode;
      const hasNews = answer?.value.some(({ offset, endOffset }) => endOffset > offset) === true;
      const hasErrors = places.some((at) => typeof findings[at] === 'number');
      if (!hasNews && hasErrors && waitMs > 0) await pause(clock, Math.min(ERROR_PAUSE_MS, waitMs), enough.signal);
      if (byNode.size > 1) stop();
    });
    await Promise.all(asking);
    signal?.removeEventListener('abort', stop);
    return findings;
  }

  private sourceOf(tenant: string, { topicId, index, acceptsCopy }: Want): number | 'copy' | undefined {
    const { nodeId, view, membership, settings } = this.parts;
    const info = view.topicById(tenant, topicId)?.partitions[index];
    const leaderId = info && membership.leaderOf(info)?.nodeId;
    const mayUseCopy = acceptsCopy === true && leaderId !== undefined && settings['broker.rack'] !== undefined;
    return mayUseCopy && membership.inSyncNodeIds(info!).includes(nodeId) ? 'copy' : leaderId;
  }

  private async serve(order: Order, signal: AbortSignal): Promise<Parcel<readonly Extent[]>> {
    const { principal, wants, waitMs } = order;
    const starts = await this.resolve(principal, wants);
    // The first look is never cut short, or a partition on disk would starve beside one in memory.
    let found = (await this.fetch(order, starts, 0))!;
    if (found.value.some(({ errorCode }) => errorCode === ErrorCode.OffsetOutOfRange)) {
      const isLost = (at: number): boolean => found.value[at]!.errorCode === ErrorCode.OffsetOutOfRange;
      const earliest = await this.resolve(
        principal,
        wants.map((want, at) => ({ ...want, offset: isLost(at) ? 'earliest' : 0 })),
      );
      for (const [at, start] of earliest.entries())
        if (isLost(at) && (start.errorCode !== ErrorCode.None || start.offset > starts[at]!.offset)) starts[at] = start;
      found = (await this.fetch(order, starts, 0))!;
    }
    const hasNews = found.value.some(({ offset, endOffset }) => endOffset > offset);
    const isServed = found.value.every(({ errorCode }) => errorCode === ErrorCode.None);
    if (hasNews || !isServed || waitMs < 1 || signal.aborted) return found;
    return (await this.fetch(order, starts, waitMs, signal)) ?? found;
  }

  private async resolve(
    { tenant }: Principal,
    wants: readonly Want[],
  ): Promise<{ errorCode: ErrorCode; offset: number }[]> {
    const queries = wants.flatMap(({ topicId, index, offset: target }) =>
      typeof target === 'number' ? [] : { topicName: '', topicId, index, clientEpoch: -1, target },
    );
    // The fetch that follows judges the caller.
    const answers = queries.length === 0 ? [] : await this.parts.offsets.find(operatorIn(tenant), queries, true);
    let next = 0;
    return wants.map(({ offset }) =>
      typeof offset === 'number' ? { errorCode: ErrorCode.None, offset } : answers[next++]!,
    );
  }

  /** Undefined if `signal` ends it. */
  private fetch(
    { principal, wants, maxBytes, zone }: Order,
    starts: readonly { errorCode: ErrorCode; offset: number }[],
    maxWaitMs: number,
    signal?: AbortSignal,
  ): Promise<Parcel<readonly Extent[]> | undefined> {
    const set = new ReadSet();
    const reads = wants.map(({ topicId, index }, at) => {
      const read = new Read('', topicId, index, set);
      read.offset = starts[at]!.offset;
      read.maxBytes = Math.max(Math.ceil(maxBytes / wants.length), Math.min(maxBytes, PARTITION_BYTES_MIN));
      if (starts[at]!.errorCode === ErrorCode.None) set.activate(read);
      else read.fail(starts[at]!.errorCode);
      return read;
    });
    return new Promise((resolve) => {
      const finish = (found?: Parcel<readonly Extent[]>): void => {
        signal?.removeEventListener('abort', cancel);
        for (const read of reads) set.remove(read);
        resolve(found);
      };
      const cancel = (): void => {
        operation.cancel();
        finish();
      };
      signal?.addEventListener('abort', cancel);
      const options = { principal, zone, readsCommitted: true, maxWaitMs, minBytes: 1, maxBytes, pacer: undefined };
      const operation = this.parts.fetch.start(set, options, () => {
        const copies = reads.map(copyOf);
        finish({ value: copies.map(({ extent }) => extent), chunks: copies.map(({ batches }) => batches) });
      });
    });
  }
}

/** Leaves out markers and the batches of aborted transactions. */
function copyOf({ errorCode, isServed, offset, records, aborted }: Read): { extent: Extent; batches: Buffer } {
  const kept: Buffer[] = [];
  let endOffset = offset;
  // In the order of their first batches. A producer has one transaction open at a time.
  let nextAborted = 0;
  const abortedUntil = new Map<number, number>();
  for (const chunk of records) {
    let keptFrom = 0;
    for (let at = 0; at < chunk.length; at += batchSizeBytes(chunk, at)) {
      const baseOffset = batchBaseOffset(chunk, at);
      endOffset = batchEndOffset(chunk, at);
      for (; nextAborted < aborted.length && aborted[nextAborted]!.firstOffset <= baseOffset; nextAborted++)
        abortedUntil.set(aborted[nextAborted]!.producerId, aborted[nextAborted]!.markerOffset);
      const isAborted =
        batchIsTransactional(chunk, at) && baseOffset < (abortedUntil.get(batchProducerId(chunk, at)) ?? 0);
      if (!isAborted && !batchIsControl(chunk, at) && batchRecordCount(chunk, at) > 0) continue;
      kept.push(chunk.subarray(keptFrom, at));
      keptFrom = at + batchSizeBytes(chunk, at);
    }
    kept.push(chunk.subarray(keptFrom));
  }
  const outcome = isServed || errorCode !== ErrorCode.None ? errorCode : ErrorCode.NotLeaderOrFollower;
  return {
    extent: { errorCode: outcome, offset, endOffset },
    batches: leaseCopy(kept),
  };
}
