import type { Command } from 'commander';
import { SettingError } from '../config/setting-error.js';
import { download, type PayloadLink, persist } from '../kafkajs/payloads-transfer.js';
import type { TopicReadReply } from '../service/topic-reads.js';
import { AdminClient, type ClientOptions, path } from './admin-client.js';
import { COUNT, ID, parsed, parsePosition } from './arguments.js';
import { Outages } from './outages.js';
import { print, printable } from './output.js';
import { note } from './progress.js';
import { examples, inTenant, tenantCommand, type TenantOptions, withClientFlags } from './remote.js';

const FOLLOW_WAIT_MS = 10_000;
/** Long enough for records on their way from an object store. */
const END_WAIT_MS = 100;
/** Covers an election. */
const ERROR_PATIENCE_MS = 10_000;

interface ConsumeOptions extends TenantOptions, ClientOptions {
  readonly from: 'earliest' | 'latest' | number;
  readonly partition?: number;
  readonly count?: number;
  readonly follow?: boolean;
  readonly keySeparator?: string;
  readonly json?: boolean;
}

interface Message {
  readonly key: string | null;
  readonly value: string | null;
  readonly payload?: PayloadLink;
  readonly encoding?: 'base64';
}

export function addConsumeCommand(group: Command): void {
  const parseStart = (text: string) => parsePosition(text, '--from');
  const command = tenantCommand(group, 'consume <name>', "print a topic's records, without a group")
    .option('--from <start>', 'earliest, latest, or with --partition an offset', parseStart, 'earliest')
    .option('--partition <index>', 'read only this partition', parsed(ID, '--partition'))
    .option('--count <count>', 'stop after this many records', parsed(COUNT, '--count'))
    .option('--follow', 'wait for more at the end')
    .option('--key-separator <text>', 'print each key and this before its value')
    .option('--json', 'print each record as a line of JSON')
    .addHelpText(
      'after',
      examples('quorate topic consume orders --count 10', 'quorate topic consume orders --from latest --follow --json'),
    );
  withClientFlags(command).action(consume);
}

async function consume(name: string, options: ConsumeOptions): Promise<void> {
  const { from, partition, follow = false } = options;
  if (typeof from === 'number' && partition === undefined)
    throw new SettingError('--from with an offset needs --partition');
  const api = await AdminClient.open(options);
  const route = inTenant(path`/v1/topics/${name}/messages:read`, options);
  let start: object = partition === undefined ? { from } : { offsets: [{ partition, offset: from }] };
  const outages = new Outages(ERROR_PATIENCE_MS);
  let leftCount = options.count ?? Infinity;
  for (let servedMs = performance.now(); leftCount > 0;) {
    const request = { ...start, waitMs: follow ? FOLLOW_WAIT_MS : END_WAIT_MS };
    const { messages, offsets, skipped, errors } = await api.persist<TopicReadReply & { messages: Message[] }>(
      'POST',
      route,
      request,
    );
    for (const gap of skipped)
      process.stderr.write(
        `quorate: partition ${gap.partition} no longer has offsets ${gap.fromOffset} to ${gap.toOffset - 1}\n`,
      );
    if (!(await printAll(messages.slice(0, leftCount), options))) return;
    leftCount -= messages.length;
    // Partitions that are added meanwhile are read from their start.
    start = { offsets, ...(partition === undefined && { from: 'earliest' }) };
    if (follow) for (const news of outages.update(errors, performance.now())) note(`quorate: ${news}`);
    const [error] = errors;
    if (error === undefined || messages.length > 0) servedMs = performance.now();
    if (follow || messages.length > 0) continue;
    if (error === undefined) return;
    if (performance.now() - servedMs > ERROR_PATIENCE_MS)
      throw new Error(`partition ${error.partition} cannot be read (${error.code})`);
  }
}

/** One large value is held at a time. As JSON, it stays a URL. Resolves to false once nobody reads the output. */
async function printAll(messages: readonly Message[], options: ConsumeOptions): Promise<boolean> {
  const lines: Buffer[] = [];
  for (const message of messages) {
    const { payload } = message;
    const isLarge = payload !== undefined && options.json !== true;
    lines.push(
      lineOf(
        message,
        options,
        isLarge ? await persist(ERROR_PATIENCE_MS, () => download({ fetch }, payload)) : undefined,
      ),
    );
    if (isLarge && !(await print(Buffer.concat(lines.splice(0))))) return false;
  }
  return print(Buffer.concat(lines));
}

/** A pipe gets the record's own bytes, and a terminal nothing that it would act on. */
function lineOf(message: Message, { json, keySeparator }: ConsumeOptions, body: Buffer | undefined): Buffer {
  if (json) return Buffer.from(`${printable(JSON.stringify(message))}\n`);
  const bytesOf = (text: string | null): Buffer => Buffer.from(text ?? '', message.encoding);
  const [key, value] = [bytesOf(message.key), body ?? bytesOf(message.value)].map((bytes) =>
    process.stdout.isTTY ? Buffer.from(printable(bytes.toString())) : bytes,
  );
  return Buffer.concat([
    ...(keySeparator === undefined ? [] : [key!, Buffer.from(keySeparator)]),
    value!,
    Buffer.from('\n'),
  ]);
}
