import type { Logger } from '../../src/telemetry/logger.js';

export type LogListener = (level: string, message: string, fields: object) => void;

/** Has only the methods that write a line. */
export function listeningLogger(listener: LogListener): Logger {
  const writer = (level: string) => (fields: object | string, message?: string) =>
    typeof fields === 'string' ? listener(level, fields, {}) : listener(level, message ?? '', fields);
  const levels = ['trace', 'debug', 'info', 'warn', 'error', 'fatal'];
  return Object.fromEntries(levels.map((level) => [level, writer(level)])) as unknown as Logger;
}

export function describeFields(fields: object): string {
  return JSON.stringify(fields, (_key, value: unknown) => (value instanceof Error ? value.stack : value));
}
