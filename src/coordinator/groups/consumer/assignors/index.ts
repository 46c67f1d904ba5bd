import type { Assignor } from './assignor.js';
import { assignRanges } from './range.js';
import { assignUniformly } from './uniform.js';

export const ASSIGNORS = { uniform: assignUniformly, range: assignRanges } satisfies Record<string, Assignor>;
export type AssignorName = keyof typeof ASSIGNORS;

export function isAssignorName(name: string): name is AssignorName {
  return Object.hasOwn(ASSIGNORS, name);
}

/** The one that most members ask for. Those without a preference do not vote, and a tie goes to `uniform`. */
export function electAssignor(preferences: readonly (string | null)[]): AssignorName {
  const votesFor = (name: AssignorName): number => preferences.filter((preference) => preference === name).length;
  return votesFor('range') > votesFor('uniform') ? 'range' : 'uniform';
}
