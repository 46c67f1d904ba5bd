import { ErrorCode } from '../../wire/errors.js';
import { firstOwnEpochOf, type MirrorLink } from '../control/mirror-records.js';
import { ObjectStoreError } from '../objects/store.js';
import type { Partition } from '../partition/partition.js';
import type { RemoteLog } from '../partition/tiers/remote-log.js';
import { epochOfRecord, markerAfter, ORIGIN } from '../storage/epochs.js';
import { isNews } from '../storage/errors.js';
import { seekLatestTime, seekTime, type TimedOffset } from '../storage/seek.js';
import type { Logger } from '../telemetry/logger.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Locator, PartitionName } from './locator.js';
import type { TrafficCounters } from './traffic-counters.js';

/** A time in milliseconds, or one of the log's landmarks. */
export type OffsetTarget =
  number | 'earliest' | 'earliestLocal' | 'latest' | 'latestTimestamp' | 'latestTiered' | 'earliestPendingUpload';

export interface OffsetQuery<Target> extends PartitionName {
  readonly clientEpoch: number;
  readonly target: Target;
}

export interface OffsetAnswer {
  readonly errorCode: ErrorCode;
  readonly offset: number;
  readonly timestampMs: number;
  readonly epoch: number;
}

export const NO_OFFSET: OffsetAnswer = { errorCode: ErrorCode.None, offset: -1, timestampMs: -1, epoch: -1 };

export interface OffsetParts {
  readonly access: Access;
  readonly locator: Locator;
  readonly counters: TrafficCounters;
  readonly logger: Logger;
}

/** Answers questions about places in logs. A stale answer would make consumers skip or repeat, so a majority confirms each. */
export class OffsetService {
  constructor(private readonly parts: OffsetParts) {}

  find(
    principal: Principal,
    queries: readonly OffsetQuery<OffsetTarget>[],
    readsCommitted = false,
  ): Promise<OffsetAnswer[]> {
    return this.answerAll(principal, queries, async (partition, target) => {
      const { log } = partition;
      const endOffset = (): number => (readsCommitted ? partition.stableOffset : log.commitOffset);
      let found: TimedOffset | undefined;
      let remote: RemoteLog | undefined;
      if (typeof target === 'string' && target !== 'latestTimestamp') {
        if (target !== 'latest' && target !== 'earliestLocal')
          remote = await remotePartOf(partition, target !== 'earliest');
        const offset = target === 'latest' ? endOffset() : landmarkOf(partition, remote, target);
        found = offset === undefined ? undefined : { offset, timestampMs: -1 };
      } else ({ found, remote } = await seekBothTiers(partition, target, endOffset()));
      return found && { ...NO_OFFSET, ...found, epoch: epochOfRecord((remote ?? log.state).markers, found.offset) };
    });
  }

  /** For each epoch, the latest one that the log has up to it, and where that ends. */
  findEpochEnds(principal: Principal, queries: readonly OffsetQuery<number>[]): Promise<OffsetAnswer[]> {
    return this.answerAll(principal, queries, async (partition, epoch) => {
      const { log } = partition;
      if (epoch < 0 || epoch > log.state.lastEpoch) return undefined;
      const { mirror } = partition.info.topic.record;
      if (mirror !== undefined && epoch < mirror.epochFloor)
        return { ...NO_OFFSET, epoch, offset: await endOfCopiedEpochs(partition, mirror) };
      const remote = epoch < log.state.markers[0]!.epoch ? await remotePartOf(partition, false) : undefined;
      const { markers } = remote ?? log.state;
      const known = markers.findLast((marker) => marker.epoch <= epoch && marker.epoch !== ORIGIN.epoch);
      const offset = Math.max(markerAfter(markers, epoch)?.offset ?? log.commitOffset, partition.firstOffset);
      return { ...NO_OFFSET, offset, epoch: known?.epoch ?? epoch };
    });
  }

  private async answerAll<Target>(
    principal: Principal,
    queries: readonly OffsetQuery<Target>[],
    answer: (partition: Partition, target: Target) => OffsetAnswer | undefined | Promise<OffsetAnswer | undefined>,
  ): Promise<OffsetAnswer[]> {
    const { access, locator, counters, logger } = this.parts;
    const { tenant } = principal;
    const refuse = (errorCode: ErrorCode): OffsetAnswer => {
      counters.refused(tenant, 'offsets', errorCode);
      return { ...NO_OFFSET, errorCode };
    };
    await locator.settle(tenant, queries);
    const located = queries.map((query) => {
      const partition = access.allowsTopic(principal, 'Describe', query)
        ? locator.find(tenant, query, query.clientEpoch)
        : ErrorCode.TopicAuthorizationFailed;
      const leader = typeof partition === 'number' ? undefined : partition.leader;
      return { partition, leader, target: query.target, confirmed: leader?.confirm() };
    });
    const attempt = async (partition: Partition, target: Target): Promise<OffsetAnswer | undefined> => {
      try {
        return (await answer(partition, target)) ?? NO_OFFSET;
      } catch (error) {
        const { topic, index } = partition.info;
        if (isNews(error) && !(error instanceof ObjectStoreError))
          logger.error({ err: error, tenant, topic: topic.name, partition: index }, 'cannot seek');
        return undefined;
      }
    };
    const answers: OffsetAnswer[] = [];
    for (const { partition, leader, target, confirmed } of located) {
      if (typeof partition === 'number') {
        answers.push(refuse(partition));
        continue;
      }
      // The disk is read while the followers are asked. An established leader's log has all that was committed before
      // the request, unless a later leader had committed by then, which the confirmation rules out.
      const found = partition.leader === leader ? await attempt(partition, target) : undefined;
      if (!(await confirmed) || partition.leader !== leader) answers.push(refuse(ErrorCode.NotLeaderOrFollower));
      else answers.push(found ?? refuse(ErrorCode.KafkaStorageError));
    }
    return answers;
  }
}

/**
 * The source's epochs are not kept, so all of them end where the copied records do. Until the promotion that is nowhere,
 * and a client that is ahead of the copy waits for it.
 */
async function endOfCopiedEpochs(partition: Partition, mirror: MirrorLink): Promise<number> {
  const { log } = partition;
  const ownEpoch = firstOwnEpochOf(mirror);
  if (log.state.lastEpoch < ownEpoch) return Number.MAX_SAFE_INTEGER;
  const remote = ownEpoch < log.state.markers[0]!.epoch ? await remotePartOf(partition, false) : undefined;
  return Math.max(markerAfter((remote ?? log.state).markers, ownEpoch - 1)!.offset, partition.firstOffset);
}

export async function seekBothTiers(
  partition: Partition,
  target: number | 'latestTimestamp',
  endOffset: number,
): Promise<{ found: TimedOffset | undefined; remote?: RemoteLog }> {
  const { log } = partition;
  for (;;) {
    const { startOffset } = log.state;
    const remote = await remotePartOf(partition, false);
    if (remote !== undefined) return { found: await remote.seek(target, endOffset), remote };
    const found = await (typeof target === 'number'
      ? seekTime(log, target, endOffset)
      : seekLatestTime(log, endOffset));
    // The first records to leave the disk for the store may have done so during the search.
    if (!partition.config.isTiered || log.state.startOffset === startOffset) return { found };
  }
}

/** Undefined if the local log can answer alone, which it then does even while the catalog is away. */
async function remotePartOf(partition: Partition, isAboutUploads: boolean): Promise<RemoteLog | undefined> {
  const { config, log, remote } = partition;
  if (!config.isTiered || (!isAboutUploads && log.state.startOffset <= log.state.deletedOffset)) return undefined;
  if (remote === undefined) throw new ObjectStoreError('unavailable', 'this node has no object store');
  await remote.load();
  return remote;
}

function landmarkOf(
  { log, firstOffset }: Partition,
  remote: RemoteLog | undefined,
  target: OffsetTarget,
): number | undefined {
  if (target === 'earliest') return firstOffset;
  if (target === 'earliestLocal') return log.state.firstOffset;
  const uploadedOffset = remote?.endOffset ?? 0;
  if (uploadedOffset === 0) return undefined;
  return target === 'latestTiered' ? uploadedOffset - 1 : Math.max(uploadedOffset, firstOffset);
}
