// The worker thread's program. The main thread imports it too, only to learn its address: a bundler gives a dynamic
// import a file of its own, so `import.meta.url` is right both in the source and in the bundle.
import { parentPort, workerData, type MessagePort } from 'node:worker_threads';
import { loadCodecs } from '../compression/index.js';
import { runJob, type Job, type Outcome } from './job.js';

export const WORKER_URL = import.meta.url;

/** The batch's memory is moved to the thread and back, not copied. Replies come in the order of the requests. */
export interface WorkerRequest {
  readonly memory: ArrayBuffer;
  readonly job: Job;
  readonly bytesMax: number;
}

export interface WorkerReply {
  readonly memory: ArrayBuffer;
  readonly outcome: Outcome;
}

function serve(port: MessagePort): void {
  port.on('message', ({ memory, job, bytesMax }: WorkerRequest) => {
    const reply: WorkerReply = { memory, outcome: runJob(Buffer.from(memory), job, bytesMax) };
    // Left to be cloned, the inflated records would be copied once more, on the event loop.
    const { result } = reply.outcome as { result?: unknown };
    port.postMessage(reply, result instanceof Uint8Array ? [memory, result.buffer as ArrayBuffer] : [memory]);
  });
}

// Not being the main thread proves nothing: a broker may itself run in a worker.
if (parentPort !== null && workerData === WORKER_URL) {
  await loadCodecs();
  serve(parentPort);
}
