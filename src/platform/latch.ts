/** A promise that is resolved from outside. Only the first value counts. */
export class Latch<Value = void> {
  open!: (value: Value) => void;
  readonly opened = new Promise<Value>((resolve) => (this.open = resolve));
}
