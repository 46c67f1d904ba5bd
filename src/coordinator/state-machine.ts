// What the runtime asks of a replicated state machine, and what it offers in return.
import type { Timer } from '../platform/clock.js';

/** A record as it lies in the log. The key names an entity, and a null value deletes it. */
export interface KeyValue {
  readonly key: Buffer;
  readonly value: Buffer | null;
}

export interface RecordCodec<LogRecord> {
  encode(record: LogRecord): KeyValue;
  /** Throws on a format it does not know. The result must not refer to the given memory. */
  decode(stored: KeyValue): LogRecord;
}

/**
 * Every record sets or deletes one entity whole, and `replay` accepts entities in any order. That is what lets the
 * log be compacted.
 */
export interface StateMachine<LogRecord> {
  /** The only way durable state changes, in live traffic and in loading alike. `logOffset` is for reading it back. */
  replay(record: LogRecord, logOffset: number): void;
  /** Called once, after the whole log has been replayed and before the first operation. */
  loaded(): void;
}

export interface Decision<LogRecord, Reply> {
  /** They commit together or not at all. Counting only the last of each key, they must fit in `INTERNAL_BATCH_BYTES_MAX`. */
  readonly records: readonly LogRecord[];
  readonly reply: Reply | Parked<Reply>;
}

/** A state machine's time. It stands still while clients cannot be served, so an outage expires nothing. */
export interface MachineTime<LogRecord> {
  nowMs(): number;
  /** Runs an operation that has no caller. It can run early by `nowMs`. The end of leadership cancels it. */
  after(delayMs: number, operation: () => readonly LogRecord[]): Timer;
}

/** For a machine whose decisions have effects outside it. */
export interface MachineHost<LogRecord> extends MachineTime<LogRecord> {
  /** Of the leadership. */
  readonly epoch: number;
  readonly isServing: boolean;
  /** Calls back once all that is written by the end of the running operation has committed, or never can here. */
  whenCommitted(run: (isCommitted: boolean) => void): void;
}

/** A reply that a later operation gives. It leaves once that operation's records are committed. */
export class Parked<Reply> {
  private answered: { readonly reply: Reply } | undefined;
  private listener: ((reply: Reply) => void) | undefined;

  answer(reply: Reply): void {
    this.answered = { reply };
    this.listener?.(reply);
  }

  whenAnswered(listener: (reply: Reply) => void): void {
    if (this.answered === undefined) this.listener = listener;
    else listener(this.answered.reply);
  }
}

/** No record takes more than this in a batch beyond its key and value. */
export const RECORD_OVERHEAD_BYTES = 24;

export function storedBytes({ key, value }: KeyValue): number {
  return key.length + (value?.length ?? 0) + RECORD_OVERHEAD_BYTES;
}
