// Records the cutovers of the partitions that this node leads. See src/control/cutovers.ts.
import { ErrorCode } from '../../wire/errors.js';
import type { Cutover } from '../control/cutovers.js';
import type { TopicCatalog } from '../control/topics.js';
import type { ClusterView, TopicInfo } from '../control/view.js';
import { type Clock, sleep } from '../platform/clock.js';
import type { Partition } from './partition.js';

const STORE_TIMEOUT_MS = 5000;
const RETRY_MS = 50;

export interface CutoverParts {
  readonly view: ClusterView;
  readonly catalog: TopicCatalog;
  readonly partitions: ReadonlyMap<number, Partition>;
  readonly clock: Clock;
  readonly isStopped: () => boolean;
  readonly fail: (error: unknown) => void;
}

export class CutoverClerk {
  private readonly busy = new Set<TopicInfo>();

  constructor(private readonly parts: CutoverParts) {}

  /** For every topic that is new or has changed. */
  review(topic: TopicInfo): void {
    if (this.busy.has(topic) || !isUnfinished(topic)) return;
    this.busy.add(topic);
    this.finish(topic).catch(this.parts.fail);
  }

  /** Goes on until every cutover is recorded, as this node may yet come to lead a partition that lacks one. */
  private async finish(topic: TopicInfo): Promise<void> {
    const { view, catalog, partitions, clock, isStopped } = this.parts;
    while (!isStopped() && view.holds(topic) && isUnfinished(topic)) {
      const finding = (topic.record.growths ?? []).flatMap(({ id: growthId, cutovers = [] }) =>
        cutovers.flatMap((recorded, index) => {
          const partition = recorded === null ? partitions.get(topic.partitions[index]!.logId) : undefined;
          return partition?.isWritable === true ? cutoverOf(partition, growthId) : [];
        }),
      );
      const found = (await Promise.all(finding)).filter((cutover) => cutover !== undefined);
      if (found.length > 0) await catalog.recordCutovers(topic, found, STORE_TIMEOUT_MS);
      if (isUnfinished(topic)) await sleep(clock, RETRY_MS);
    }
    this.busy.delete(topic);
  }
}

function isUnfinished({ record }: TopicInfo): boolean {
  return record.growths?.some(({ cutovers }) => cutovers?.includes(null)) === true;
}

/**
 * This leader appends no more moved keys. Nor does any later one, since the store names it after the growth. Whatever
 * an earlier one committed is in this log. The wait makes sure that the log never ends below the cutover.
 */
function cutoverOf(partition: Partition, growthId: number): Promise<Cutover | undefined> {
  const { endOffset } = partition.log.state;
  const cutover = { growthId, index: partition.info.index, offset: endOffset };
  return new Promise((resolve) =>
    partition.awaitCommit({
      endOffset,
      settle: (errorCode) => resolve(errorCode === ErrorCode.None ? cutover : undefined),
    }),
  );
}
