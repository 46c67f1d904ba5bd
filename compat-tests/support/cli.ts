import { execFile } from 'node:child_process';
import { type BrokerNode, cliPath } from '../../scripts/cluster/node.js';

export interface CliResult {
  status: number;
  stdout: string;
  stderr: string;
}

/** Runs a `quorate` command against a node. A string is split at its spaces. */
export function quorate(
  { httpUrl, dataDir }: Pick<BrokerNode, 'httpUrl' | 'dataDir'>,
  command: string | readonly string[],
  { input = '', env = {} }: { input?: string; env?: Record<string, string> } = {},
): Promise<CliResult> {
  const words = typeof command === 'string' ? command.split(' ') : command;
  const args = [cliPath(), ...words, '--url', httpUrl, '--data-dir', dataDir];
  return new Promise((resolve) => {
    const child = execFile(process.execPath, args, { env }, (_, stdout, stderr) =>
      resolve({ status: child.exitCode ?? -1, stdout, stderr }),
    );
    // A command that fails early does not read its input.
    child.stdin?.on('error', () => {}).end(input);
  });
}
