// The winner of an unclean election may lack records that are safe in the object store. It begins after them, so that
// they are served as before and their offsets are not given out again.
import { type Clock, sleep } from '../../platform/clock.js';
import type { Logger } from '../../telemetry/logger.js';
import type { Partition } from '../partition.js';
import { ProducerState } from '../producer-state.js';
import { startAfterStore } from './decisions.js';
import { readSegmentList, type SegmentCatalog } from './segment-catalog.js';

const RETRY_MS = 1000;

export interface SuccessionParts {
  readonly nodeId: number;
  readonly catalog: SegmentCatalog;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly clock: Clock;
  readonly logger: Logger;
  readonly isStopped: () => boolean;
  readonly fail: (error: unknown) => void;
}

export class Succession {
  /** The epoch for which the catalog is being asked. */
  private readonly asking = new WeakMap<Partition, number>();

  constructor(private readonly parts: SuccessionParts) {}

  /** Whether the replica must not lead yet. It is then given its assignment once the catalog has been read. */
  holdsBack(partition: Partition): boolean {
    const { epoch } = partition.info.assignment;
    if (!this.mayLackHistory(partition) || !partition.replica.honours(epoch)) return false;
    if (this.asking.get(partition) !== epoch) {
      this.asking.set(partition, epoch);
      this.succeed(partition, epoch).catch(this.parts.fail);
    }
    return true;
  }

  /** A log with a marker from the unclean epoch on stems from a leader that has been through this. */
  private mayLackHistory({ config, info, log }: Partition): boolean {
    const { leader, uncleanEpoch } = info.assignment;
    if (uncleanEpoch === undefined || !config.isTiered || leader?.nodeId !== this.parts.nodeId) return false;
    return log.state.lastEpoch < uncleanEpoch && this.parts.catalog.exists();
  }

  private async succeed(partition: Partition, epoch: number): Promise<void> {
    const { catalog, partitions, clock, logger, isStopped } = this.parts;
    const { info, log, replica } = partition;
    const owner = { tenant: info.topic.tenant, topicId: info.topic.topicId, partition: info.index };
    const named = { ...owner, topic: info.topic.name };
    const isCurrent = (): boolean =>
      !isStopped() &&
      partitions.get(info.logId) === partition &&
      info.assignment.epoch === epoch &&
      replica.promisedEpoch === epoch &&
      log.state.lastEpoch < epoch;
    for (let attempt = 0; isCurrent(); attempt++) {
      const list = await readSegmentList(catalog, owner, epoch);
      if (!isCurrent()) return;
      if (list !== undefined) {
        const start = startAfterStore(list, log.state.end);
        if (start !== undefined) {
          const producers = new ProducerState(clock);
          // Any of the stored batches may hold a reference, which must never pass for a value.
          producers.referencesEndOffset = start.offset;
          log.restartAt({ ...start, derivedBase64: producers.encode(start.offset).toString('base64') });
          logger.warn({ ...named, offset: start.offset }, 'the log goes on after its records in the object store');
        }
        return replica.assign(info.assignment);
      }
      if (attempt === 0)
        logger.warn(named, 'after an unclean election, the partition waits for the catalog of objects');
      await sleep(clock, RETRY_MS);
    }
  }
}
