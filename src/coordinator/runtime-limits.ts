/** Each applies to one partition of an internal topic. */
export interface RuntimeLimits {
  /** How long a request waits for its partition to be loaded. */
  readonly loadWaitMs: number;
  /** How long a reply waits for its records to commit. */
  readonly commitTimeoutMs: number;
  /** Requests that wait for a load, or replies that wait for a commit. */
  readonly waitersMax: number;
  readonly uncommittedBytesMax: number;
  /** How much is loaded in one turn of the event loop, and the size at which a batch is closed. */
  readonly sliceBytes: number;
}

export const RUNTIME_LIMITS: RuntimeLimits = {
  loadWaitMs: 3000,
  commitTimeoutMs: 5000,
  waitersMax: 20_000,
  uncommittedBytesMax: 16 * 1024 * 1024,
  sliceBytes: 256 * 1024,
};
