import { ErrorCode } from '../../../wire/errors.js';
import { leastEpochOf } from '../../control/mirror-records.js';
import type { Partition } from '../../partition/partition.js';
import type { Procedure } from '../../replication/calls.js';
import { placeOf } from '../source/survey.js';
import { type CutoverParts, type Subject, topicsOf } from './parts.js';

const CALL_TIMEOUT_MS = 10_000;

/** Readies promoted partitions for their own writes. */
export class Opener {
  private readonly askLeader: Procedure<number[], boolean[]>;

  constructor(private readonly parts: CutoverParts) {
    this.askLeader = parts.calls.define('mirrorOpen', (logIds: number[]) =>
      Promise.all(logIds.map((logId) => this.openHere(parts.partitions.get(logId)))),
    );
  }

  /** Resolves to the partitions that are not ready yet. */
  async open(subject: Subject): Promise<string[]> {
    const { view, membership } = this.parts;
    const all = topicsOf(view, subject).flatMap(({ partitions }) => partitions);
    const closed = new Set(all);
    await Promise.all(
      membership.liveNodes().map(async ({ nodeId }) => {
        const led = all.filter((partition) => membership.leaderOf(partition)?.nodeId === nodeId);
        const answers = await this.askLeader(
          nodeId,
          led.map(({ logId }) => logId),
          CALL_TIMEOUT_MS,
        );
        for (const [at, partition] of led.entries()) if (answers?.[at] === true) closed.delete(partition);
      }),
    );
    return Array.from(closed, ({ topic, index }) => placeOf({ topic: topic.name, index }));
  }

  /** A transaction that was copied open has no coordinator here, and would hold its readers back for ever. */
  private async openHere(partition: Partition | undefined): Promise<boolean> {
    if (partition?.leader === undefined) return false;
    const { producers, info } = partition;
    const { record } = info.topic;
    if (record.mirror?.isPromoted !== true || partition.leader.epoch < leastEpochOf(record)) return false;
    const copiedEnd = record.mirror.promotedAt?.[info.index] ?? 0;
    const { transactions } = producers;
    const aborts = [...(transactions?.busyProducers() ?? [])]
      .filter((producerId) => transactions!.firstOffsetOf(producerId) < copiedEnd)
      .map((producerId) => {
        const { coordinatorEpoch } = transactions!.lastMarkerOf(producerId);
        return this.parts.markers.abort(partition, producerId, producers.epochOf(producerId), coordinatorEpoch);
      });
    return (await Promise.all(aborts)).every((errorCode) => errorCode === ErrorCode.None);
  }
}
