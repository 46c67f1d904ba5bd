// Compares one process's counters with the replies that it sent, at a moment when no produce is in flight.
import { type Samples, total } from '../rig/inspect.js';
import type { Violation } from './records.js';

/** The two are equal unless a batch was sent again while the fate of an earlier copy was unknown. */
export interface Bounds {
  min: number;
  max: number;
}

/** What one process has answered in its life. Errors are counted by name, once for each partition. */
export interface Tally {
  produceErrors: Map<string, number>;
  fetchErrors: Map<string, number>;
  commitErrors: Map<string, number>;
  /** Their connection was closed by the node, which may or may not have counted them. */
  unansweredBatches: number;
  duplicates: Bounds;
  appendedRecords: Bounds;
}

export function newTally(): Tally {
  return {
    produceErrors: new Map(),
    fetchErrors: new Map(),
    commitErrors: new Map(),
    unansweredBatches: 0,
    duplicates: { min: 0, max: 0 },
    appendedRecords: { min: 0, max: 0 },
  };
}

export function addTo(counts: Map<string, number>, name: string): void {
  counts.set(name, (counts.get(name) ?? 0) + 1);
}

export function checkCounters(tally: Tally, samples: Samples): Violation[] {
  // The canaries are no clients of ours, and have a tenant of their own.
  const totalOf = (name: string, labels = {}) => total(samples, name, { ...labels, tenant: 'default' });
  const violations: Violation[] = [];
  const compare = (what: string, counted: number, { min, max }: Bounds) => {
    if (counted >= min && counted <= max) return;
    const seen = min === max ? min : `${min} to ${max}`;
    violations.push({ kind: 'miscounted', detail: `${what}: the node counted ${counted}, clients saw ${seen}` });
  };
  compare('duplicates', totalOf('quorate_duplicate_batches_total'), tally.duplicates);
  compare('appended records', totalOf('quorate_produced_records_total'), tally.appendedRecords);

  const countedReasons = [...samples.keys()].flatMap((series) => /reason="(\w+)"/.exec(series)?.[1] ?? []);
  for (const reason of new Set([...tally.produceErrors.keys(), ...countedReasons])) {
    const refused = totalOf('quorate_refusals_total', { operation: 'produce', reason });
    const unknown = totalOf('quorate_unknown_outcomes_total', { reason });
    const min = tally.produceErrors.get(reason) ?? 0;
    compare(`produce errors ${reason}`, refused + unknown, { min, max: min + tally.unansweredBatches });
  }
  // These counters also cover requests that were abandoned, or that the tap does not read.
  for (const [reason, min] of tally.fetchErrors) {
    const counted = totalOf('quorate_refusals_total', { operation: 'fetch', reason });
    compare(`fetch errors ${reason}`, counted, { min, max: Infinity });
  }
  for (const [reason, min] of tally.commitErrors) {
    const counted = totalOf('quorate_group_refusals_total', { reason });
    compare(`commit errors ${reason}`, counted, { min, max: Infinity });
  }
  return violations;
}
