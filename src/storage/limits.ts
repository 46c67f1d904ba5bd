const KIB = 1024;
const MIB = 1024 * KIB;

/** Sizes that shape storage. Tests shrink them, so that a few records cross every boundary. */
export interface StorageLimits {
  /** Holds what is not yet in segments, and serves followers and tailing consumers. */
  readonly memoryBytes: number;
  /** A batch this large skips the journal and goes straight to its segment. */
  readonly directBytesMin: number;
  /** A log with this much in memory is flushed without waiting for memory to run short. */
  readonly flushBytes: number;
  /** A flush smaller than this becomes a piece of a pack, if at least `packLogsMin` such flushes are due together. */
  readonly pieceBytesMax: number;
  readonly packLogsMin: number;
  /** For every so many pieces that are written, one log has its pieces moved to its own segment. */
  readonly piecesPerMove: number;
  /** A round of moves that has lasted this long is finished at once, so a pack lives for at most two of these. */
  readonly moveRoundMs: number;
  /** Fixed when the data directory is created. */
  readonly journalFileBytes: number;
  readonly journalFrameBytes: number;
  /** A checkpoint starts once a restart would replay this much. Appends wait at twice as much. */
  readonly checkpointBytes: number;
  readonly indexIntervalBytes: number;
  /** A growing segment's index is saved this often, which bounds the scan that rebuilds it after a crash. */
  readonly indexSaveBytes: number;
  readonly openSegmentsMax: number;
  /** A remote segment is read, checked and cached in blocks of up to this size. */
  readonly remoteBlockBytes: number;
}

export function storageLimits(memoryBytes: number): StorageLimits {
  return {
    memoryBytes,
    directBytesMin: 128 * KIB,
    flushBytes: MIB,
    pieceBytesMax: 96 * KIB,
    packLogsMin: 64,
    piecesPerMove: 16,
    moveRoundMs: 150_000,
    journalFileBytes: 32 * MIB,
    journalFrameBytes: MIB,
    // A checkpoint flushes every log, so one that came sooner would take away what a larger budget is for.
    checkpointBytes: Math.min(2 * memoryBytes, Math.max(memoryBytes, 128 * MIB)),
    indexIntervalBytes: 128 * KIB,
    indexSaveBytes: 32 * MIB,
    openSegmentsMax: 512,
    remoteBlockBytes: MIB,
  };
}
