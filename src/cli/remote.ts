// The frame of every command but `start`: shared flags, and output for people or for scripts.
import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { formatAddress } from '../config/address.js';
import { SCHEMA } from '../config/schema.js';
import { SettingError } from '../config/setting-error.js';
import { DEFAULT_TENANT } from '../tenancy/principal.js';
import { AdminClient, type ClientOptions } from './admin-client.js';
import { printLines } from './output.js';

const TOKEN_HELP = `
The admin token comes from QUORATE_ADMIN_TOKEN, or from --config, or else from
the file admin.token in the data directory.`;

const EXIT_HELP = `
Exit status: 0 on success, 1 after a refusal or a failure, 2 for a bad flag
or value.`;

export interface Report {
  /** For scripts. */
  readonly json: unknown;
  /** For people. They are made safe for a terminal. */
  readonly lines: readonly string[];
  /** For an answer that is bad news. */
  readonly exitCode?: number;
}

/** As `remote`, for a command that calls no broker. */
export function local<Arguments extends unknown[], Options>(
  command: Command,
  act: (args: Arguments, options: Options) => Report | Promise<Report>,
): Command {
  return command
    .option('--json', 'print JSON')
    .addHelpText('after', EXIT_HELP)
    .action(async () => {
      const options = command.opts<{ json?: boolean }>();
      const { json, lines, exitCode } = await act(command.processedArgs as Arguments, options as Options);
      await printLines(options.json ? [JSON.stringify(json)] : lines);
      if (exitCode) process.exitCode = exitCode;
    });
}

/**
 * Gives `command` the shared flags and its action. `act` gets the command's parsed arguments and flags:
 * `remote(group.command('show <name>'), (api, [name]: [string]) => ...)`.
 */
export function remote<Arguments extends unknown[], Options>(
  command: Command,
  act: (api: AdminClient, args: Arguments, options: Options) => Promise<Report>,
): Command {
  return local(withClientFlags(command), async (args: Arguments, options: Options & ClientOptions) =>
    act(await AdminClient.open(options), args, options),
  );
}

export function withClientFlags(command: Command): Command {
  const url = `http://${formatAddress(SCHEMA['http.listener'].fallback)}`;
  return command
    .option('--url <url>', `any node's HTTP address (default: QUORATE_HTTP_LISTENER, or ${url})`)
    .option('--data-dir <dir>', `where admin.token is (default: ${SCHEMA['data.dir'].fallback})`)
    .option('--config <file>', "take those two, and the token, from a node's YAML file", configPath)
    .addHelpText('after', TOKEN_HELP);
}

/** Kafka's tools take a topic's configs under this flag. */
function configPath(text: string): string {
  if (!text.includes('=') || existsSync(text)) return text;
  throw new SettingError("--config takes a node's YAML file; give a topic's config with --set KEY=VALUE");
}

export interface TenantOptions {
  readonly tenant: string;
}

/** A command about what a tenant owns. */
export function tenantCommand(group: Command, usage: string, description: string): Command {
  return group
    .command(usage)
    .description(description)
    .option('--tenant <name>', 'the tenant to act in', DEFAULT_TENANT);
}

export function inTenant(route: string, { tenant }: TenantOptions): string {
  return `${route}${route.includes('?') ? '&' : '?'}tenant=${encodeURIComponent(tenant)}`;
}

export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}
