/**
 * One epoch of leading an internal partition. It begins once everything in the log is committed. After it has
 * ended, `append` is ignored and every promise, pending or new, resolves to false.
 */
export interface Leadership {
  readonly epoch: number;
  readonly startOffset: number;
  readonly endOffset: number;
  /** False while fewer than a majority of the voters can be heard. */
  readonly hasQuorum: boolean;
  /** Whole batches from the one that holds `offset`, in memory of their own. Empty at the end of the log. */
  read(offset: number, maxBytes: number): Promise<Buffer>;
  /** Appends one record batch of at most `INTERNAL_BATCH_BYTES_MAX`. Batches commit in the order of the calls. */
  append(batch: Buffer): void;
  /** Resolves to true once everything appended before the call is committed. */
  committed(): Promise<boolean>;
  /** As `committed`, and a majority has also confirmed this epoch since the call. */
  confirmed(): Promise<boolean>;
}

export const INTERNAL_BATCH_BYTES_MAX = 8 * 1024 * 1024;

/** Told when this node starts and stops leading the partitions of one internal topic. */
export interface LeadershipListener {
  began(partitionIndex: number, leadership: Leadership): void;
  ended(partitionIndex: number): void;
}
