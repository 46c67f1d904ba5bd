// The checks that stand between a batch and its log, in their order. A check that gives undefined lets the batch on.
import { batchProducerId } from '../../../wire/batch.js';
import { type BatchRefusal, checkBatch } from '../../../wire/batch-check.js';
import { ErrorCode } from '../../../wire/errors.js';
import type { Partition } from '../../partition/partition.js';
import { admitToMirrored } from '../mirrored-writes.js';
import { ASK_COORDINATOR, askCoordinator, judgeTransactional } from '../transactional-writes.js';
import type { Write } from '../write.js';
import { denialOf, judgeSequence, type Routing, routingFor, rulesFor } from './rules.js';
import type { Appending, Progress } from './terms.js';
import { goesByReference, uploadValues } from './uploads.js';

/** Appends the batch, refuses it or pauses. Everything is looked at afresh after a pause. */
export function attempt(operation: Appending, write: Write, wallMs: number): Progress {
  const denial = denialOf(operation, write);
  if (denial !== undefined) return operation.refuse(write, denial.errorCode, denial.message);
  const partition = operation.parts.locator.find(operation.options.principal.tenant, write);
  if (typeof partition === 'number') return awaitLeaders(operation, write, partition);
  if (partition.isHandingOver) return awaitLeaders(operation, write, ErrorCode.NotLeaderOrFollower);
  const refused = checkTopic(operation, write, partition);
  if (refused !== undefined) return refused;
  const routing = routingFor(operation, write, partition);
  if (routing === 'awaits cutovers')
    return operation.refuseForNow(
      write,
      ErrorCode.NotEnoughReplicas,
      "Its shards wait for the older partitions' cutovers",
    );
  return (
    checkRecords(operation, write, partition, routing, wallMs) ??
    checkPartition(operation, write, partition) ??
    checkTransaction(operation, write, partition) ??
    store(operation, write, partition, routing, wallMs)
  );
}

function awaitLeaders(operation: Appending, write: Write, errorCode: ErrorCode): Progress {
  if (operation.hasSettledView) return operation.refuseForNow(write, errorCode, null);
  operation.hasSettledView = true;
  const { parts, options, writes, next } = operation;
  void parts.locator.settle(options.principal.tenant, writes.slice(next)).then(() => operation.resume());
  return 'paused';
}

function checkTopic(operation: Appending, write: Write, partition: Partition): Progress | undefined {
  const { record, partitions } = partition.info.topic;
  if (record.mirror !== undefined || record.isFenced === true) {
    const refusal = admitToMirrored(operation.parts.view, partition, write.batch);
    if (refusal?.errorCode === ErrorCode.NotLeaderOrFollower)
      return operation.refuseForNow(write, refusal.errorCode, refusal.message);
    if (refusal !== undefined) return operation.refuse(write, refusal.errorCode, refusal.message);
  }
  const { publishedFor } = operation.options;
  if (publishedFor === undefined || publishedFor === partitions.length) return undefined;
  return operation.refuseForNow(write, ErrorCode.NotLeaderOrFollower, 'The topic is growing');
}

function checkRecords(
  operation: Appending,
  write: Write,
  partition: Partition,
  routing: Routing,
  wallMs: number,
): Progress | undefined {
  if (write.isChecked || write.large !== undefined) return undefined;
  const outcome = checkBatch(write.batch, rulesFor(operation, partition, wallMs, routing, write.batch.length));
  write.isChecked = true;
  if (outcome instanceof Promise) return awaitInflation(operation, write, outcome);
  if (outcome === undefined || goesByReference(operation, write, outcome)) return undefined;
  return operation.refuseChecked(write, outcome);
}

function awaitInflation(operation: Appending, write: Write, checking: Promise<BatchRefusal | Buffer>): Progress {
  void operation.share.aside(checking.catch(inflationFailure)).then((checked) => {
    if (write.errorCode !== ErrorCode.None) return operation.resume();
    if (Buffer.isBuffer(checked)) write.batch = checked;
    else if (!goesByReference(operation, write, checked)) operation.refuseChecked(write, checked);
    operation.resume();
  });
  return 'paused';
}

/** The fault is ours, not the batch's. */
function inflationFailure(error: unknown): BatchRefusal {
  return { errorCode: ErrorCode.UnknownServerError, message: `The batch could not be checked: ${String(error)}` };
}

function checkPartition(operation: Appending, write: Write, partition: Partition): Progress | undefined {
  const { order, streamPosition } = operation.options;
  const inherited = order.inherited(write, partition, write.batch, streamPosition);
  if (inherited !== undefined)
    return operation.refuse(write, inherited, 'An earlier batch for this partition was refused');
  if (partition.isOutOfSpace)
    return operation.refuseForNow(write, ErrorCode.KafkaStorageError, 'Too little disk space is left');
  if (partition.isWritable) return undefined;
  return operation.refuseForNow(write, ErrorCode.NotEnoughReplicas, 'Too few replicas can be reached');
}

function checkTransaction(operation: Appending, write: Write, partition: Partition): Progress | undefined {
  const objection = judgeTransactional(write, partition, operation.options);
  if (objection === undefined) return undefined;
  if (objection === ASK_COORDINATOR) return awaitCoordinator(operation);
  if (objection.errorCode === ErrorCode.NotEnoughReplicas)
    return operation.refuseForNow(write, objection.errorCode, objection.message);
  return refuseIfLeading(operation, write, partition, objection);
}

function awaitCoordinator(operation: Appending): Progress {
  const { parts, options, writes, next } = operation;
  // Asking can add a partition to the transaction, which takes the same right as writing to it.
  const rest = writes.slice(next).filter((write) => denialOf(operation, write) === undefined);
  void askCoordinator(parts, options.principal.tenant, rest, options).then(() => operation.resume());
  return 'paused';
}

function store(operation: Appending, write: Write, partition: Partition, routing: Routing, wallMs: number): Progress {
  const verdict = judgeSequence(operation, write, partition);
  // The header is enough for a duplicate or a refusal, so neither costs an upload.
  if (write.large !== undefined && verdict.kind === 'next') {
    const progress = uploadValues(operation, write, partition, routing, wallMs);
    if (progress !== undefined) return progress;
  }
  if (!operation.parts.storage.hasRoom(write.batch.length)) return awaitRoom(operation, write);
  write.logStartOffset = partition.firstOffset;
  // The retry of a batch that is stored must not be reported as refused.
  const overQuota =
    verdict.kind === 'duplicate' ? undefined : operation.options.meter?.checkBatch(batchProducerId(write.batch, 0));
  if (overQuota !== undefined) return operation.refuse(write, ErrorCode.PolicyViolation, overQuota);
  if (verdict.kind === 'refused') return refuseIfLeading(operation, write, partition, verdict);
  return operation.append(write, partition, verdict, wallMs);
}

function awaitRoom(operation: Appending, { batch }: Write): Progress {
  const { parts, options } = operation;
  parts.storage.whenRoom(batch.length, () => operation.resume(), 'producers', options.principal.tenant);
  return 'paused';
}

/**
 * For a refusal that rests on the log, and that a producer may take as fatal. A leader that has been replaced without
 * knowing it lacks the batches and markers that make this one right.
 */
function refuseIfLeading(
  operation: Appending,
  write: Write,
  { leader }: Partition,
  { errorCode, message }: BatchRefusal,
): Progress {
  if (write.isLeaderConfirmed) return operation.refuse(write, errorCode, message);
  void leader!.confirm().then((isConfirmed) => {
    write.isLeaderConfirmed = isConfirmed;
    if (!isConfirmed && write.errorCode === ErrorCode.None)
      operation.refuseForNow(write, ErrorCode.NotLeaderOrFollower, null);
    operation.resume();
  });
  return 'paused';
}
