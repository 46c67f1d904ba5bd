import { ErrorCode } from '../../wire/errors.js';
import { checkWritable } from '../control/mirror-records.js';
import type { Partition } from '../partition/partition.js';
import { trimDeleted } from '../partition/retention-sweep.js';
import type { Clock } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';
import type { Access } from './access.js';
import type { Audit } from './audit.js';
import type { Locator, PartitionName } from './locator.js';
import { boundTimeout } from './topic-requests.js';
import type { TrafficCounters } from './traffic-counters.js';

/** As an offset, asks that everything committed be deleted. */
const HIGH_WATERMARK = -1;

export interface Deletion extends PartitionName {
  /** The first offset to keep. */
  readonly offset: number;
}

export interface DeletionAnswer {
  readonly errorCode: ErrorCode;
  readonly firstOffset: number;
}

export interface RecordDeletionParts {
  readonly access: Access;
  readonly locator: Locator;
  readonly counters: TrafficCounters;
  readonly clock: Clock;
  readonly audit: Audit;
}

/** Deletes the oldest records of the partitions that this node leads. */
export class RecordDeletionService {
  constructor(private readonly parts: RecordDeletionParts) {}

  /** One answer for each deletion, in order. Success means that a majority holds the deletion durably. */
  async delete(principal: Principal, deletions: readonly Deletion[], timeoutMs: number): Promise<DeletionAnswer[]> {
    const { access, locator, counters, clock } = this.parts;
    const { tenant } = principal;
    await locator.settle(tenant, deletions);
    const answers: DeletionAnswer[] = deletions.map(() => failure(ErrorCode.RequestTimedOut));
    const attempts = deletions.map(async (deletion, at) => {
      const partition = access.allowsTopic(principal, 'Delete', deletion)
        ? locator.find(tenant, deletion)
        : ErrorCode.TopicAuthorizationFailed;
      answers[at] =
        typeof partition === 'number'
          ? failure(partition)
          : await this.deleteFrom(principal, partition, deletion.offset);
    });
    await new Promise<unknown>((resolve, reject) => {
      const timer = clock.after(boundTimeout(timeoutMs), () => resolve(undefined));
      Promise.all(attempts)
        .finally(() => timer.cancel())
        .then(resolve, reject);
    });
    for (const { errorCode } of answers)
      if (errorCode !== ErrorCode.None) counters.refused(tenant, 'delete', errorCode);
    return [...answers];
  }

  private async deleteFrom(principal: Principal, partition: Partition, wanted: number): Promise<DeletionAnswer> {
    const { log, info } = partition;
    const leader = partition.leader!;
    if (!partition.config.mayDeleteRecords || checkWritable(info.topic.record) !== undefined)
      return failure(ErrorCode.PolicyViolation);
    // A leader that has been replaced has an old high watermark, and would delete too little or refuse wrongly.
    if (!(await leader.confirm()) || partition.leader !== leader) return failure(ErrorCode.NotLeaderOrFollower);
    const offset = wanted === HIGH_WATERMARK ? log.commitOffset : wanted;
    if (offset < 0 || offset > log.commitOffset) return failure(ErrorCode.OffsetOutOfRange);
    // What retention has taken here may still be on the others, so it is made part of the promise.
    const deletesAny = offset > partition.firstOffset;
    const firstOffset = Math.max(offset, partition.firstOffset);
    if (!(await leader.deleteBefore(firstOffset))) return failure(ErrorCode.NotLeaderOrFollower);
    trimDeleted(partition);
    const details = { topic: info.topic.name, partition: info.index, firstOffset };
    if (deletesAny) this.parts.audit.record(principal, 'records deleted', details);
    return { errorCode: ErrorCode.None, firstOffset };
  }
}

function failure(errorCode: ErrorCode): DeletionAnswer {
  return { errorCode, firstOffset: -1 };
}
