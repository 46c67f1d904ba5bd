import { duration, INT_MAX } from './quantities.js';
import { matching, type ValueType } from './values.js';

export interface Definition<T> {
  readonly type: ValueType<T>;
  readonly fallback: T;
  readonly description: string;
}

export function define<T>(type: ValueType<T>, fallback: NoInfer<T>, description: string): Definition<T> {
  return { type, fallback, description };
}

export function optional<T>(type: ValueType<T>, description: string): Definition<T | undefined> {
  return { type, fallback: undefined, description };
}

export const timerDelay = duration(1, INT_MAX);
export const path = matching(/^(?!~)[^\0]+$/, 'a path that does not start with ~, which only a shell expands');
export const text = matching(/^.+$/, 'one line of text');
