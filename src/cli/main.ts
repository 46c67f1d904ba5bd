#!/usr/bin/env node
import { CommanderError } from 'commander';
import { SettingError } from '../config/settings.js';
import { printable } from './output.js';
import { createProgram } from './program.js';
import { start } from './start.js';

const EXIT_FAILURE = 1;
const EXIT_BAD_USAGE = 2;

try {
  await createProgram(start).parseAsync();
} catch (error) {
  // Commander has already printed its own message, or the help or version that was asked for.
  if (error instanceof CommanderError) process.exit(error.exitCode === 0 ? 0 : EXIT_BAD_USAGE);
  const message = error instanceof Error ? error.message : String(error);
  process.stderr.write(`quorate: ${printable(message.replaceAll(/[\r\n]+/g, ' '))}\n`);
  process.exit(error instanceof SettingError ? EXIT_BAD_USAGE : EXIT_FAILURE);
}
process.exit();
