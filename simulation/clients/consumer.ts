import type { PartitionInfo } from '../../src/control/view.js';
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Fetch } from '../../wire/generated/fetch.js';
import { ListOffsets } from '../../wire/generated/list-offsets.js';
import type { Entry, History } from '../checks/history.js';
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
  private readonly history: History;
  private connection: Connection | undefined;

  constructor(
    private readonly cluster: Cluster,
    private readonly info: PartitionInfo,
  ) {
    this.history = cluster.historyOf(info);
  }

  /** Goes on while `isWanted`, and then until it has read everything. */
  async run(isWanted: () => boolean, pauseMs: number): Promise<void> {
    const { cluster, history } = this;
    const { world } = cluster;
    const { dice } = world;
    for (let failureCount = 0; isWanted() || this.position < history.endOffset;) {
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
    const { history, info, position } = this;
    const { world } = this.cluster;
    const partitions = [{ partition: info.index, fetchOffset: position, partitionMaxBytes }];
    const request = { maxWaitMs: 50, minBytes: 1, rackId, topics: [{ topic: info.topic.name, partitions }] };
    const reply = await connection.call(Fetch, FETCH_VERSION, request, TIMEOUT_MS);
    if (reply === undefined) return undefined;
    const { errorCode, highWatermark, records } = reply.body.responses[0]!.partitions[0]!;
    world.trace?.(`a fetch at ${position} from ${connection.machine.host} gets ${errorName(errorCode)}`);
    if (errorCode === ErrorCode.None) {
      this.position = history.checkRead(records!, position, reply.sentMs);
      if (highWatermark > history.endOffset || (this.position > position && this.position > highWatermark))
        history.violate('reads are committed', `the high watermark is ${highWatermark}`);
      if (records!.length > 0 && connection.machine.nodeId !== info.assignment.leader?.nodeId && rackId !== '')
        world.reach('a follower served a fetch');
      if (records!.length === 0 && position < highWatermark) world.reach('a fetch came back empty below the watermark');
    } else world.reach(`a fetch got ${errorName(errorCode)}`);
    if (errorCode === ErrorCode.OffsetOutOfRange) {
      if (position >= history.startOffset) history.violate('offsets only grow', `offset ${position} is out of range`);
      this.position = history.startOffset;
    }
    return errorCode;
  }

  async listOffset(connection: Connection, timestamp: number): Promise<number | undefined> {
    const { history, info } = this;
    const endBefore = history.endOffset;
    const request = { topics: [{ name: info.topic.name, partitions: [{ partitionIndex: info.index, timestamp }] }] };
    const reply = await connection.call(ListOffsets, LIST_OFFSETS_VERSION, request, TIMEOUT_MS);
    if (reply === undefined) return undefined;
    const { errorCode, offset } = reply.body.topics[0]!.partitions[0]!;
    if (errorCode !== ErrorCode.None) return errorCode;
    const answer = `${connection.machine.host} gave offset ${offset} for time ${timestamp}`;
    if (timestamp === LATEST) {
      if (offset < endBefore || offset > history.endOffset) history.violate('offsets only grow', answer);
    } else if (timestamp === EARLIEST) {
      if (offset < 0 || offset > history.startOffset) history.violate('offsets are true', answer);
    } else if (!this.isFirstAsLate(offset, timestamp, endBefore)) history.violate('offsets are true', answer);
    return errorCode;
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
        entry.baseOffset >= history.startOffset &&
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
