import type { Overrides } from './dynamic.js';
import type { Settings } from './schema.js';
import { bare, SettingError } from './setting-error.js';
import type { TopicDefinition } from './topic-schema.js';

export type ConfigEdit =
  | { readonly name: string; readonly operation: 'delete' }
  | { readonly name: string; readonly operation: 'set' | 'append' | 'subtract'; readonly value: string };

/**
 * Applies edits that name each config once. A list that was not set starts from what it inherits from `settings`.
 * Kafka starts from the built-in default, which would add `delete` to a topic that is compacted by the cluster's default.
 * Repeating the edits changes nothing more, so they can be retried. Throws SettingError.
 */
export function applyEdits(
  overrides: Overrides,
  edits: readonly ConfigEdit[],
  schema: ReadonlyMap<string, TopicDefinition>,
  settings: Settings,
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
      const inherited = (settings as Record<string, unknown>)[definition.inheritsFrom ?? name] ?? definition.fallback;
      const items = new Set(itemsOf(texts.get(name) ?? definition.type.format(inherited)));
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
