import { partitionOfShard, shardOf } from '../../../wire/key-routing.js';
import { growthAdding, keySeedOf } from '../../control/cutovers.js';
import type { TopicInfo } from '../../control/view.js';
import type { GroupMachine } from '../../coordinator/groups/machine.js';
import type { GroupKey } from '../../coordinator/groups/records.js';
import type { Lane } from '../../coordinator/retries/lane.js';
import type { Queue } from '../../coordinator/retries/queue.js';
import type { Clock } from '../../platform/clock.js';
import { operatorIn } from '../../tenancy/principal.js';
import type { RetryService } from '../retries.js';
import type { LogReader } from './log-reader.js';

/** A closed gate is looked at no more often than this. */
export const GATE_REVIEW_MS = 100;
const PROBE_BYTES = 64 * 1024;
/** A long key waits under its SHA-256, which does not show its shard. */
const HASHED_KEY_LENGTH = 32;

export interface GateParts {
  readonly reader: LogReader;
  readonly retries: RetryService;
  readonly clock: Clock;
}

/**
 * Keeps a group from a partition that a growth added, until it has finished the older partitions up to their cutovers.
 * Finished means committed: what has only been fetched can still fail, or be fetched again.
 */
export class CutoverGate {
  /** The older partitions before this one are finished. */
  private nextIndex = 0;
  /** In that partition, nothing from the committed offset up to here is for the consumer. */
  private clearedOffset = 0;
  private blocker: Queue | undefined;
  private reviewAtMs = 0;

  private constructor(
    private readonly parts: GateParts,
    private readonly key: GroupKey,
    private readonly topic: TopicInfo,
    private readonly index: number,
  ) {}

  /** Undefined if the partition needs none. */
  static of(parts: GateParts, key: GroupKey, topic: TopicInfo, index: number): CutoverGate | undefined {
    return growthAdding(topic.record, index)?.cutovers && new CutoverGate(parts, key, topic, index);
  }

  async isOpen(machine: GroupMachine): Promise<boolean> {
    const { clock } = this.parts;
    if (clock.monotonicMs() < this.reviewAtMs) return false;
    const cutovers = growthAdding(this.topic.record, this.index)!.cutovers!;
    for (; this.nextIndex < cutovers.length; this.nextIndex++, this.clearedOffset = 0) {
      const cutover = cutovers[this.nextIndex] ?? null;
      if (cutover !== null && (await this.isRead(machine, cutover)) && !this.holdsKeys(cutover)) continue;
      this.reviewAtMs = clock.monotonicMs() + GATE_REVIEW_MS;
      return false;
    }
    return true;
  }

  private get lane(): Lane | undefined {
    const place = { topicId: this.topic.topicId, partitionIndex: this.nextIndex };
    return this.parts.retries.desk.peek(this.key)?.store.lane(this.key, place);
  }

  /** No consumer commits past markers, aborted or deleted records, or those that were set aside, so the log is asked. */
  private async isRead(machine: GroupMachine, cutover: number): Promise<boolean> {
    const { topicId, tenant } = this.topic;
    const index = this.nextIndex;
    const committed = machine.committedOffset(this.key, { topicId, partitionIndex: index }) ?? 0;
    const offset = Math.max(committed, this.clearedOffset);
    if (offset >= cutover) return true;
    const limits = { maxBytes: PROBE_BYTES, waitMs: 0 };
    const [supply] = await this.parts.reader.read(operatorIn(tenant), [{ topicId, index, offset }], limits);
    if (typeof supply !== 'object') return false;
    const { records, nextOffset } = await supply.take(PROBE_BYTES, 0, true);
    const { lane } = this;
    this.clearedOffset = records.find((record) => lane?.entries.has(record.offset) !== true)?.offset ?? nextOffset;
    return this.clearedOffset >= cutover;
  }

  /** Whether a key that has moved to this partition still waits for a retry in the older one. */
  private holdsKeys(cutover: number): boolean {
    const { lane, topic, index } = this;
    if (lane === undefined) return false;
    const isBelow = (queue: Queue | undefined): boolean => (queue?.head?.offset ?? Infinity) < cutover;
    if (lane.debt !== undefined || isBelow(lane.whole) || isBelow(this.blocker)) return true;
    const seed = keySeedOf(topic.record);
    const partitionCount =
      topic.record.growths!.find(({ firstIndex }) => firstIndex > index)?.firstIndex ?? topic.partitions.length;
    for (const [keyId, queue] of lane.pausedKeys) {
      if (!isBelow(queue)) continue;
      const key = Buffer.from(keyId, 'latin1');
      if (
        key.length !== HASHED_KEY_LENGTH &&
        partitionOfShard(shardOf(key, 0, key.length, seed), partitionCount) !== index
      )
        continue;
      this.blocker = queue;
      return true;
    }
    this.blocker = undefined;
    return false;
  }
}
