import { readdirSync, readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { parseSchema } from './parse.js';
import type { Api } from './schema.js';

const MESSAGES = new URL('../messages/', import.meta.url);
const EXTENSION = '.schema';

/** Every API in wire/messages, by its file's name without the extension. */
export function loadSchemas(): Map<string, Api> {
  return new Map(
    readdirSync(MESSAGES)
      .filter((file) => file.endsWith(EXTENSION))
      .map((file) => [basename(file, EXTENSION), parseSchema(readFileSync(new URL(file, MESSAGES), 'utf8'), file)]),
  );
}
