/** A record of the metadata store, with the revision that a compare-and-swap on it must expect. */
export interface Stored<Value> {
  readonly value: Value;
  readonly revision: number;
}

export function setOrDelete<Key, Value>(
  map: Map<Key, Stored<Value>>,
  key: Key,
  value: Value | undefined,
  revision: number,
): void {
  if (value === undefined) map.delete(key);
  else map.set(key, { value, revision });
}
