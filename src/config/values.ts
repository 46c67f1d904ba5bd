import { bare, quote, SettingError } from './setting-error.js';

/** Kafka's names for the types of configs. */
export type ConfigType = 'boolean' | 'string' | 'int' | 'long' | 'double' | 'list' | 'password';

/** How one kind of value is read from text and written back. */
export interface ValueType<T> {
  readonly configType: ConfigType;
  /** Completes "allowed: ...", in messages and in the docs. */
  readonly allowed: string;
  /** A value that is refused is not repeated in the message. */
  readonly mayHoldSecret?: boolean;
  /** Undefined if the text is not allowed. */
  parse(text: string): T | undefined;
  /** The form that Kafka's tools expect, with no units. */
  format(value: T): string;
}

const VALUE_LENGTH_MAX = 16 * 1024;

/** `subject` names the key, and where it was set if that is not obvious. */
export function parseValue<T>(type: ValueType<T>, text: string, subject: string): T {
  if (text.length > VALUE_LENGTH_MAX) {
    throw new SettingError(`${subject} is longer than the limit of ${VALUE_LENGTH_MAX} characters`);
  }
  const value = type.parse(text.trim());
  if (value !== undefined) return value;
  const shown = type.configType === 'password' || type.mayHoldSecret ? 'the given value' : quote(text);
  throw new SettingError(`${subject} cannot be ${shown}; allowed: ${type.allowed}`);
}

/** As `parseValue`, for a config that a client sets. The message begins as Kafka's does, which programs look for. */
export function parseConfig<T>(type: ValueType<T>, text: string, name: string): T {
  const value = text.length > VALUE_LENGTH_MAX ? parseValue(type, text, name) : type.parse(text.trim());
  if (value !== undefined) return value;
  throw new SettingError(`Invalid value ${bare(text)} for configuration ${name}: allowed: ${type.allowed}`);
}

const BOOLEANS = new Map([
  ...['true', 'yes', 'on', '1'].map((word) => [word, true] as const),
  ...['false', 'no', 'off', '0'].map((word) => [word, false] as const),
]);

export const boolean: ValueType<boolean> = {
  configType: 'boolean',
  allowed: 'true or false',
  parse: (text) => BOOLEANS.get(text.toLowerCase()),
  format: String,
};

export function oneOf<const Choice extends string>(...choices: Choice[]): ValueType<Choice> {
  return {
    configType: 'string',
    allowed: choices.join(', '),
    parse: (text) => choices.find((choice) => choice.toLowerCase() === text.toLowerCase()),
    format: String,
  };
}

export function matching(pattern: RegExp, allowed: string): ValueType<string> {
  return { configType: 'string', allowed, parse: (text) => (pattern.test(text) ? text : undefined), format: String };
}

/** Limited to what an Authorization header carries unchanged. */
export const token: ValueType<string> = {
  ...matching(/^[!-~]{1,1024}$/, 'up to 1024 ASCII characters, without spaces'),
  configType: 'password',
};

export const secret: ValueType<string> = { ...matching(/^.+$/, 'one line of text'), configType: 'password' };

export function listOf<T>(item: ValueType<T>, countMin: 0 | 1): ValueType<readonly T[]> {
  return {
    configType: 'list',
    allowed: `a comma-separated list of ${item.allowed}`,
    parse(text) {
      const parts = text.split(',').map((part) => part.trim());
      const items = parts.filter((part) => part !== '').map((part) => item.parse(part));
      return items.length >= countMin && items.every((value) => value !== undefined) ? items : undefined;
    },
    format: (items) => items.map((value) => item.format(value)).join(','),
  };
}

/** Kafka's syntax. The separator is a semicolon because a certificate's name holds commas. */
export const logins: ValueType<readonly string[]> = {
  configType: 'string',
  allowed: 'a semicolon-separated list of User:TENANT/NAME or User:NAME',
  parse(text) {
    const parts = text.split(';').map((part) => part.trim());
    const names = parts.filter((part) => part !== '').map((part) => /^User:(.+)$/.exec(part)?.[1]);
    return names.every((name) => name !== undefined) ? names : undefined;
  },
  format: (names) => names.map((name) => `User:${name}`).join(';'),
};

/** Narrows a type to the values that work here. `allowed` says which, and why. */
export function restricted<T>(type: ValueType<T>, works: (value: T) => boolean, allowed: string): ValueType<T> {
  return {
    ...type,
    allowed,
    parse(text) {
      const value = type.parse(text);
      return value !== undefined && works(value) ? value : undefined;
    },
  };
}
