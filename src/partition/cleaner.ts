import { MalformedMessageError } from '../../wire/reader.js';
import { batchBytesCeiling } from '../config/cross-checks.js';
import type { Settings } from '../config/settings.js';
import { type Clock, nextTurn } from '../platform/clock.js';
import type { Random } from '../platform/random.js';
import type { Leader } from '../replication/leader.js';
import { InterruptedError, OutOfRoomError, Pass, type PassParts } from '../storage/compaction/pass.js';
import { agedOffset, withMilestone } from '../storage/compaction/progress.js';
import { Schedule } from '../storage/compaction/schedule.js';
import { PacedWorkshop, UncompactableError } from '../storage/compaction/workshop.js';
import { DamageError } from '../storage/errors.js';
import { segmentMsFor } from '../storage/retention.js';
import type { Storage } from '../storage/storage.js';
import type { Logger } from '../telemetry/logger.js';
import type { CompactionMetrics } from './compaction-metrics.js';
import { type Partition, PARTITIONS_PER_TURN } from './partition.js';

const RETRY_AFTER_MS = 600_000;
const RETRY_ROOM_FACTOR = 1.25;

/** After a failure, a partition is left alone until this time, or until there is more room than this. */
interface Respite {
  readonly untilMs: number;
  readonly roomBytes: number;
}

export interface CleanerParts {
  readonly storage: Pick<Storage, 'seal' | 'repairs' | 'newSegmentWriter'>;
  readonly space: PassParts['space'];
  readonly settings: Settings;
  readonly clock: Clock;
  readonly random: Random;
  readonly logger: Logger;
  readonly counters: CompactionMetrics;
  readonly isStopped: () => boolean;
}

/** Compacts partitions, one pass at a time. */
export class Cleaner {
  private readonly passParts: PassParts;
  private readonly schedules = new WeakMap<Leader, Schedule>();
  private readonly respites = new WeakMap<Partition, Respite>();

  constructor(private readonly parts: CleanerParts) {
    const { settings, clock, storage, counters } = parts;
    const bytesPerSecond = settings['log.cleaner.io.max.bytes.per.second'];
    this.passParts = {
      ...parts,
      ...counters,
      writer: storage.newSegmentWriter(),
      workshop: new PacedWorkshop(clock, bytesPerSecond, batchBytesCeiling(settings), parts.isStopped),
      mapBytesMax: settings['log.cleaner.dedupe.buffer.size'],
    };
  }

  /** Gives each partition that needs it one pass, and goes round again while any is short of its goal. */
  async sweep(partitions: () => readonly Partition[]): Promise<void> {
    const { clock, isStopped } = this.parts;
    for (let hasMore = true; hasMore;) {
      hasMore = false;
      for (const [index, partition] of partitions().entries()) {
        if ((index + 1) % PARTITIONS_PER_TURN === 0) await nextTurn(clock);
        if (isStopped()) return;
        if (!partition.log.deleted && (await this.tend(partition))) hasMore = true;
      }
    }
  }

  /** Resolves to true if a pass has ended because its key map was full. */
  private async tend(partition: Partition): Promise<boolean> {
    const { log, replica } = partition;
    this.noteAge(partition);
    if (partition.leader !== undefined && partition.config.isCompacted) await this.decide(partition, partition.leader);
    const { cleanOffset, horizonOffset, sweptOffset } = log.state.compaction;
    const goalOffset = Math.max(cleanOffset, replica.compactionGoal);
    if (goalOffset === cleanOffset && sweptOffset >= horizonOffset) return false;
    if (this.isHindered(partition) || goalOffset > partition.decidedOffset) return false;
    const { revision } = log;
    await this.parts.storage.seal(log, goalOffset);
    if (log.deleted || log.revision !== revision || goalOffset > log.sealedOffset) return false;
    return (await this.compact(partition, goalOffset)) && log.state.compaction.cleanOffset < goalOffset;
  }

  private isHindered(partition: Partition): boolean {
    const { storage, space, clock } = this.parts;
    if (storage.repairs.affects(partition.log) || space.roomToCompactBytes < 0) return true;
    const respite = this.respites.get(partition);
    return (
      respite !== undefined && clock.monotonicMs() < respite.untilMs && space.roomToCompactBytes <= respite.roomBytes
    );
  }

  private noteAge({ log, config }: Partition): void {
    const { compaction } = log.state;
    if (compaction.cleanOffset <= (compaction.milestones.at(-1)?.offset ?? 0)) return;
    log.noteCompaction(withMilestone(compaction, this.parts.clock.wallMs(), config.deleteRetentionMs));
  }

  private async decide(partition: Partition, leader: Leader): Promise<void> {
    const { log, config, replica } = partition;
    const nowMs = this.parts.clock.wallMs();
    const schedule = this.schedules.get(leader) ?? new Schedule();
    this.schedules.set(leader, schedule);
    const policy = { ...config, segmentMs: Math.min(config.segmentMs, segmentMsFor(config.localRetention)) };
    await this.parts.storage.seal(log, schedule.sealOffset(log.state, policy, log.sealedOffset, nowMs));
    if (partition.leader !== leader) return;
    // The last record stays, so that a client which follows records alone gets to the end.
    const aged = Math.min(agedOffset(log.state.compaction, nowMs, config.deleteRetentionMs), log.commitOffset - 1);
    // The store is a copy too: a tombstone stays while an older value of its key may lie there.
    leader.raiseHorizon(partition.config.isTiered ? Math.min(aged, partition.remote?.cleanOffset ?? 0) : aged);
    if (replica.compactionGoal > log.state.compaction.cleanOffset) return;
    const limitOffset = Math.min(partition.decidedOffset, log.sealedOffset);
    replica.compactionGoal = schedule.goalOffset(log.state, policy, limitOffset, nowMs);
  }

  private async compact(partition: Partition, goalOffset: number): Promise<boolean> {
    const { log, config } = partition;
    const { clock, counters } = this.parts;
    const startMs = clock.monotonicMs();
    try {
      await new Pass(log, partition.authors, segmentMsFor(config.localRetention), this.passParts).run(goalOffset);
      counters.passes.value++;
      this.noteAge(partition);
      partition.replica.leader?.wakeFollowers();
      return true;
    } catch (error) {
      // Each attempt would fill the disk again, and have producers refused meanwhile.
      if (error instanceof OutOfRoomError)
        this.postpone(partition, { reason: error.message }, RETRY_ROOM_FACTOR * error.neededBytes);
      else if (error instanceof UncompactableError || error instanceof MalformedMessageError)
        this.postpone(partition, { err: error }, Infinity);
      // The read has reported damage, and repair will follow.
      else if (!(error instanceof InterruptedError || error instanceof DamageError)) throw error;
      return false;
    } finally {
      counters.seconds.value += (clock.monotonicMs() - startMs) / 1000;
    }
  }

  private postpone(partition: Partition, cause: object, roomBytes: number): void {
    const { clock, logger, counters } = this.parts;
    const { topic, index } = partition.info;
    logger.error({ ...cause, tenant: topic.tenant, topic: topic.name, partition: index }, 'cannot compact a partition');
    counters.failures.cell(topic.tenant).value++;
    this.respites.set(partition, { untilMs: clock.monotonicMs() + RETRY_AFTER_MS, roomBytes });
  }
}
