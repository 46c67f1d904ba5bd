// A wrong answer fails the timing: it would be easy to be fast otherwise.
import { ErrorCode, errorName } from '../../wire/errors.js';

export function expectCode(api: string, { errorCode }: { errorCode: number }, due: ErrorCode = ErrorCode.None): void {
  if (errorCode !== due) throw new Error(`${api}: got ${errorName(errorCode)} where ${errorName(due)} was due`);
}

export function expectEqual<Value extends string | number>(what: string, got: Value | undefined, due: Value): void {
  if (got !== due) throw new Error(`${what}: got ${got} where ${due} was due`);
}

export function only<Item>(what: string, items: readonly Item[]): Item {
  expectEqual(`the number of ${what}`, items.length, 1);
  return items[0]!;
}
