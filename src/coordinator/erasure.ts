import type { Decision } from './state-machine.js';

/** As much as one turn of the event loop should do. With keys of a few KiB at most, it also fits in a batch. */
export const ERASURES_PER_STEP = 1000;

/** Takes the next few of the records that erase a tenant. The reply says whether they were the last. */
export function erasureStep<LogRecord>(deletions: Iterable<LogRecord>): Decision<LogRecord, boolean> {
  const records: LogRecord[] = [];
  for (const record of deletions) if (records.push(record) === ERASURES_PER_STEP) return { records, reply: false };
  return { records, reply: true };
}
