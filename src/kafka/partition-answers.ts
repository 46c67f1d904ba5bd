import { ErrorCode } from '../../wire/errors.js';
import type { Refusal } from '../control/refusal.js';

/** Nests partitions under their topics, each topic where it first appears. */
export function byTopic<Item extends { readonly topic: string }>(items: readonly Item[]): [string, Item[]][] {
  const topics = new Map<string, Item[]>();
  for (const item of items) {
    const siblings = topics.get(item.topic);
    if (siblings === undefined) topics.set(item.topic, [item]);
    else siblings.push(item);
  }
  return [...topics];
}

export function errorFields(refusal: Refusal | undefined): { errorCode: ErrorCode; errorMessage: string | null } {
  return { errorCode: refusal?.errorCode ?? ErrorCode.None, errorMessage: refusal?.message ?? null };
}
