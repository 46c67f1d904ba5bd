import type { Options, SystemName } from './options.js';
import type { System } from './systems.js';

/** One figure. A system is absent if it was not measured, and null if it failed to give a figure that counts. */
export type Row = { name: string; unit: string } & { [Name in SystemName]?: number | null };

export interface PartContext {
  readonly options: Options;
  /** For servers' data. It is removed at exit. */
  readonly workDir: string;
  /** Quorate's bundled CLI, built from the current source. */
  readonly cli: string;
  /** The three-node clusters that all parts share, started at the first call. A part leaves them without topics. */
  systems(): Promise<System[]>;
  /** Reports that some of the part failed, and ends the shared clusters. The next call of `systems` starts new ones. */
  fail(what: string, error: unknown): Promise<void>;
}

/** What each file in `parts/` exports as `run`. It may hand over its rows so far, to be saved in case it fails. */
export type Part = (context: PartContext, onProgress: (rows: Row[]) => void) => Promise<Row[]>;
