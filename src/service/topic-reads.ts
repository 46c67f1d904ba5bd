// Reading without a group: the caller keeps its own offsets, and nothing is stored for it.
import { ErrorCode, errorName } from '../../wire/errors.js';
import { Refusal } from '../control/refusal.js';
import type { Clock } from '../platform/clock.js';
import type { Principal } from '../tenancy/principal.js';
import { invalidRequest } from './config-requests.js';
import type { LogReader, Want } from './deliveries/log-reader.js';
import {
  hasReferences,
  overheadOf,
  type Passage,
  type Presentation,
  writeMessages,
} from './deliveries/message-writer.js';
import type { Links } from './payloads/links.js';
import { findPermitted, type PermittedTopicParts } from './permitted-topic.js';
import type { Slicer } from './slices.js';

export interface TopicRead extends Presentation {
  readonly offsets?: readonly { readonly partition: number; readonly offset: Want['offset'] }[] | undefined;
  /** For the partitions that `offsets` does not name. Without either, every partition is read from its start. */
  readonly from?: 'earliest' | 'latest' | undefined;
  readonly maxBytes: number;
  readonly waitMs: number;
}

/** Offsets that retention or a deletion took before they were read. */
export interface Gap {
  readonly topic: string;
  readonly partition: number;
  readonly fromOffset: number;
  readonly toOffset: number;
}

export interface PartitionError {
  readonly topic: string;
  readonly partition: number;
  readonly code: string;
}

/** A reply whose messages are JSON already, as the members of an array. */
export interface WithMessages<Rest> {
  readonly rest: Rest;
  readonly messages: readonly Buffer[];
}

export interface TopicReadReply {
  /** To be sent with the next read as it is. Those that were served come last, so that none starves. */
  readonly offsets: NonNullable<TopicRead['offsets']>;
  readonly skipped: readonly Gap[];
  readonly errors: readonly PartitionError[];
}

export interface TopicReadParts extends PermittedTopicParts {
  readonly reader: LogReader;
  readonly slicer: Slicer;
  readonly links: Links;
  readonly clock: Clock;
}

export class TopicReadService {
  constructor(private readonly parts: TopicReadParts) {}

  async read(
    principal: Principal,
    topicName: string,
    request: TopicRead,
    signal: AbortSignal,
  ): Promise<WithMessages<TopicReadReply> | Refusal> {
    const { clock } = this.parts;
    const deadlineMs = clock.monotonicMs() + request.waitMs;
    const { from = request.offsets === undefined ? 'earliest' : undefined } = request;
    const skipped: Gap[] = [];
    // Markers and aborted records end a wait without a message to show for it.
    for (let { offsets } = request; ;) {
      const waitMs = Math.max(0, deadlineMs - clock.monotonicMs());
      const reply = await this.readOnce(principal, topicName, { ...request, offsets, from, waitMs }, signal);
      if (reply instanceof Refusal) return reply;
      skipped.push(...reply.rest.skipped);
      const isOver = signal.aborted || deadlineMs - clock.monotonicMs() < 1;
      if (isOver || reply.messages.some(({ length }) => length > 0))
        return { ...reply, rest: { ...reply.rest, skipped } };
      ({ offsets } = reply.rest);
    }
  }

  private async readOnce(
    principal: Principal,
    topicName: string,
    request: TopicRead,
    signal: AbortSignal,
  ): Promise<WithMessages<TopicReadReply> | Refusal> {
    const { reader, slicer } = this.parts;
    const { offsets = [], from, maxBytes, waitMs } = request;
    const topic = await findPermitted(this.parts, principal, 'Read', topicName);
    if (topic instanceof Refusal) return topic;
    const starts = new Map(offsets.map(({ partition, offset }) => [partition, offset]));
    if (starts.size < offsets.length) return invalidRequest('offsets names a partition twice.');
    const unknown = offsets.find(({ partition }) => partition >= topic.partitions.length);
    if (unknown !== undefined)
      return new Refusal(ErrorCode.UnknownTopicOrPartition, `The topic has no partition ${unknown.partition}.`);
    if (from !== undefined) for (const { index } of topic.partitions) if (!starts.has(index)) starts.set(index, from);

    const wants = Array.from(starts, ([index, offset]) => ({ topicId: topic.topicId, index, offset }));
    const findings = await reader.read(principal, wants, { maxBytes, waitMs, signal });
    const passages: Passage[] = [];
    const [skipped, errors]: [Gap[], PartitionError[]] = [[], []];
    let sizeBytes = 0;
    for (const [at, { index: partition, offset }] of wants.entries()) {
      const found = findings[at]!;
      if (found === ErrorCode.OffsetOutOfRange)
        return new Refusal(found, `Offset ${offset} is beyond the end of partition ${partition}.`);
      if (typeof found === 'number') {
        errors.push({ topic: topicName, partition, code: errorName(found) });
        continue;
      }
      if (typeof offset === 'number' && found.offset > offset)
        skipped.push({ topic: topicName, partition, fromOffset: offset, toOffset: found.offset });
      const portion =
        sizeBytes < maxBytes
          ? await found.take(maxBytes - sizeBytes, overheadOf(topicName), sizeBytes === 0)
          : undefined;
      if (portion !== undefined && portion.sizeBytes > 0) {
        passages.push({ topicName, index: partition, runs: portion.runs });
        sizeBytes += portion.sizeBytes;
        starts.delete(partition);
      }
      starts.set(partition, found.offset);
    }
    const describe = await this.parts.links.describer(principal, hasReferences(passages));
    const messages = await slicer.run(principal.tenant, 'plain', writeMessages(passages, request, sizeBytes, describe));
    for (const found of findings) if (typeof found !== 'number') found.release();
    return {
      messages,
      rest: { offsets: Array.from(starts, ([partition, offset]) => ({ partition, offset })), skipped, errors },
    };
  }
}
