import { join } from 'node:path';
import { runCommand } from '../tools/command.js';

/** Bundles the present source into `directory`, so that a later build cannot change a run. Resolves to the CLI. */
export async function bundleBroker(directory: string): Promise<string> {
  await runCommand(process.execPath, ['--import', 'tsx', 'wire/generator/main.ts']);
  await runCommand(process.execPath, ['--import', 'tsx', 'scripts/bundle.ts', directory]);
  return join(directory, 'quorate.js');
}
