/** Of libuv's four threads. The others stay free for the journal and the segments, which acknowledgements wait for. */
const RUNNING_MAX = 2;

let runningCount = 0;
const waiting: (() => void)[] = [];

/** Runs a file operation that may take long, in its turn among all of the process's. */
export async function bulkIo<Result>(operation: () => Promise<Result>): Promise<Result> {
  if (runningCount < RUNNING_MAX) runningCount++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    return await operation();
  } finally {
    const next = waiting.shift();
    if (next === undefined) runningCount--;
    else next();
  }
}
