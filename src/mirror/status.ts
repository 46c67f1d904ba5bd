import type { StopReason } from '../control/mirror-records.js';

/** One partition's copy, as its leader sees it. */
export interface CopyStatus {
  readonly topic: string;
  readonly index: number;
  /** `checking` until the end of the copy has been compared with the source, and again after any failure. */
  readonly state: 'checking' | 'copying' | 'halted' | 'stopped';
  readonly stopReason: StopReason | null;
  /** Why it has stopped, or why the last attempt failed. */
  readonly problem: string | null;
  readonly startOffset: number;
  /** What a majority holds here. */
  readonly endOffset: number;
  /** Beyond `endOffset` while appends wait for their commit. */
  readonly appendedOffset: number;
  readonly openTransactions: number;
  /** The source's high watermark, and how long ago this leader heard it. Null until it has. */
  readonly sourceEndOffset: number | null;
  readonly heardMsAgo: number | null;
  /** Offsets that the source is known to have and the copy lacks. */
  readonly recordsAtRisk: number;
  /** Estimated from the size of what was copied lately. */
  readonly bytesAtRisk: number;
  /** Since the copy last held all that the source had. It grows while the source is silent. */
  readonly secondsAtRisk: number;
}

/** What one node knows of a mirror. */
export interface MirrorReport {
  /** Of the partitions that it leads. */
  readonly partitions: readonly CopyStatus[];
  /** From the controller: why a topic or its settings cannot follow. A null topic stands for all. */
  readonly problems: readonly { readonly topic: string | null; readonly message: string }[];
}
