import type { Clock } from '../platform/clock.js';
import { Slices } from '../platform/slices.js';
import { committedBytesFrom, isPlaced } from '../storage/stretch.js';
import type { Logger } from '../telemetry/logger.js';
import { type BacklogHead, findHead, glanceAtHead } from './backlog-head.js';
import type { Partition } from './partition.js';

/** In each of two generations. */
const HEADS_KEPT_MAX = 50_000;

export interface BacklogQuery {
  readonly places: readonly (readonly [logId: number, offset: number])[];
  /** How long to spend reading batches. What is left then is estimated. */
  readonly readMsMax: number;
}

/** What lies between an offset and the commit watermark. Its fields are positional because thousands cross the network. */
export type Backlog = readonly [
  startOffset: number,
  endOffset: number,
  records: number,
  bytes: number,
  /** Of the first record; -1 if there is none or it is unknown. */
  timestampMs: number,
  isEstimate: boolean,
];

export interface BacklogParts {
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly clock: Clock;
  readonly logger: Logger;
}

interface KeptHead extends BacklogHead {
  readonly history: string;
  readonly progress: string;
}

/** Measures backlogs in the partitions that this node leads. A consumer that stands still costs one read in all. */
export class Backlogs {
  private heads = new Map<string, KeptHead>();
  private olderHeads = new Map<string, KeptHead>();
  /** Reading starts where it last ran out of time, so that every place has its turn. */
  private cursor = 0;

  constructor(private readonly parts: BacklogParts) {}

  /** Null for a partition that is not led here. Never rejects. */
  async measure({ places, readMsMax }: BacklogQuery): Promise<(Backlog | null)[]> {
    const { clock } = this.parts;
    const slices = new Slices(clock);
    const backlogs = await slices.map(places, ([logId, offset]) => this.reckon(logId, offset));
    const unread = [...backlogs.keys()].filter((at) => backlogs[at]?.[5] === true);
    const startMs = clock.monotonicMs();
    const { cursor } = this;
    for (let count = 0; count < unread.length && clock.monotonicMs() - startMs < readMsMax; count++) {
      if (slices.isSpent) await slices.next();
      const at = unread[(cursor + count) % unread.length]!;
      const [logId, offset] = places[at]!;
      backlogs[at] = this.reckon(logId, offset, await this.read(logId, offset));
      this.cursor++;
    }
    return backlogs;
  }

  private reckon(logId: number, committedOffset: number, fresh?: BacklogHead): Backlog | null {
    const partition = this.parts.partitions.get(logId);
    if (partition?.leader === undefined) return null;
    const { log } = partition;
    const { commitOffset } = log;
    const { firstOffset } = partition;
    const offset = Math.max(committedOffset, firstOffset);
    const none: Backlog = [firstOffset, commitOffset, 0, 0, -1, false];
    if (offset >= commitOffset) return none;
    if (offset < log.state.startOffset) {
      // The catalog's figures are enough for an estimate, and a scrape must not read from the object store.
      const { bytes = 0, timestampMs = -1 } = partition.remote?.stretchFrom(offset) ?? {};
      const localBytes =
        log.state.startOffset < commitOffset ? committedBytesFrom(log, log.state.startOffset, undefined) : 0;
      return [firstOffset, commitOffset, commitOffset - offset, bytes + localBytes, timestampMs, true];
    }
    const head = fresh ?? glanceAtHead(partition, offset) ?? this.recall(partition, offset);
    if (head !== undefined) {
      const { first, place, idleCount } = head;
      if (first === undefined) return none;
      // Retention may have passed it during the read.
      if (first.offset >= offset) {
        const records = commitOffset - first.offset - idleCount;
        const bytes = committedBytesFrom(log, first.offset, place);
        return [firstOffset, commitOffset, records, bytes, first.timestampMs, false];
      }
    }
    // No record of a segment is later than this, so the age is never overstated.
    const timestampMs = offset < log.state.flushedOffset ? log.state.segmentHolding(offset).maxTimestamp : -1;
    const bytes = committedBytesFrom(log, offset, undefined);
    return [firstOffset, commitOffset, commitOffset - offset, bytes, timestampMs, true];
  }

  private async read(logId: number, committedOffset: number): Promise<BacklogHead | undefined> {
    const partition = this.parts.partitions.get(logId);
    if (partition?.leader === undefined) return undefined;
    const offset = Math.max(committedOffset, partition.firstOffset);
    if (offset < partition.log.state.startOffset) return undefined;
    // Several groups may stand at the same offset.
    const known = this.recall(partition, offset);
    if (known !== undefined) return known;
    const [history, progress] = [historyOf(partition), progressOf(partition)];
    try {
      const head = await findHead(partition, offset);
      this.keep(`${logId}/${offset}`, { ...head, history, progress });
      return head;
    } catch (error) {
      // Damage has been noted for repair by the read itself.
      this.parts.logger.debug({ err: error, logId, offset }, 'cannot read the start of a backlog');
      return undefined;
    }
  }

  private recall(partition: Partition, offset: number): BacklogHead | undefined {
    const key = `${partition.info.logId}/${offset}`;
    const head = this.heads.get(key) ?? this.olderHeads.get(key);
    if (head?.history !== historyOf(partition)) return undefined;
    if (!head.isFinal && head.progress !== progressOf(partition)) return undefined;
    if (head.first !== undefined && !isPlaced(partition.log, head.first.offset, head.place)) return undefined;
    this.keep(key, head);
    return head;
  }

  private keep(key: string, head: KeptHead): void {
    if (this.heads.size >= HEADS_KEPT_MAX) [this.olderHeads, this.heads] = [this.heads, new Map()];
    this.heads.set(key, head);
  }
}

/** Changes when stored batches do. */
function historyOf({ log: { revision, state } }: Partition): string {
  return `${state.identity.replicaId}/${revision}/${state.compaction.cleanOffset}/${state.compaction.sweptOffset}`;
}

function progressOf({ log, decidedOffset }: Partition): string {
  return `${log.commitOffset}/${decidedOffset}`;
}
