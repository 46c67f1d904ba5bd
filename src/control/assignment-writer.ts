import { type Clock, sleep } from '../platform/clock.js';
import type { Assignment } from '../replication/assignment.js';
import { keys } from './records.js';
import { type MetadataStore, StoreUnavailableError, TRANSACTION_OPERATIONS_MAX } from './store/store.js';
import type { ClusterView, PartitionInfo, TopicInfo } from './view.js';

const TRANSACTIONS_AT_ONCE = 4;
const RETRY_AFTER_MS = 100;

interface Proposal {
  readonly partition: PartitionInfo;
  readonly revision: number;
  readonly assignment: Assignment;
  readonly finished: (() => void) | undefined;
}

/** Writes partition records by compare-and-swap, many to a transaction. */
export class AssignmentWriter {
  /** Told when a proposal has finished, whoever made it. The controller ignores a partition until then. */
  onFinished: (partition: PartitionInfo) => void = () => {};
  private readonly pending = new Set<PartitionInfo>();
  private queue: Proposal[] = [];
  private runningCount = 0;
  private scheduled = false;
  private closed = false;

  constructor(
    private readonly store: MetadataStore,
    private readonly view: ClusterView,
    private readonly clock: Clock,
    private readonly fail: (error: unknown) => void,
  ) {}

  isPending(partition: PartitionInfo): boolean {
    return this.pending.has(partition);
  }

  /**
   * Replaces the record that the view shows now, if it is still the latest. The caller learns the outcome from the
   * view when `finished` is called, and proposes again if it must.
   */
  propose(partition: PartitionInfo, assignment: Assignment, finished?: () => void): void {
    this.pending.add(partition);
    this.queue.push({ partition, revision: partition.revision, assignment, finished });
    if (this.scheduled) return;
    this.scheduled = true;
    this.clock.defer(() => {
      this.scheduled = false;
      this.startTransactions();
    });
  }

  close(): void {
    this.closed = true;
  }

  private startTransactions(): void {
    while (this.queue.length > 0 && this.runningCount < TRANSACTIONS_AT_ONCE && !this.closed) {
      this.runningCount++;
      this.run(this.queue.splice(0, countThatFits(this.queue))).catch(this.fail);
    }
  }

  private async run(proposals: Proposal[]): Promise<void> {
    const { view } = this;
    try {
      await this.write(
        proposals.filter(({ partition, revision }) => partition.revision === revision && view.holds(partition.topic)),
      );
    } catch (error) {
      if (!(error instanceof StoreUnavailableError)) throw error;
      if (!this.closed) await sleep(this.clock, RETRY_AFTER_MS);
    }
    this.runningCount--;
    for (const { partition, finished } of proposals) {
      this.pending.delete(partition);
      if (this.closed) continue;
      finished?.();
      this.onFinished(partition);
    }
    this.startTransactions();
  }

  private async write(proposals: Proposal[]): Promise<void> {
    if (proposals.length === 0) return;
    const keyOf = ({ topic, index }: PartitionInfo): string => keys.partition(topic.topicId, index);
    // A first record must not outlive a topic that has just been deleted.
    const newTopics = new Set(
      proposals.filter(({ revision }) => revision === 0).map(({ partition }) => partition.topic),
    );
    const revision = await this.store.transact({
      expect: [
        ...proposals.map(({ partition, revision }) => ({ key: keyOf(partition), revision })),
        ...[...newTopics].map(({ tenant, name, revision }) => ({ key: keys.topic(tenant, name), revision })),
      ],
      apply: proposals.map(({ partition, assignment }) => ({
        put: keyOf(partition),
        value: JSON.stringify(assignment),
      })),
    });
    if (revision === undefined || this.view.revision < revision) await this.store.sync();
  }
}

/** How many of the first proposals one transaction can check: each partition, and once the topic of any first record. */
function countThatFits(proposals: readonly Proposal[]): number {
  const newTopics = new Set<TopicInfo>();
  for (const [count, { partition, revision }] of proposals.entries()) {
    if (revision === 0) newTopics.add(partition.topic);
    if (count + 1 + newTopics.size > TRANSACTION_OPERATIONS_MAX) return count;
  }
  return proposals.length;
}
