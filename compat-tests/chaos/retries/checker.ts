/** A record as the log holds it once the run is over. */
export interface Logged {
  readonly partition: number;
  readonly offset: number;
  readonly key: string;
  readonly value: string;
}

/** All members append these to one file, which gives them one order. */
export interface Handling extends Logged {
  readonly group: string;
  /** A member that is killed leaves a start without an end. */
  readonly event: 'started' | 'succeeded' | 'failed';
}

/**
 * Under pause-key, every acknowledged record is in the log, each record succeeds in each group, and no handler starts on
 * a record before all earlier ones of its key have succeeded. Repeats are allowed. Returns what is wrong.
 */
export function checkPauseKey(
  acknowledged: Iterable<string>,
  log: readonly Logged[],
  groups: readonly string[],
  handlings: readonly Handling[],
): string[] {
  const values = new Set(log.map(({ value }) => value));
  const problems = [...acknowledged]
    .filter((value) => !values.has(value))
    .map((value) => `${value} was acknowledged, and is not in the log`);
  const nameOf = ({ partition, offset }: Logged): string => `${partition}:${offset}`;
  const byName = new Map(log.map((record) => [nameOf(record), record]));
  for (const group of groups) {
    // For each key, the records that have yet to succeed, oldest first.
    const owed = new Map<string, Set<Logged>>();
    for (const record of log.toSorted((a, b) => a.offset - b.offset))
      owed.set(record.key, (owed.get(record.key) ?? new Set<Logged>()).add(record));
    for (const handling of handlings.filter((each) => each.group === group)) {
      const record = byName.get(nameOf(handling));
      if (record?.key !== handling.key || record.value !== handling.value) {
        problems.push(`${group} was given ${handling.value} as ${nameOf(handling)}, which the log does not hold`);
        continue;
      }
      const [oldest] = owed.get(record.key)!;
      if (handling.event === 'started' && oldest !== undefined && oldest.offset < record.offset)
        problems.push(`in ${group}, ${nameOf(record)} overtook ${nameOf(oldest)} of key ${record.key}`);
      if (handling.event === 'succeeded') owed.get(record.key)!.delete(record);
    }
    for (const records of owed.values()) for (const record of records) problems.push(`${group} lost ${nameOf(record)}`);
  }
  return problems;
}
