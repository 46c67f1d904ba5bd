// Judges the topic's final contents against what was sent, what was acknowledged and what each group worked on.
import { checkConsumer, checkLog, type Sighting } from '../../support/checkers/history.js';

export interface Violation {
  kind: string;
  detail: string;
  /** On the clock of `performance.now()`, where a moment can be named. */
  atMs?: number | undefined;
}

export interface TimedSighting extends Sighting {
  atMs?: number;
}

export interface RecordHistory {
  /** How many records each writer has handed to its client. */
  sentCounts: ReadonlyMap<string, number>;
  acknowledged: readonly TimedSighting[];
  /** The side effects of each group, in the order in which they happened. */
  worked: ReadonlyMap<string, readonly TimedSighting[]>;
  /** Every partition from offset 0. */
  stored: readonly Sighting[];
}

const VALUE_BYTES = 200;

/** The label repeats to the end, so a change anywhere in the value shows. */
export function valueOf(writer: string, sequence: number): Buffer {
  return Buffer.alloc(VALUE_BYTES, `<${writer}:${sequence}>`);
}

/** A value that no writer could have made gets a writer that never sent anything. */
export function identify(value: Buffer | null, partition: number, offset: number): Sighting {
  const [, writer = '', sequence = '0'] = /^<([\w-]+):(\d+)>/.exec(value?.toString('latin1') ?? '') ?? [];
  if (value?.equals(valueOf(writer, Number(sequence))))
    return { writer, sequence: Number(sequence), partition, offset };
  return { writer: `damaged-${partition}`, sequence: offset, partition, offset };
}

export function checkRecords({ sentCounts, acknowledged, worked, stored }: RecordHistory): Violation[] {
  const violations = checkLog(acknowledged, stored).map(({ kind, record }) => violation(kind, record, 'the log'));
  for (const record of stored) {
    if (record.sequence >= (sentCounts.get(record.writer) ?? 0))
      violations.push(violation('phantom', record, 'the log'));
  }
  for (const [groupId, sightings] of worked) {
    for (const { kind, record } of checkConsumer(sightings, stored)) {
      violations.push(violation(kind === 'lost' ? 'skipped' : kind, record, `group ${groupId}`));
    }
  }
  return violations;
}

export function violation(
  kind: string,
  { writer, sequence, partition, offset, atMs }: TimedSighting,
  where: string,
): Violation {
  return { kind, detail: `${writer}:${sequence} at offset ${offset} of partition ${partition}, in ${where}`, atMs };
}
