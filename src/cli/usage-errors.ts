// A wrong guess at a flag or a command is answered, in one line, with what there is.
import type { Command } from 'commander';
import { printable } from './output.js';

/** For `command` and all below it, once they have their flags. */
export function explainUsageErrors(command: Command): void {
  command.configureOutput({ outputError: (text, write) => write(usageError(text, command)) });
  for (const each of command.commands) explainUsageErrors(each);
}

function usageError(commanderText: string, command: Command): string {
  const text = commanderText
    .trim()
    .replace(/^error: /, '')
    // What is joined to an unknown flag may be a secret, as in --password=X or -pX.
    .replace(/^(unknown option '(?:--[^=']*(?==)|-[^-'])).*'/s, "$1'")
    .replaceAll('\n', ' ');
  const hint = hintFor(text, command);
  return `quorate: ${printable(hint === undefined ? text : `${text.replace(/\.$/, '')}; ${hint}`)}\n`;
}

function hintFor(text: string, command: Command): string | undefined {
  if (text.includes('(Did you mean')) return undefined;
  if (text.startsWith('unknown command')) return `there are ${command.commands.map((each) => each.name()).join(', ')}`;
  if (text.startsWith('too many arguments')) return `${command.name()} is to ${command.description()}`;
  if (!text.startsWith('unknown option')) return undefined;
  if (command.commands.length > 0) return 'flags go after the whole command, as in "quorate topic list --json"';
  return `there are ${command.options.map(({ flags }) => flags).join(', ')}`;
}
