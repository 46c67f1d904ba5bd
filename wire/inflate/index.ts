// Decides where a compressed batch is inflated. Small ones are cheaper to do at once than to hand over. The rest go to
// the worker thread, so that neither one batch nor a request full of small ones makes a turn of the event loop long.
import { batchCompression } from '../batch.js';
import { isCodecLoaded, loadCodec } from '../compression/index.js';
import { ErrorCode } from '../errors.js';
import { INFLATED_BYTES_MAX } from '../limits.js';
import { runJob, type Job, type Outcome } from './job.js';
import { runOnThread } from './thread.js';

const LOOP_BATCH_BYTES_MAX = 1024 * 1024;
const LOOP_TURN_BYTES_MAX = 4 * 1024 * 1024;
/** Setting a decoder up costs about as much as inflating this many bytes. */
const SETUP_COST_BYTES = 4096;

let bytesThisTurn = 0;

/** The outcome, or undefined if the job must go to `runLater`. */
export function runNow<J extends Job>(
  batch: Buffer,
  job: J,
  bytesMax: number,
  loopBytesMax = Infinity,
): Outcome<J> | undefined {
  const roomBytes = Math.min(loopBytesMax, LOOP_BATCH_BYTES_MAX);
  if (batch.length > roomBytes || bytesThisTurn >= LOOP_TURN_BYTES_MAX) return undefined;
  if (!isCodecLoaded(batchCompression(batch, 0))) return undefined;

  const outcome = runJob(batch, job, Math.min(bytesMax, roomBytes));
  if (bytesThisTurn === 0) setImmediate(startTurn);
  bytesThisTurn += SETUP_COST_BYTES + batch.length + (outcome.refusal ? roomBytes : outcome.inflatedBytes);
  const needsMoreRoom = outcome.refusal?.errorCode === ErrorCode.MessageTooLarge && bytesMax > roomBytes;
  return needsMoreRoom ? undefined : outcome;
}

/** Works on a copy, taken before this returns, so the caller may reuse the batch's memory at once. */
export async function runLater<J extends Job>(
  batch: Buffer,
  job: J,
  bytesMax: number,
): Promise<{ copy: Buffer; outcome: Outcome<J> }> {
  // Outside the shared pool, so that its memory can be moved to the thread.
  const copy = Buffer.allocUnsafeSlow(batch.length);
  copy.set(batch);

  const compression = batchCompression(copy, 0);
  if (!isCodecLoaded(compression)) {
    await loadCodec(compression);
    const outcome = runNow(copy, job, bytesMax);
    if (outcome !== undefined) return { copy, outcome };
  }
  const reply = await runOnThread({ memory: copy.buffer, job, bytesMax: Math.min(bytesMax, INFLATED_BYTES_MAX) });
  return { copy: Buffer.from(reply.memory), outcome: reply.outcome as Outcome<J> };
}

/** For a batch too large to copy. It must be alone in its memory, which the caller gives up. */
export async function inflateOwned(batch: Buffer, bytesMax: number): Promise<Outcome<{ kind: 'inflate' }>> {
  const reply = await runOnThread({ memory: batch.buffer as ArrayBuffer, job: { kind: 'inflate' }, bytesMax });
  return reply.outcome as Outcome<{ kind: 'inflate' }>;
}

function startTurn(): void {
  bytesThisTurn = 0;
}
