import { randomUUID } from 'node:crypto';
import type { Command } from 'commander';
import { MiB } from '../config/quantities.js';
import { SettingError } from '../config/setting-error.js';
import { path, RefusedError } from './admin-client.js';
import { collect, ID, parsed } from './arguments.js';
import { counted } from './format.js';
import { examples, inTenant, remote, tenantCommand, type TenantOptions } from './remote.js';

/** Fits a request once it is in base64. */
const LINE_BYTES_MAX = 11 * MiB;
const [NEWLINE, RETURN] = [0x0a, 0x0d];
const BYTE_ORDER_MARK = Buffer.from('\ufeff');

interface ProduceOptions extends TenantOptions {
  readonly key?: string;
  readonly keySeparator?: string;
  readonly header?: string[];
  readonly partition?: number;
}

export function addProduceCommand(group: Command): void {
  const command = tenantCommand(group, 'produce <name>', 'store each line of standard input as a record')
    .option('--key <text>', 'give every record this key')
    .option('--key-separator <text>', 'take what comes before this in each line as its key')
    .option('--header <name=value>', 'give every record this header; repeatable', collect)
    .option('--partition <index>', 'write to this partition, whatever the keys', parsed(ID, '--partition'))
    .addHelpText(
      'after',
      examples(
        'echo hello | quorate topic produce orders',
        'quorate topic produce prices --key-separator : < prices.txt',
      ),
    );

  remote(command, async (api, [name]: [string], options: ProduceOptions) => {
    const route = inTenant(path`/v1/topics/${name}/messages:publish`, options);
    const messageOf = messageMaker(options);
    const producerId = `cli-${randomUUID()}`;
    let [sequence, storedCount, lineCount] = [0, 0, 0];
    const send = async (messages: object[]): Promise<void> => {
      try {
        await api.persist('POST', route, { messages, encoding: 'base64', producerId, sequence: sequence++ });
        storedCount += messages.length;
      } catch (error) {
        // Nothing of a request that is too large is stored.
        if (!(error instanceof RefusedError && error.status === 413 && messages.length > 1)) throw error;
        await send(messages.slice(0, messages.length >> 1));
        await send(messages.slice(messages.length >> 1));
      }
    };
    try {
      // An empty request, so that a wrong name shows before anything is typed.
      await send([]);
      for await (const lines of linesOf(process.stdin))
        await send(lines.flatMap((line) => messageOf(line, ++lineCount) ?? []));
    } catch (error) {
      if (storedCount > 0) (error as Error).message += ` (after ${counted(storedCount, 'record')} had been stored)`;
      throw error;
    }
    return {
      json: { topic: name, records: storedCount },
      lines: [`Stored ${counted(storedCount, 'record')} in topic ${name}.`],
    };
  });
}

function messageMaker({ key, keySeparator, header = [], partition }: ProduceOptions) {
  if (keySeparator === '') throw new SettingError('--key-separator cannot be empty');
  if (key !== undefined && keySeparator !== undefined)
    throw new SettingError('give --key or --key-separator, not both');
  const base64 = (text: string): string => Buffer.from(text).toString('base64');
  const headers = header.map((text) => {
    const at = text.indexOf('=');
    if (at <= 0) throw new SettingError('--header needs NAME=VALUE, as in --header source=import');
    return { key: text.slice(0, at), value: base64(text.slice(at + 1)) };
  });
  return (given: Buffer, lineNumber: number): object | undefined => {
    // An editor's mark would become an invisible part of the first key, and send it to another partition.
    const isMarked = lineNumber === 1 && BYTE_ORDER_MARK.equals(given.subarray(0, BYTE_ORDER_MARK.length));
    const line = isMarked ? given.subarray(BYTE_ORDER_MARK.length) : given;
    if (keySeparator === undefined)
      return { key: key && base64(key), value: line.toString('base64'), headers, partition };
    const at = line.indexOf(keySeparator);
    if (at < 0 && line.toString().trim() === '') return undefined;
    if (at < 0) throw new SettingError(`line ${lineNumber} lacks the --key-separator`);
    const value = line.toString('base64', at + Buffer.byteLength(keySeparator));
    return { key: line.toString('base64', 0, at), value, headers, partition };
  };
}

/** The whole lines of each piece of input, as bytes and without their LF or CRLF. */
async function* linesOf(input: AsyncIterable<Buffer>): AsyncGenerator<Buffer[]> {
  let begun: Buffer[] = [];
  let begunBytes = 0;
  for await (const chunk of input) {
    const lines: Buffer[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; start = end + 1, end = chunk.indexOf(NEWLINE, start)) {
      const line = Buffer.concat([...begun, chunk.subarray(start, end)]);
      lines.push(line.at(-1) === RETURN ? line.subarray(0, -1) : line);
      [begun, begunBytes] = [[], 0];
    }
    if (lines.length > 0) yield lines;
    begun.push(chunk.subarray(start));
    begunBytes += chunk.length - start;
    if (begunBytes > LINE_BYTES_MAX) throw new SettingError(`a line can have at most ${LINE_BYTES_MAX} bytes`);
  }
  if (begunBytes > 0) yield [Buffer.concat(begun)];
}
