// One publication on its way to a topic, and what the topic asks of it.
import { ErrorCode } from '../../../wire/errors.js';
import { INLINE_VALUE_BYTES_MAX } from '../../../wire/payload-terms.js';
import type { TopicConfig } from '../../config/topic-config.js';
import { keySeedOf } from '../../control/cutovers.js';
import { Refusal } from '../../control/refusal.js';
import type { TopicInfo } from '../../control/view.js';
import type { Principal } from '../../tenancy/principal.js';
import { invalidRequest } from '../config-requests.js';
import type { Work } from '../slices.js';
import { type PackedLot, partitionOfKey, type Routing } from './batching.js';
import { type Publication, Slot, SLOTS } from './publication.js';
import type { Receipts } from './receipts.js';

export interface Job {
  readonly principal: Principal;
  readonly topic: TopicInfo;
  readonly config: TopicConfig;
  readonly publication: Publication;
  readonly receipts: Receipts;
  readonly turn: number;
  readonly deadlineMs: number;
}

export function routingOf({ topic, config, turn }: Job, partitionCount: number): Routing {
  return { partitionCount, turn, seed: config.hasStableRouting ? keySeedOf(topic.record) : undefined };
}

/** What a leader would refuse for one partition is refused here for all, so that a mistake stores nothing. */
export function* checkMessages(job: Job): Work<Refusal | undefined> {
  const { topic, config, publication } = job;
  const { messages, count } = publication;
  const routing = routingOf(job, topic.partitions.length);
  for (let member = 0; member < count; member++) {
    const named = messages[member * SLOTS + Slot.Partition]!;
    if (config.isCompacted && messages[member * SLOTS + Slot.KeyBytes]! < 0)
      return invalidRequest(`messages.${member} has no key, which a compacted topic needs.`);
    if (named >= routing.partitionCount)
      return invalidRequest(
        `messages.${member} names partition ${named}, and the topic has ${routing.partitionCount}.`,
      );
    if (named < 0 || !config.hasStableRouting) continue;
    if ((partitionOfKey(publication, member, routing) ?? named) !== named)
      return invalidRequest(
        `messages.${member} names partition ${named}, where key.routing=stable does not put its key.`,
      );
    if (member % 1024 === 1023) yield;
  }
  return undefined;
}

export function checkSizes(
  { config, publication }: Job,
  packed: readonly PackedLot[],
  lotCount: number,
  hasStore: boolean,
): Refusal | undefined {
  const limit = `max.message.bytes, which is ${config.maxMessageBytes}`;
  const goesByReference = (member: number): boolean =>
    hasStore &&
    !config.isMessageLimitSet &&
    publication.messages[member * SLOTS + Slot.ValueBytes]! > INLINE_VALUE_BYTES_MAX;
  const lone = packed.find(
    ({ batch, members }) => batch.length > config.maxMessageBytes && !goesByReference(members[0]!),
  );
  if (lone !== undefined)
    return new Refusal(
      ErrorCode.MessageTooLarge,
      `messages.${lone.members[0]} takes ${lone.batch.length} bytes, above ${limit}.`,
    );
  if (publication.sequencing === undefined || packed.length === lotCount) return undefined;
  const message = `With a producerId, one partition's messages must together stay within ${limit}. Send fewer at a time.`;
  return new Refusal(ErrorCode.RecordListTooLarge, message);
}
