import type { Message } from '../clients/client.js';

const DIFFERENCES_MAX = 5;

/** The first few differences between two sets of records, where only the order within a key matters. */
export function compareByKey(expected: readonly Message[], actual: readonly Message[]): string[] {
  const expectedByKey = groupByKey(expected);
  const actualByKey = groupByKey(actual);
  const differences: string[] = [];
  for (const key of new Set([...expectedByKey.keys(), ...actualByKey.keys()])) {
    const wanted = expectedByKey.get(key) ?? [];
    const got = actualByKey.get(key) ?? [];
    const index = (wanted.length > got.length ? wanted : got).findIndex((_, at) => wanted[at] !== got[at]);
    if (index >= 0) differences.push(`record ${index} of key ${key}: expected ${wanted[index]}, got ${got[index]}`);
  }
  return differences.slice(0, DIFFERENCES_MAX);
}

function groupByKey(messages: readonly Message[]): Map<string, string[]> {
  const groups = new Map<string, string[]>();
  for (const { key, value, headers, timestampMs } of messages) {
    const group = groups.get(key) ?? [];
    groups.set(key, group);
    group.push(JSON.stringify([timestampMs, headers, value?.toString('hex') ?? null]));
  }
  return groups;
}
