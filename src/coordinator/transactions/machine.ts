import { ErrorCode } from '../../../wire/errors.js';
import type { TransactionMarker } from '../../../wire/transaction-marker.js';
import { Signal } from '../../control/signal.js';
import type { Clock } from '../../platform/clock.js';
import { Deadline } from '../deadline.js';
import { erasureStep } from '../erasure.js';
import type { Decision, MachineHost, StateMachine } from '../state-machine.js';
import {
  type EndedTransaction,
  NO_PARTICIPANTS,
  type Outcome,
  type ProducerIdentity,
  type Transaction,
  type TransactionalProducer,
  type TransactionKey,
  type TransactionRecord,
} from './records.js';
import { isMarking, type RuleContext, type Step, timeOut } from './rules.js';

/** For each partition of the transactions topic. */
const TENANT_TRANSACTIONAL_IDS_MAX = 50_000;
/** That the markers are written goes into the id's next record, or into one of its own after this long. */
export const COMPLETION_DELAY_MS = 1000;

export interface TransactionMachineOptions {
  readonly clock: Clock;
  readonly idExpiryMs: number;
  readonly newProducerId: () => number | undefined;
  /** Resolves to true once every participant has the marker, or to false once it is no longer wanted. */
  readonly deliver: (
    tenant: string,
    transaction: Transaction,
    marker: TransactionMarker,
    isWanted: () => boolean,
  ) => Promise<boolean>;
  readonly ended: (key: TransactionKey, outcome: Outcome) => void;
  readonly expired: (key: TransactionKey) => void;
  readonly fail: (error: Error) => void;
}

/** The writing of one transaction's markers. */
export class Marking {
  /** Abandoned means that this node no longer coordinates. */
  phase: 'writing' | 'written' | 'abandoned' = 'writing';
  private readonly signal: Signal;

  constructor(
    readonly serial: number,
    clock: Clock,
  ) {
    this.signal = new Signal(clock);
  }

  async wait(timeoutMs: number): Promise<ErrorCode> {
    if (!(await this.signal.until(() => this.phase !== 'writing', timeoutMs))) return ErrorCode.ConcurrentTransactions;
    return this.phase === 'written' ? ErrorCode.None : ErrorCode.NotCoordinator;
  }

  finish(isWritten: boolean): void {
    this.phase = isWritten ? 'written' : 'abandoned';
    this.signal.notify();
  }
}

export interface TransactionReply extends ProducerIdentity {
  readonly errorCode: ErrorCode;
  /** Of the open transaction, or -1. */
  readonly serial: number;
  readonly waits?: Step['waits'];
  readonly marking?: Marking | undefined;
}

export type Rule = (producer: TransactionalProducer | undefined, context: RuleContext) => Step;

export function transactionRefusal(errorCode: ErrorCode): TransactionReply {
  return { errorCode, producerId: -1, producerEpoch: -1, serial: -1 };
}

interface Entry {
  readonly key: TransactionKey;
  stored: TransactionalProducer;
  marking: Marking | undefined;
  /** For whichever is next: the timeout, the record that the markers are written, or the id's expiry. */
  readonly deadline: Deadline;
  /** The transaction whose timeout is running. */
  timedSerial: number;
}

/** The transactional ids of one partition of the transactions topic. */
export class TransactionMachine implements StateMachine<TransactionRecord> {
  private readonly tenants = new Map<string, Map<string, Entry>>();
  /** Written by the running timer. */
  private readonly written: TransactionRecord[] = [];
  private isLoaded = false;

  constructor(
    private readonly host: MachineHost<TransactionRecord>,
    private readonly options: TransactionMachineOptions,
  ) {}

  replay({ key, value }: TransactionRecord): void {
    const entries = this.tenants.get(key.tenant) ?? new Map<string, Entry>();
    this.tenants.set(key.tenant, entries);
    if (value === null) {
      entries.get(key.transactionalId)?.deadline.cancel();
      entries.delete(key.transactionalId);
      if (entries.size === 0) this.tenants.delete(key.tenant);
      return;
    }
    const entry = entries.get(key.transactionalId) ?? this.newEntry(key, value);
    entries.set(key.transactionalId, entry);
    entry.stored = value;
    if (this.isLoaded) this.tend(entry);
  }

  loaded(): void {
    this.isLoaded = true;
    for (const entries of this.tenants.values()) for (const entry of entries.values()) this.tend(entry);
  }

  apply(key: TransactionKey, rule: Rule): Decision<TransactionRecord, TransactionReply> {
    const entries = this.tenants.get(key.tenant);
    const entry = entries?.get(key.transactionalId);
    const before = entry && currentOf(entry);
    const { errorCode, next, waits } = rule(before, this.ruleContext());
    const producer = next ?? before;
    if (errorCode !== ErrorCode.None || producer === undefined)
      return { records: [], reply: transactionRefusal(errorCode) };
    if (entry === undefined && (entries?.size ?? 0) >= TENANT_TRANSACTIONAL_IDS_MAX) {
      return { records: [], reply: transactionRefusal(ErrorCode.PolicyViolation) };
    }
    const { producerId, producerEpoch, open, ended } = producer;
    if (ended !== null && ended !== before?.ended) this.options.ended(key, ended.outcome);
    const marking = entry && ended && isMarking(producer) ? this.markingOf(entry, ended) : undefined;
    return {
      records: next === undefined ? [] : [{ key, value: next }],
      reply: { errorCode, producerId, producerEpoch, serial: open?.serial ?? -1, waits, marking },
    };
  }

  get({ tenant, transactionalId }: TransactionKey): TransactionalProducer | undefined {
    const entry = this.tenants.get(tenant)?.get(transactionalId);
    return entry && currentOf(entry);
  }

  list(tenant: string): [transactionalId: string, producer: TransactionalProducer][] {
    return Array.from(this.tenants.get(tenant) ?? [], ([transactionalId, entry]) => [
      transactionalId,
      currentOf(entry),
    ]);
  }

  /**
   * One step of forgetting a tenant's ids. The reply says whether none is left. An open transaction needs no markers,
   * because what it wrote to is deleted too.
   */
  eraseTenant(tenant: string): Decision<TransactionRecord, boolean> {
    const entries = this.tenants.get(tenant)?.values() ?? [];
    function* deletions(): Generator<TransactionRecord> {
      for (const { key } of entries) yield { key, value: null };
    }
    return erasureStep(deletions());
  }

  private ruleContext(): RuleContext {
    return { wallMs: this.options.clock.wallMs(), newProducerId: this.options.newProducerId };
  }

  private newEntry(key: TransactionKey, stored: TransactionalProducer): Entry {
    const { host } = this;
    const after = (delayMs: number, run: () => void) =>
      host.after(delayMs, () => {
        run();
        return this.written.splice(0);
      });
    const deadline = new Deadline({ nowMs: () => host.nowMs(), after }, () => this.wake(entry));
    const entry: Entry = { key, stored, marking: undefined, deadline, timedSerial: -1 };
    return entry;
  }

  /** Starts whatever the stored state calls for. */
  private tend(entry: Entry): void {
    const { stored, deadline } = entry;
    const { open, ended } = stored;
    // A step of the wall clock cannot make a wait longer than it should be.
    const leftOf = (periodMs: number, sinceMs: number): number =>
      Math.max(0, Math.min(periodMs, sinceMs + periodMs - this.options.clock.wallMs()));
    if (ended !== null && isMarking(stored)) this.markingOf(entry, ended);
    if (open === null) {
      deadline.set(isMarking(stored) ? COMPLETION_DELAY_MS : leftOf(this.options.idExpiryMs, stored.updatedAtMs));
    } else if (open.serial !== entry.timedSerial) {
      entry.timedSerial = open.serial;
      deadline.set(leftOf(stored.timeoutMs, open.startedAtMs));
    }
  }

  private wake(entry: Entry): void {
    const { key, stored } = entry;
    const producer = currentOf(entry);
    if (stored.open !== null) this.written.push(...this.apply(key, (_, context) => timeOut(producer, context)).records);
    else if (!isMarking(stored)) {
      this.written.push({ key, value: null });
      this.options.expired(key);
    } else if (!isMarking(producer)) this.written.push({ key, value: producer });
    if (this.written.length === 0) entry.deadline.set(COMPLETION_DELAY_MS);
  }

  /** Markers leave only once the decision is committed, so even a deposed coordinator's are true. */
  private markingOf(entry: Entry, ended: EndedTransaction): Marking {
    const { producerId, producerEpoch, serial, outcome } = ended;
    if (entry.marking?.serial === serial) return entry.marking;
    const { host, options } = this;
    const marking = (entry.marking = new Marking(serial, options.clock));
    const marker = { producerId, producerEpoch, serial, isCommit: outcome === 'commit', coordinatorEpoch: host.epoch };
    host.whenCommitted((isCommitted) => {
      if (!isCommitted) return marking.finish(false);
      options
        .deliver(entry.key.tenant, ended, marker, () => host.isServing)
        .then((isWritten) => marking.finish(isWritten), options.fail);
    });
    return marking;
  }
}

/** The stored state, with what is known of the markers since. */
function currentOf({ stored, marking }: Entry): TransactionalProducer {
  const { ended } = stored;
  if (ended === null || !isMarking(stored) || marking?.serial !== ended.serial || marking.phase !== 'written')
    return stored;
  return { ...stored, ended: { ...ended, participants: NO_PARTICIPANTS } };
}
