// Batches whose values go to the object store before they are appended.
import { batchCompression, Compression } from '../../../wire/batch.js';
import { type BatchRefusal, checkBatch } from '../../../wire/batch-check.js';
import { ErrorCode } from '../../../wire/errors.js';
import { INLINE_VALUE_BYTES_MAX } from '../../../wire/payload-terms.js';
import type { Partition } from '../../partition/partition.js';
import type { SequenceVerdict } from '../../partition/producer-state.js';
import { isPassing } from '../payloads/large-write.js';
import type { Write } from '../write.js';
import { denialOf, judgeSequence, type Routing, rulesFor } from './rules.js';
import type { Appending, Progress } from './terms.js';

/** Of one request, that upload their values together. */
const BATCHES_AT_ONCE = 8;
const AHEAD_BYTES_MAX = 2 * 1024 * 1024;

/** Makes a large write of a batch that was refused only for what may be large values. */
export function goesByReference({ parts }: Appending, write: Write, { mayHoldPayloads }: BatchRefusal): boolean {
  if (mayHoldPayloads === true) write.large = parts.payloads?.largeWrite(write);
  return write.large !== undefined;
}

/** For a request that waits its turn. Its sequences look out of order until the earlier ones are appended. */
export function prepareBehindOthers(operation: Appending, wallMs: number): void {
  prepareAhead(operation, 0, ['next', 'refused'], wallMs);
}

/** For a large write. Undefined once its batch has references in place of the values. */
export function uploadValues(
  operation: Appending,
  write: Write,
  partition: Partition,
  routing: Routing,
  wallMs: number,
): Progress | undefined {
  const large = write.large!;
  const outcome = large.outcomeOn(partition);
  if (outcome === undefined) {
    const rules = rulesFor(operation, partition, wallMs, routing, 0);
    void large.prepare(partition, rules).then(() => operation.resume());
    prepareAhead(operation, operation.next + 1, ['next'], wallMs);
    return 'paused';
  }
  if (Buffer.isBuffer(outcome)) {
    write.batch = outcome;
    return undefined;
  }
  if (isPassing(outcome)) return operation.refuseForNow(write, outcome.errorCode, outcome.message);
  return operation.refuseChecked(write, outcome);
}

/**
 * Begins the uploads of the next batches, since a small one mostly waits for the catalog and for syncs. It decides
 * nothing: each batch is still judged and appended in its turn, and one that is refused then gives up its objects.
 */
function prepareAhead(
  operation: Appending,
  from: number,
  verdicts: readonly SequenceVerdict['kind'][],
  wallMs: number,
): void {
  const { parts, options, writes, next } = operation;
  for (const write of writes.slice(from, next + BATCHES_AT_ONCE)) {
    const { batch } = write;
    const sizeBytes = write.large?.sizeBytes ?? batch.length;
    if (write.errorCode !== ErrorCode.None || sizeBytes <= INLINE_VALUE_BYTES_MAX || sizeBytes > AHEAD_BYTES_MAX)
      continue;
    // A compressed batch needs so much memory that it could hold up the one whose turn it is.
    if (batchCompression(batch, 0) !== Compression.None) continue;
    if (denialOf(operation, write) !== undefined) continue;
    const partition = parts.locator.find(options.principal.tenant, write);
    if (typeof partition === 'number' || !partition.isWritable || partition.config.hasStableRouting) continue;
    if (partition.info.topic.record.mirror !== undefined) continue;
    if (!write.isChecked && write.large === undefined) {
      const outcome = checkBatch(batch, rulesFor(operation, partition, wallMs, undefined, sizeBytes));
      if (outcome === undefined) write.isChecked = true;
      else if (!(outcome instanceof Promise)) goesByReference(operation, write, outcome);
    }
    if (write.large !== undefined && verdicts.includes(judgeSequence(operation, write, partition).kind))
      void write.large.prepare(partition, rulesFor(operation, partition, wallMs, undefined, 0));
  }
}
