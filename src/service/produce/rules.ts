// What a batch is held to: its caller's rights, and its topic's limits and routing.
import { BATCH_HEADER_BYTES } from '../../../wire/batch.js';
import type { BatchRefusal, BatchRules } from '../../../wire/batch-check.js';
import { ErrorCode } from '../../../wire/errors.js';
import { awaitsCutovers, keySeedOf } from '../../control/cutovers.js';
import type { Partition } from '../../partition/partition.js';
import type { SequenceVerdict } from '../../partition/producer-state.js';
import type { Write } from '../write.js';
import type { Appending } from './terms.js';

/** What one batch may inflate to. */
const UNCOMPRESSED_BYTES_MAX = 128 * 1024 * 1024;
const MAY_NOT_WRITE = {
  errorCode: ErrorCode.TopicAuthorizationFailed,
  message: 'The user is not allowed to write to the topic',
};

export type Routing = BatchRules['routing'];

export function denialOf({ parts, options, isRestricted }: Appending, write: Write): BatchRefusal | undefined {
  if (!isRestricted) return undefined;
  const { access } = parts;
  const { principal, transactionalId } = options;
  const denial =
    transactionalId === null ? undefined : access.check(principal, 'Write', 'TransactionalId', transactionalId);
  return denial ?? (access.allowsTopic(principal, 'Write', write) ? undefined : MAY_NOT_WRITE);
}

export function judgeSequence({ options }: Appending, { batch }: Write, { producers }: Partition): SequenceVerdict {
  return producers.judge(batch, options.publishedFor !== undefined);
}

/** The rule for the batch's keys. If the topic grew while the batch waited, it is checked again. */
export function routingFor(operation: Appending, write: Write, partition: Partition): Routing | 'awaits cutovers' {
  if (!partition.config.hasStableRouting) return undefined;
  const { topic, index } = partition.info;
  if (awaitsCutovers(topic.record, index)) return 'awaits cutovers';
  // The retry of a batch that is stored must not be reported as refused, though its keys may have moved since.
  const isWhole = write.batch.length >= BATCH_HEADER_BYTES;
  if (isWhole && judgeSequence(operation, write, partition).kind === 'duplicate') return undefined;
  const partitionCount = topic.partitions.length;
  if (write.routedFor !== partitionCount) write.isChecked = false;
  write.routedFor = partitionCount;
  return { seed: keySeedOf(topic.record), partitionCount, index };
}

export function rulesFor(
  { parts, options, share }: Appending,
  { config }: Partition,
  wallMs: number,
  routing: Routing,
  batchBytes: number,
): BatchRules {
  const usesClientTime = config.timestampType === 'CreateTime';
  return {
    batchBytesMax: config.maxMessageBytes,
    uncompressedBytesMax: UNCOMPRESSED_BYTES_MAX,
    loopBytesMax: share.stepBytesMax,
    valueBytesMax: parts.payloads?.valueBytesMaxIn(batchBytes),
    timestampMinMs: usesClientTime ? wallMs - config.timestampBeforeMaxMs : -Infinity,
    timestampMaxMs: usesClientTime ? wallMs + config.timestampAfterMaxMs : Infinity,
    allowZstd: options.allowZstd,
    requireKeys: config.isCompacted,
    routing,
  };
}
