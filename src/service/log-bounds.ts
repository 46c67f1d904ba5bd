import { ErrorCode } from '../../wire/errors.js';
import type { PartitionInfo, TopicInfo } from '../control/view.js';
import type { Partition } from '../partition/partition.js';
import type { PeerCalls, Procedure } from '../replication/calls.js';
import { operatorIn } from '../tenancy/principal.js';
import { type AskingParts, askLeaders } from './ask-leaders.js';
import type { Locator } from './locator.js';
import type { OffsetService, OffsetTarget } from './offsets.js';

const CALL_TIMEOUT_MS = 20_000;

export interface LogBounds {
  readonly startOffset: number;
  readonly endOffset: number;
  /** Where the oldest open transaction begins, or else the end. */
  readonly stableOffset: number;
  /** Of the first record at or after the time that was asked for. Null if such records may have been deleted. */
  readonly offsetAtTime: number | null;
}

export interface LogBoundsParts extends AskingParts {
  readonly calls: PeerCalls;
  readonly locator: Locator;
  readonly offsets: OffsetService;
}

interface Query {
  readonly tenant: string;
  readonly topicId: string;
  readonly indexes: readonly number[];
  readonly timestampMs: number | undefined;
}

/** Tells any node where partitions begin and end. The caller has checked the rights. */
export class LogBoundsFinder {
  private readonly askLeader: Procedure<Query, (LogBounds | null)[]>;

  constructor(private readonly parts: LogBoundsParts) {
    this.askLeader = parts.calls.define('logBounds', (query: Query) => this.findHere(query));
  }

  /** By partition, without those that had no leader in time. */
  find(
    { tenant, topicId }: TopicInfo,
    partitions: readonly PartitionInfo[],
    timeoutMs: number,
    timestampMs?: number,
  ): Promise<Map<number, LogBounds>> {
    return askLeaders(this.parts, partitions, timeoutMs, (nodeId, indexes) =>
      this.askLeader(nodeId, { tenant, topicId, indexes, timestampMs }, CALL_TIMEOUT_MS),
    );
  }

  private async findHere({ tenant, topicId, indexes, timestampMs }: Query): Promise<(LogBounds | null)[]> {
    const { offsets, locator, clock } = this.parts;
    const names = indexes.map((index) => ({ topicName: '', topicId, index }));
    const find = (target: OffsetTarget, readsCommitted: boolean) =>
      offsets.find(
        operatorIn(tenant),
        names.map((name) => ({ ...name, clientEpoch: -1, target })),
        readsCommitted,
      );
    // In this order, so that each is at least the one before, and a record that arrives meanwhile is not skipped.
    const starts = await find('earliest', false);
    const stables = await find('latest', true);
    const timed = timestampMs === undefined ? stables : await find(timestampMs, true);
    const ends = await find('latest', false);
    return names.map((name, at) => {
      const [start, stable, found, end] = [starts[at]!, stables[at]!, timed[at]!, ends[at]!];
      const partition = locator.find(tenant, name);
      if (
        typeof partition === 'number' ||
        [start, stable, found, end].some((each) => each.errorCode !== ErrorCode.None)
      )
        return null;
      const offset = found.offset < 0 ? stable.offset : found.offset;
      const isBeforeAll = timestampMs !== undefined && offset <= start.offset && found.timestampMs !== timestampMs;
      const isGone = isBeforeAll && start.offset > 0 && !keepsAllSince(partition, timestampMs, clock.wallMs());
      const offsetAtTime = isGone ? null : offset;
      return { startOffset: start.offset, endOffset: end.offset, stableOffset: stable.offset, offsetAtTime };
    });
  }
}

/** The times of deleted records are not kept. But those that only their age can have removed were older than this. */
function keepsAllSince({ config, log, firstOffset }: Partition, timestampMs: number, nowMs: number): boolean {
  const isTrimmedByAge = config.retentionMs >= 0 && config.retentionBytes < 0 && log.state.deletedOffset < firstOffset;
  return timestampMs >= nowMs - (isTrimmedByAge ? config.retentionMs : 0);
}
