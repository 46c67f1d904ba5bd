// One worker thread, started on demand. It inflates one batch at a time, which is what bounds the memory.
import { Worker } from 'node:worker_threads';
import type { WorkerReply, WorkerRequest } from './worker.js';

/** A WebAssembly heap never shrinks, so ending the thread is how the memory of a large batch is given back. */
const IDLE_MS_MAX = 30_000;

interface Waiter {
  resolve(reply: WorkerReply): void;
  reject(error: Error): void;
}

class Thread {
  ended = false;
  private readonly worker: Worker;
  private readonly waiters: Waiter[] = [];
  private readonly idleTimer = setTimeout(() => this.endIfIdle(), IDLE_MS_MAX).unref();

  constructor(url: string) {
    this.worker = startWorker(url);
    this.worker.on('message', (reply: WorkerReply) => this.settle(reply));
    this.worker.on('error', (error) => this.fail(error));
    this.worker.on('exit', (code) => this.fail(new Error(`the decompression thread exited with code ${code}`)));
  }

  run(request: WorkerRequest): Promise<WorkerReply> {
    return new Promise((resolve, reject) => {
      this.worker.postMessage(request, [request.memory]);
      if (this.waiters.push({ resolve, reject }) === 1) this.worker.ref();
    });
  }

  private settle(reply: WorkerReply): void {
    this.waiters.shift()?.resolve(reply);
    if (this.waiters.length > 0) return;
    this.worker.unref();
    this.idleTimer.refresh();
  }

  private endIfIdle(): void {
    if (this.waiters.length > 0) return;
    this.ended = true;
    void this.worker.terminate();
  }

  private fail(error: Error): void {
    this.ended = true;
    for (const waiter of this.waiters.splice(0)) waiter.reject(error);
  }
}

function startWorker(url: string): Worker {
  const options = { workerData: url, execArgv: [] };
  if (!url.endsWith('.ts')) return new Worker(new URL(url), options);
  // Run from source, the thread needs a TypeScript loader, and it does not inherit the one from tsx or vitest.
  const bootstrap = `
    const url = require('node:worker_threads').workerData;
    require('node:module').register('tsx/esm', { parentURL: url, data: {} });
    import(url);`;
  return new Worker(bootstrap, { ...options, eval: true });
}

let workerModule: Promise<{ WORKER_URL: string }> | undefined;
let thread: Thread | undefined;

export async function runOnThread(request: WorkerRequest): Promise<WorkerReply> {
  const { WORKER_URL } = await (workerModule ??= import('./worker.js'));
  if (thread === undefined || thread.ended) thread = new Thread(WORKER_URL);
  return thread.run(request);
}
