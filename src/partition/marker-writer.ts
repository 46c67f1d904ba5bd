import { ErrorCode } from '../../wire/errors.js';
import type { TransactionMarker } from '../../wire/transaction-marker.js';
import { isCopy } from '../control/mirror-records.js';
import type { Clock } from '../platform/clock.js';
import type { Storage } from '../storage/storage.js';
import type { Partition } from './partition.js';
import { TransactionState } from './transaction-state.js';

export interface MarkerWriterParts {
  readonly storage: Pick<Storage, 'hasRoom' | 'whenRoom'>;
  readonly clock: Clock;
}

/** Given the log as it is at the moment of the append: the marker, nothing if none is needed, or a refusal. */
type Choice = (transactions: TransactionState) => TransactionMarker | ErrorCode;

/** Appends the markers that end transactions. Each call resolves to no error once its marker has committed. */
export class MarkerWriter {
  constructor(private readonly parts: MarkerWriterParts) {}

  /** For a coordinator, which may send the same marker any number of times, and at any later time. */
  write(partition: Partition, marker: TransactionMarker): Promise<ErrorCode> {
    return this.submit(partition, (transactions) => {
      const last = transactions.lastMarkerOf(marker.producerId);
      // No transaction of this cluster has records in a copy, whose offsets are all its source's.
      if (marker.serial <= last.serial || isCopy(partition.info.topic.record)) return ErrorCode.None;
      // A copied marker has a negative serial, and the epoch of another cluster's coordinator.
      const isFenced = last.serial >= 0 && marker.coordinatorEpoch < last.coordinatorEpoch;
      return isFenced ? ErrorCode.TransactionCoordinatorFenced : marker;
    });
  }

  /** For an operator. The marker repeats the last one's serial and coordinator epoch, so it can fence nobody. */
  abort(partition: Partition, producerId: number, producerEpoch: number, coordinatorEpoch: number): Promise<ErrorCode> {
    return this.submit(partition, (transactions) => {
      const last = transactions.lastMarkerOf(producerId);
      if (producerEpoch !== partition.producers.epochOf(producerId)) return ErrorCode.InvalidProducerEpoch;
      if (coordinatorEpoch < last.coordinatorEpoch) return ErrorCode.TransactionCoordinatorFenced;
      if (transactions.firstOffsetOf(producerId) < 0) return ErrorCode.None;
      return { ...last, producerId, producerEpoch, isCommit: false };
    });
  }

  private submit(partition: Partition, choose: Choice): Promise<ErrorCode> {
    return new Promise((settle) => this.attempt(partition, choose, settle));
  }

  private attempt(partition: Partition, choose: Choice, settle: (errorCode: ErrorCode) => void): void {
    const { storage, clock } = this.parts;
    const { state } = partition.log;
    if (partition.leader === undefined || partition.isHandingOver) return settle(ErrorCode.NotLeaderOrFollower);
    if (!partition.isWritable) return settle(ErrorCode.NotEnoughReplicas);
    const transactions = state.derived.transactions ?? new TransactionState();
    const chosen = choose(transactions);
    if (typeof chosen !== 'number') {
      const batch = transactions.markerBatch(chosen, state.endOffset, clock.wallMs());
      if (!storage.hasRoom(batch.length)) {
        return storage.whenRoom(batch.length, () => this.attempt(partition, choose, settle), 'cluster');
      }
      partition.append(batch);
    } else if (chosen !== ErrorCode.None) return settle(chosen);
    partition.awaitCommit({ endOffset: state.endOffset, settle });
  }
}
