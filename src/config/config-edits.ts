import type { Overrides } from './dynamic.js';
import type { Definition } from './schema.js';
import { bare, SettingError } from './setting-error.js';

export type ConfigEdit =
  | { readonly name: string; readonly operation: 'delete' }
  | { readonly name: string; readonly operation: 'set' | 'append' | 'subtract'; readonly value: string };

/**
 * Applies edits that name each config once. As in Kafka, a list that was not set starts from the built-in default.
 * Repeating the edits changes nothing more, so they can be retried. Throws SettingError.
 */
export function applyEdits(
  overrides: Overrides,
  edits: readonly ConfigEdit[],
  schema: ReadonlyMap<string, Definition<unknown>>,
): Overrides {
  const texts = new Map(Object.entries(overrides));
  for (const edit of edits) {
    const { name } = edit;
    if (edit.operation === 'delete') texts.delete(name);
    else if (edit.operation === 'set') texts.set(name, edit.value);
    else {
      const definition = schema.get(name);
      if (definition?.type.configType !== 'list') {
        throw new SettingError(
          `Can't ${edit.operation.toUpperCase()} to key ${bare(name)} because its type is not LIST.`,
        );
      }
      const items = new Set(itemsOf(texts.get(name) ?? definition.type.format(definition.fallback)));
      for (const item of itemsOf(edit.value)) {
        if (edit.operation === 'append') items.add(item);
        else items.delete(item);
      }
      texts.set(name, [...items].join(','));
    }
  }
  return Object.fromEntries(texts);
}

function itemsOf(list: string): string[] {
  return list.split(',').flatMap((item) => item.trim() || []);
}
