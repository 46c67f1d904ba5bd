import { comparePositions, epochOfRecord, type Position } from './epochs.js';
import type { Committer } from './group-commit.js';
import type { DerivedState, LogState } from './log-state.js';

/** The side of a log that follows the journal's writes, and knows how much of its state they have made durable. */
export abstract class Durability<Derived extends DerivedState> implements Committer {
  /** Everything up to here survives a power failure. */
  durable: Position;
  durablePromisedEpoch: number;
  durableDeletedOffset: number;
  durableCleanOffset: number;
  onDurable: (() => void) | undefined;
  awaitsWrite = false;
  /** Base offsets of the direct batches that are not in a segment yet. The journal cannot vouch for them. */
  protected readonly directOffsets: number[] = [];
  /** What the journal write that is under way will make durable. */
  private writing: Position;
  private writingPromisedEpoch: number;
  private writingDeletedOffset: number;
  private writingCleanOffset: number;

  constructor(readonly state: LogState<Derived>) {
    this.durable = this.writing = state.end;
    this.durablePromisedEpoch = this.writingPromisedEpoch = state.promisedEpoch;
    this.durableDeletedOffset = this.writingDeletedOffset = state.deletedOffset;
    this.durableCleanOffset = this.writingCleanOffset = state.compaction.cleanOffset;
  }

  writeStarted(): void {
    const { state } = this;
    const offset = this.directOffsets[0];
    this.writing = offset === undefined ? state.end : { epoch: epochOfRecord(state.markers, offset), offset };
    this.writingPromisedEpoch = state.promisedEpoch;
    this.writingDeletedOffset = Math.min(state.deletedOffset, this.writing.offset);
    this.writingCleanOffset = state.compaction.cleanOffset;
  }

  writeFinished(): void {
    this.durable = this.writing;
    this.durablePromisedEpoch = this.writingPromisedEpoch;
    this.durableDeletedOffset = this.writingDeletedOffset;
    this.durableCleanOffset = this.writingCleanOffset;
    this.onDurable?.();
  }

  /** Nothing past `to` counts any more, even if a write of it is under way. */
  protected withdrawAfter(to: Position): void {
    if (comparePositions(this.durable, to) > 0) this.durable = to;
    if (comparePositions(this.writing, to) > 0) this.writing = to;
    this.durableDeletedOffset = Math.min(this.durableDeletedOffset, to.offset);
    this.writingDeletedOffset = Math.min(this.writingDeletedOffset, to.offset);
    while (this.directOffsets.length > 0 && this.directOffsets.at(-1)! >= to.offset) this.directOffsets.pop();
  }
}
