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
  return run([...wordsOf(command), '--url', httpUrl, '--data-dir', dataDir], input, env);
}

function run(words: readonly string[], input: string, env: Record<string, string>): Promise<CliResult> {
  const args = [cliPath(), ...words];
  return new Promise((resolve) => {
    const child = execFile(process.execPath, args, { env }, (_, stdout, stderr) =>
      resolve({ status: child.exitCode ?? -1, stdout, stderr }),
    );
    // A command that fails early does not read its input.
    child.stdin?.on('error', () => {}).end(input);
  });
}

/** Runs a command that calls no broker. */
export function quorateAlone(
  command: string | readonly string[],
  env: Record<string, string> = {},
): Promise<CliResult> {
  return run(wordsOf(command), '', env);
}

/** What a command that must succeed prints with --json. */
export async function quorateJson<Json = Record<string, unknown>>(
  node: Pick<BrokerNode, 'httpUrl' | 'dataDir'>,
  command: string | readonly string[],
): Promise<Json> {
  const { status, stdout, stderr } = await quorate(node, [...wordsOf(command), '--json']);
  if (status !== 0) throw new Error(`quorate ${String(command)} exited with ${status}: ${stderr}${stdout}`);
  return JSON.parse(stdout) as Json;
}

function wordsOf(command: string | readonly string[]): readonly string[] {
  return typeof command === 'string' ? command.split(' ') : command;
}
