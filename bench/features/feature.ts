import type { System } from '../systems.js';
import type { Connect } from '../timings/connections.js';
import type { Effort, Figure } from '../timings/timing.js';

export interface FeatureEffort extends Effort {
  /** The share of their full size that logs have. */
  sizeShare: number;
}

/** A system that is set up and warm, so that its rounds can alternate with another's. */
export interface Prepared {
  /** Gives the same figures each time. */
  measure(): Promise<Figure[]>;
  /** Makes the last checks, and leaves no topic or changed setting. */
  finish(): Promise<void>;
}

/** What it opens with `connect` stays open until it has finished. */
export type Feature = (system: System, effort: FeatureEffort, connect: Connect) => Promise<Prepared>;
