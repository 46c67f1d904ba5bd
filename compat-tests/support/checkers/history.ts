// Judges a topic's contents against what its writers were told.

/** A record, named by its writer and that writer's count of records so far, and a place where it was seen. */
export interface Sighting {
  writer: string;
  sequence: number;
  partition: number;
  offset: number;
}

export interface Anomaly {
  kind: 'lost' | 'moved' | 'doubled' | 'reordered' | 'gap' | 'skipped' | 'phantom';
  record: Sighting;
}

const nameOf = (record: Sighting) => `${record.writer}#${record.sequence}`;
const samePlace = (a: Sighting, b: Sighting) => a.partition === b.partition && a.offset === b.offset;

/**
 * `stored` is every partition from offset 0, in order. A record that was sent but never acknowledged may be there or
 * not, since its writer cannot know, but it may not be there twice or out of turn.
 */
export function checkLog(acknowledged: readonly Sighting[], stored: readonly Sighting[]): Anomaly[] {
  const anomalies: Anomaly[] = [];
  const byName = new Map<string, Sighting>();
  const nextOffsets = new Map<number, number>();
  const lastSequences = new Map<string, number>();

  for (const record of stored) {
    if (record.offset !== (nextOffsets.get(record.partition) ?? 0)) anomalies.push({ kind: 'gap', record });
    nextOffsets.set(record.partition, record.offset + 1);
    if (byName.has(nameOf(record))) {
      anomalies.push({ kind: 'doubled', record });
      continue;
    }
    byName.set(nameOf(record), record);
    const stream = `${record.writer}/${record.partition}`;
    if (record.sequence < (lastSequences.get(stream) ?? -1)) anomalies.push({ kind: 'reordered', record });
    lastSequences.set(stream, record.sequence);
  }

  for (const record of acknowledged) {
    const found = byName.get(nameOf(record));
    if (found === undefined) anomalies.push({ kind: 'lost', record });
    else if (!samePlace(found, record)) anomalies.push({ kind: 'moved', record });
  }
  return anomalies;
}

/**
 * A consumer may go back, as delivery is at least once. It may not jump ahead, miss the end, or have seen a record
 * that the log does not hold at that offset.
 */
export function checkConsumer(consumed: readonly Sighting[], stored: readonly Sighting[]): Anomaly[] {
  const anomalies: Anomaly[] = [];
  const byName = new Map(stored.map((record) => [nameOf(record), record]));
  const reached = new Map<number, number>();

  for (const record of consumed) {
    const found = byName.get(nameOf(record));
    if (found === undefined || !samePlace(found, record)) anomalies.push({ kind: 'phantom', record });
    const nextOffset = reached.get(record.partition) ?? 0;
    if (record.offset > nextOffset) anomalies.push({ kind: 'skipped', record });
    reached.set(record.partition, Math.max(nextOffset, record.offset + 1));
  }

  for (const record of stored) {
    if (record.offset >= (reached.get(record.partition) ?? 0)) anomalies.push({ kind: 'lost', record });
  }
  return anomalies;
}
