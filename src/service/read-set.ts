import { ErrorCode } from '../../wire/errors.js';
import { isCopy } from '../control/mirror-records.js';
import type { AbortedTransaction } from '../partition/aborted-index.js';
import { NONE_ABORTED } from '../partition/aborted-reads.js';
import type { Partition, PartitionWatcher } from '../partition/partition.js';
import type { LeaderHint, PartitionName } from './locator.js';

const NO_RECORDS: readonly Buffer[] = [];

/** One partition that a consumer reads, and the result of looking at it. */
export class Read implements PartitionName, PartitionWatcher {
  clientEpoch = -1;
  offset = 0;
  maxBytes = 0;
  errorCode: ErrorCode = ErrorCode.None;
  highWatermark = -1;
  lastStableOffset = -1;
  logStartOffset = -1;
  currentLeader: LeaderHint | undefined;
  /** Where the consumer should read instead, or -1. */
  preferredNodeId = -1;
  /** Whole batches. The memory is good only during the call that delivers it. */
  records: readonly Buffer[] = NO_RECORDS;
  /** Among the records, for a consumer that reads only committed transactions. */
  aborted: readonly AbortedTransaction[] = NONE_ABORTED;
  /** Undefined after an error or a redirect. */
  partition: Partition | undefined;
  /** Belong to the set. */
  isActive = false;
  isRemoved = false;
  private watched: Partition | undefined;
  private seenBytes = 0;

  constructor(
    readonly topicName: string,
    readonly topicId: string,
    readonly index: number,
    private readonly set: ReadSet,
  ) {}

  get isServed(): boolean {
    return this.errorCode === ErrorCode.None && this.preferredNodeId < 0;
  }

  serveFrom(partition: Partition): void {
    const { state, commitOffset } = partition.log;
    const { firstOffset } = partition;
    const isInRange = this.offset >= firstOffset && this.offset <= state.endOffset;
    this.partition = partition;
    this.errorCode = isInRange ? ErrorCode.None : ErrorCode.OffsetOutOfRange;
    this.highWatermark = commitOffset;
    this.lastStableOffset = partition.stableOffset;
    this.logStartOffset = firstOffset;
    this.preferredNodeId = -1;
    // The consumer has come from the source, and is ahead of the copy. It must wait rather than reset.
    if (this.offset > state.endOffset && isCopy(partition.info.topic.record)) this.fail(ErrorCode.OffsetNotAvailable);
  }

  clear(): void {
    this.records = NO_RECORDS;
    this.aborted = NONE_ABORTED;
  }

  fail(errorCode: ErrorCode): void {
    this.errorCode = errorCode;
    this.highWatermark = this.lastStableOffset = this.logStartOffset = this.preferredNodeId = -1;
    this.partition = undefined;
  }

  redirect(nodeId: number): void {
    this.fail(ErrorCode.None);
    this.preferredNodeId = nodeId;
  }

  watch(partition: Partition | undefined): void {
    if (partition !== this.watched) {
      this.watched?.watchers.delete(this);
      partition?.watchers.add(this);
      this.watched = partition;
    }
    this.seenBytes = partition?.committedBytes ?? 0;
  }

  changed(partition: Partition): void {
    // A small marker can release any amount of records.
    const isReleased = this.lastStableOffset < this.highWatermark && partition.stableOffset > this.lastStableOffset;
    const mayHaveArrived = this.offset < partition.log.state.startOffset;
    const newBytes =
      partition.isReadable && !isReleased && !mayHaveArrived ? partition.committedBytes - this.seenBytes : Infinity;
    this.seenBytes = partition.committedBytes;
    this.set.activate(this);
    this.set.onChange?.(newBytes);
  }
}

/**
 * The partitions of one fetch, or of a session of many. A fetch looks only at the active ones. The others are known
 * to have nothing new, and are watched until they do. Only a leader can tell that, so a follower's all stay active.
 */
export class ReadSet {
  active: Read[] = [];
  /** Set while a fetch waits. It is given an estimate of the new bytes, or Infinity if there is none. */
  onChange: ((newBytes: number) => void) | undefined;

  activate(read: Read): void {
    if (read.isActive) return;
    read.isActive = true;
    this.active.push(read);
  }

  remove(read: Read): void {
    read.isRemoved = true;
    read.watch(undefined);
  }

  /** Call after a reply. Those that were served go to the back, so that a byte limit starves none. */
  rest(): void {
    const served: Read[] = [];
    const unserved: Read[] = [];
    for (const read of this.active) {
      const { partition, offset, highWatermark, records } = read;
      read.clear();
      const isQuiet =
        partition?.isReadable === true && offset >= highWatermark && partition.log.commitOffset === highWatermark;
      if (isQuiet) read.watch(partition);
      read.isActive = !isQuiet;
      if (!isQuiet) (records.length > 0 ? served : unserved).push(read);
    }
    this.active = unserved.concat(served);
  }

  /** The active reads, as a list that later changes leave alone. */
  snapshot(): Read[] {
    this.active = this.active.filter((read) => !read.isRemoved);
    return [...this.active];
  }
}
