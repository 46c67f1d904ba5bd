import type { PartitionInfo } from '../../src/control/view.js';
import { READ_COMMITTED } from '../../src/kafka/apis/fetch.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import type { Entry, History } from '../checks/history.js';
import type { Aborted } from '../checks/isolation.js';
import type { Cluster } from '../cluster.js';
import { Connection } from './connection.js';
import { backoffMs } from './producer.js';

const FETCH_VERSION = 11;
const LIST_OFFSETS_VERSION = 7;
const TIMEOUT_MS = 1200;
export const LATEST = -1;
const EARLIEST = -2;

/** Reads one partition of a topic that is never deleted, and checks every answer. */
export class Consumer {
  position = 0;
  onRecords: ((batches: Buffer) => void) | undefined;
  private readonly history: History;
  private connection: Connection | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly info: PartitionInfo,
    private readonly readsCommitted = false,
  ) {
    this.history = cluster.historyOf(info);
  }

  private get isolationLevel(): number {
    return this.readsCommitted ? READ_COMMITTED : 0;
  }

  private get readableOffset(): number {
    return this.readsCommitted ? this.history.stableOffset : this.history.endOffset;
  }

  /** Goes on while `isWanted`, and then until it has read everything. */
  async run(isWanted: () => boolean, pauseMs: number): Promise<void> {
    const { cluster, history } = this;
    const { world } = cluster;
    const { dice } = world;
    for (let failureCount = 0; isWanted() || this.position < this.readableOffset;) {
      if (failureCount > 0 || this.connection === undefined || dice.chance(0.3))
        this.connection = Connection.to(cluster, cluster.rumouredLeader(this.info), this.connection);
      const near = isWanted() && dice.chance(0.25) ? dice.pick(cluster.machines) : undefined;
      if (near !== undefined && dice.chance(0.8)) this.connection = Connection.to(cluster, near, this.connection);
      const roll = isWanted() ? dice.fraction() : 1;
      if (roll < 0.2) this.position = dice.integer(0, history.endOffset);
      const errorCode = await (roll > 0.2 && roll < 0.6
        ? this.listOffset(this.connection, this.drawTarget())
        : this.fetch(this.connection, isWanted() ? dice.pick([1, 2000, 1 << 20]) : 1 << 20, near?.zone));
      if (near !== undefined)
        this.connection = Connection.to(cluster, cluster.rumouredLeader(this.info), this.connection);
      failureCount = errorCode === ErrorCode.None ? 0 : failureCount + 1;
      if (failureCount > 0) await world.sleep(backoffMs(cluster, failureCount));
      if (isWanted()) await world.sleep(2 * pauseMs * dice.fraction());
    }
  }

  /** Resolves to the error code, or to undefined if no reply came. */
  async fetch(connection: Connection, partitionMaxBytes: number, rackId = ''): Promise<number | undefined> {
    const { history, info, position, isolationLevel } = this;
    const { world } = this.cluster;
    const partitions = [{ partition: info.index, fetchOffset: position, partitionMaxBytes }];
    const request = {
      maxWaitMs: 50,
      minBytes: 1,
      isolationLevel,
      rackId,
      topics: [{ topic: info.topic.name, partitions }],
    };
    const reply = await connection.call(Fetch, FETCH_VERSION, request, TIMEOUT_MS);
    if (reply === undefined) return undefined;
    const { errorCode, highWatermark, records, abortedTransactions } = reply.body.responses[0]!.partitions[0]!;
    world.trace?.(`a fetch at ${position} from ${connection.machine.host} gets ${errorName(errorCode)}`);
    if (reply.body.throttleTimeMs > 0) world.reach('a fetch was throttled');
    if (errorCode === ErrorCode.None) {
      this.position = history.checkRead(records!, position, reply.sentMs);
      this.onRecords?.(records!);
      if (highWatermark > history.endOffset || (this.position > position && this.position > highWatermark))
        history.violate('reads are committed', `the high watermark is ${highWatermark}`);
      if (this.readsCommitted) this.checkIsolation(records!, abortedTransactions ?? [], reply.sentMs);
      if (records!.length > 0 && connection.machine.nodeId !== info.assignment.leader?.nodeId && rackId !== '')
        world.reach('a follower served a fetch');
      if (records!.length === 0 && position < highWatermark) world.reach('a fetch came back empty below the watermark');
    } else world.reach(`a fetch got ${errorName(errorCode)}`);
    if (errorCode === ErrorCode.OffsetOutOfRange) {
      if (position >= history.keptOffset) history.violate('offsets only grow', `offset ${position} is out of range`);
      this.position = history.keptOffset;
    }
    return errorCode;
  }

  async listOffset(connection: Connection, timestamp: number): Promise<number | undefined> {
    const { history, info, isolationLevel } = this;
    const { deletedOffset } = history;
    const endBefore = this.readableOffset;
    const request = {
      isolationLevel,
      topics: [{ name: info.topic.name, partitions: [{ partitionIndex: info.index, timestamp }] }],
    };
    const reply = await connection.call(ListOffsets, LIST_OFFSETS_VERSION, request, TIMEOUT_MS);
    if (reply === undefined) return undefined;
    const { errorCode, offset } = reply.body.topics[0]!.partitions[0]!;
    if (errorCode !== ErrorCode.None) return errorCode;
    const answer = `${connection.machine.host} gave offset ${offset} for time ${timestamp}`;
    if (timestamp === LATEST) {
      if (offset < endBefore || offset > Math.max(this.readableOffset, history.keptOffset))
        history.violate('offsets only grow', answer);
    } else if (timestamp === EARLIEST) {
      if (offset < deletedOffset || offset > history.keptOffset) history.violate('offsets are true', answer);
    } else if (!this.isFirstAsLate(offset, timestamp, endBefore)) history.violate('offsets are true', answer);
    return errorCode;
  }

  private checkIsolation(records: Buffer, aborted: readonly Aborted[], sentMs: number): void {
    if (aborted.length > 0) this.cluster.world.reach('a fetch named aborted transactions');
    const fault = this.history.isolation.faultOfRead(records, aborted, sentMs);
    if (fault !== undefined) this.history.violate('reads are isolated', fault);
  }

  private isFirstAsLate(offset: number, timestampMs: number, endBefore: number): boolean {
    const { history } = this;
    const firstKept = ({ baseOffset, endOffset }: Entry): number => {
      let kept = baseOffset;
      while (kept < endOffset && history.keys?.mayGo(kept) === true) kept++;
      return kept;
    };
    const first = history.entries.find(
      (entry) =>
        entry.baseOffset >= history.keptOffset &&
        entry.timestampMs >= timestampMs &&
        firstKept(entry) < entry.endOffset,
    );
    if (offset === -1) return first === undefined || first.baseOffset >= endBefore;
    const isLate = (history.entryHolding(offset)?.timestampMs ?? -1) >= timestampMs;
    return isLate && (first === undefined || offset <= firstKept(first));
  }

  private drawTarget(): number {
    const { dice } = this.cluster.world;
    const { entries } = this.history;
    if (entries.length > 0 && dice.chance(0.3)) return dice.pick(entries).timestampMs + dice.integer(0, 1);
    return dice.chance(0.8) ? LATEST : EARLIEST;
  }
}
