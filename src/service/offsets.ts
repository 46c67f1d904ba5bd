import { ErrorCode } from '../../wire/errors.js';
import type { Partition } from '../partition/partition.js';
import { epochOfRecord, markerAfter, ORIGIN } from '../storage/epochs.js';
import { DamageError } from '../storage/errors.js';
import { seekLatestTime, seekTime, type TimedOffset } from '../storage/seek.js';
import type { Logger } from '../telemetry/logger.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Locator, PartitionName } from './locator.js';
import type { TrafficCounters } from './traffic-counters.js';

/** A time in milliseconds, or one of the log's landmarks. */
export type OffsetTarget = number | 'earliest' | 'latest' | 'latestTimestamp' | 'none';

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
    return this.answerAll(principal, queries, async ({ log, stableOffset }, target) => {
      const { state } = log;
      const endOffset = readsCommitted ? stableOffset : log.commitOffset;
      let found: TimedOffset | undefined;
      if (typeof target === 'number') found = await seekTime(log, target, endOffset);
      else if (target === 'latestTimestamp') found = await seekLatestTime(log, endOffset);
      else if (target !== 'none')
        found = { offset: target === 'earliest' ? state.firstOffset : endOffset, timestampMs: -1 };
      return found && { ...NO_OFFSET, ...found, epoch: epochOfRecord(state.markers, found.offset) };
    });
  }

  /** For each epoch, the latest one that the log has up to it, and where that ends. */
  findEpochEnds(principal: Principal, queries: readonly OffsetQuery<number>[]): Promise<OffsetAnswer[]> {
    return this.answerAll(principal, queries, ({ log: { state, commitOffset } }, epoch) => {
      if (epoch < 0 || epoch > state.lastEpoch) return undefined;
      const known = state.markers.findLast((marker) => marker.epoch <= epoch && marker.epoch !== ORIGIN.epoch);
      const offset = Math.max(markerAfter(state.markers, epoch)?.offset ?? commitOffset, state.firstOffset);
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
        if (!(error instanceof DamageError))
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
