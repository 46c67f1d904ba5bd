// For requests that name many things and answer each by itself.
import { Refusal } from '../control/refusal.js';
import { assert } from '../platform/assert.js';

/** The first item for each key, and whether the key came again. */
export function distinct<Item>(
  items: readonly Item[],
  keyOf: (item: Item) => string,
): { item: Item; repeated: boolean }[] {
  const found = new Map<string, { item: Item; repeated: boolean }>();
  for (const item of items) {
    const first = found.get(keyOf(item));
    if (first === undefined) found.set(keyOf(item), { item, repeated: false });
    else first.repeated = true;
  }
  return [...found.values()];
}

/** Runs `act` once on the items that were not refused. Gives each item's outcome by its position. */
export async function carryOut<Item, Value>(
  items: readonly (Item | Refusal)[],
  act: (accepted: Item[]) => Promise<(Value | Refusal)[]>,
): Promise<(at: number) => Value | Refusal> {
  const accepted = items.filter((item): item is Item => !(item instanceof Refusal));
  const results = (accepted.length === 0 ? [] : await act(accepted)).values();
  const outcomes = items.map((item) => (item instanceof Refusal ? item : results.next().value));
  return (at) => {
    const outcome = outcomes[at];
    assert(outcome !== undefined, 'an item has no outcome');
    return outcome;
  };
}
