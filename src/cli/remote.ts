// The frame of the commands that talk to a running broker.
import type { Command } from 'commander';
import { formatAddress } from '../config/address.js';
import { SCHEMA } from '../config/schema.js';
import { AdminClient, type ClientOptions } from './admin-client.js';
import { printLines } from './output.js';

const EPILOGUE = `
The admin token comes from QUORATE_ADMIN_TOKEN, or else from the file
admin.token in the data directory.

Exit status: 0 on success, 1 if the broker refuses or cannot be reached,
2 for a bad flag or value.`;

export interface Report {
  /** For scripts. */
  readonly json: unknown;
  /** For people. They are made safe for a terminal. */
  readonly lines: readonly string[];
}

/**
 * Gives `command` the shared flags and its action. `act` gets the command's parsed arguments and flags:
 * `remote(group.command('show <name>'), (api, [name]: [string]) => ...)`.
 */
export function remote<Arguments extends unknown[], Options>(
  command: Command,
  act: (api: AdminClient, args: Arguments, options: Options) => Promise<Report>,
): Command {
  return command
    .option('--url <url>', "any node's HTTP address", `http://${formatAddress(SCHEMA['http.listener'].fallback)}`)
    .option('--data-dir <dir>', `where admin.token is (default: ${SCHEMA['data.dir'].fallback})`)
    .option('--json', 'print JSON')
    .addHelpText('after', EPILOGUE)
    .action(async () => {
      const options = command.opts<ClientOptions & { json?: boolean }>();
      const api = await AdminClient.open(options);
      const { json, lines } = await act(api, command.processedArgs as Arguments, options as Options);
      await printLines(options.json ? [JSON.stringify(json)] : lines);
    });
}
