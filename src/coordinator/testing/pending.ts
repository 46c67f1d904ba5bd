/** A promise that a test can look into. `value` is undefined until it has resolved. */
export interface Pending<Value> {
  value: Value | undefined;
}

export function watch<Value>(promise: Promise<Value>): Pending<Value> {
  const pending: Pending<Value> = { value: undefined };
  void promise.then((value) => (pending.value = value));
  return pending;
}

export function valueOf<Value>({ value }: Pending<Value>): Value {
  if (value === undefined) throw new Error('the reply has not come');
  return value;
}
