import { ErrorCode } from '../../wire/errors.js';
import type { Clock } from '../platform/clock.js';
import { type Random, randomId } from '../platform/random.js';
import { type CanaryClient, RequestFailure, type Sending } from './client.js';
import { type Findings, type Mark, reconcile, total } from './reconcile.js';

/** The first holds the published ids, and the second the results of consuming them. */
export const PARTITIONS = [0, 1] as const;

/** After these, the same batches would fail in the same way. */
const DEAD_ENDS: ReadonlySet<ErrorCode | undefined> = new Set([
  ErrorCode.OutOfOrderSequenceNumber,
  ErrorCode.UnknownProducerId,
  ErrorCode.InvalidProducerEpoch,
  ErrorCode.InvalidTimestamp,
  ErrorCode.OffsetOutOfRange,
]);

export type ProbeClient = Pick<CanaryClient, 'newProducerId' | 'publish' | 'consume' | 'commit' | 'committed'>;

interface Probe extends Sending {
  /** What was committed when it began, which outlasts a restart of this node. */
  readonly before: readonly (Mark | undefined)[];
}

/** Takes one id after another through a topic. A probe that fails is repeated with the same id and the same batches. */
export class Prober {
  private producerId: number | undefined;
  private sequence = 0;
  private probe: Probe | undefined;
  private lastCommitted: readonly Mark[] = [];

  constructor(
    private readonly client: ProbeClient,
    private readonly topicId: string,
    private readonly parts: { readonly clock: Pick<Clock, 'wallMs'>; readonly random: Random },
  ) {}

  /** Rejects with a `RequestFailure` if the probe could not be finished. */
  async attempt(): Promise<Findings> {
    try {
      const findings = await this.carryOut((this.probe ??= await this.begin()));
      this.probe = undefined;
      this.sequence++;
      return findings;
    } catch (error) {
      // Another producer's copy of the id would be a duplicate of our own making, so the id goes too.
      if (error instanceof RequestFailure && DEAD_ENDS.has(error.errorCode)) this.producerId = this.probe = undefined;
      throw error;
    }
  }

  private async begin(): Promise<Probe> {
    const { client, topicId, parts } = this;
    if (this.producerId === undefined) {
      this.producerId = await client.newProducerId();
      this.sequence = 0;
    }
    const { producerId, sequence } = this;
    const before = await client.committed(PARTITIONS);
    // A coordinator that has not heard of the topic yet answers for the deleted one of the same name.
    if (before.some((mark) => mark?.id.includes(':') === true && !mark.id.startsWith(`${topicId}:`)))
      throw new RequestFailure('OffsetFetch', ErrorCode.InconsistentTopicId);
    const id = `${topicId}:${randomId(parts.random)}-${sequence}`;
    return { id, producerId, sequence, timestampMs: parts.clock.wallMs(), before };
  }

  private async carryOut(probe: Probe): Promise<Findings> {
    const { client, lastCommitted } = this;
    const marks: Mark[] = [];
    // A commit that a failed probe made later is no loss, but an earlier one or none is.
    const isCommitLost = lastCommitted.some(({ offset }, index) => (probe.before[index]?.offset ?? -1) < offset);
    const findings: Findings[] = [{ lostCount: Number(isCommitLost), duplicateCount: 0 }];
    for (const index of PARTITIONS) {
      const { offset, logStartOffset } = await client.publish(index, probe);
      const mark = { id: probe.id, offset };
      // The record before is read once more, because it is the end of a log that a failover would lose.
      const previous = probe.before[index];
      const expected = previous !== undefined && previous.offset >= logStartOffset ? [previous, mark] : [mark];
      const fromOffset = Math.min(...expected.map((each) => each.offset));
      findings.push(reconcile(expected, await client.consume(index, fromOffset, offset)));
      marks.push(mark);
    }
    await client.commit(marks);
    this.lastCommitted = marks;
    return total(findings);
  }
}
