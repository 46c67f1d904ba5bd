import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { spawnTethered } from '../../../scripts/cluster/index.js';
import { ensureKcat } from '../../../scripts/tools/index.js';
import { first } from '../values.js';
import type { Codec, ConsumedMessage, Message, Subscription } from './client.js';

/** Runs kcat to its end, and resolves to what it wrote to stdout. */
export async function kcat(
  addresses: readonly string[],
  args: readonly string[],
  input: Buffer | string = '',
): Promise<Buffer> {
  const { command, env } = await ensureKcat();
  const child = spawnTethered([command, '-b', addresses.join(','), ...args], env);
  onTestFinished(() => void child.kill('SIGKILL'));
  const output: Buffer[] = [];
  let complaints = '';
  child.stdout?.on('data', (chunk: Buffer) => output.push(chunk));
  child.stderr?.on('data', (chunk: Buffer) => (complaints += chunk.toString()));
  child.stdin?.on('error', (error) => (complaints += String(error))).end(input);
  await once(child, 'close');
  if (child.exitCode !== 0) throw new Error(`kcat ${args.join(' ')} failed:\n${complaints.slice(-2000)}`);
  return Buffer.concat(output);
}

/** kcat takes lines of text, gives every record the same headers, and stamps the time itself. */
export async function produceWithKcat(
  addresses: readonly string[],
  topic: string,
  codec: Codec,
  messages: readonly Message[],
): Promise<void> {
  const headers = first(messages).headers.flatMap(([name, value]) => ['-H', `${name}=${value}`]);
  const lines = messages.map(({ key, value }) => `${key}\t${String(value)}\n`).join('');
  await kcat(addresses, ['-P', '-t', topic, '-K', '\t', '-X', `compression.codec=${codec}`, ...headers], lines);
}

/** Joins the group, reads `count` records and leaves. */
export async function consumeWithKcat(
  { addresses, topic, groupId }: Subscription,
  count: number,
): Promise<ConsumedMessage[]> {
  // A line of text, and then as many raw bytes as that line's %S says.
  const format = '%p\t%o\t%T\t%k\t%h\t%S\n%s';
  const options = [
    '-X',
    'auto.offset.reset=earliest',
    '-X',
    'check.crcs=true',
    '-q',
    '-c',
    String(count),
    '-f',
    format,
  ];
  const output = await kcat(addresses, ['-G', groupId, ...options, topic]);

  const messages: ConsumedMessage[] = [];
  for (let at = 0; at < output.length;) {
    const valueAt = output.indexOf('\n', at) + 1;
    if (valueAt === 0) throw new Error('the output of kcat ends in the middle of a record');
    const [partition, offset, timestampMs, key = '', headers = '', size] = output
      .toString('utf8', at, valueAt - 1)
      .split('\t');
    at = valueAt + Math.max(0, Number(size));
    messages.push({
      key,
      value: size === '-1' ? null : output.subarray(valueAt, at),
      headers: [...headers.matchAll(/([^=,]+)=([^,]*)/g)].map(([, name = '', value = '']) => [name, value]),
      timestampMs: Number(timestampMs),
      partition: Number(partition),
      offset: Number(offset),
    });
  }
  return messages;
}
