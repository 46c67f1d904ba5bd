// The newest librdkafka, run through librdkafka.py.
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { spawnTethered } from '../../../scripts/cluster/index.js';
import { ensureLibrdkafkaPython } from '../../../scripts/tools/index.js';
import type { Codec, ConsumedMessage, GroupConsumer, Message, Subscription } from './client.js';

const SCRIPT = fileURLToPath(new URL('librdkafka.py', import.meta.url));

type Config = Record<string, string | number | boolean>;

type Report =
  | { event: 'delivered'; value: string | null; partition: number; offset: number }
  | ({ event: 'message'; value: string | null } & Omit<ConsumedMessage, 'value'>)
  | { event: 'assigned' | 'revoked'; partitions: number[] }
  | { event: 'error'; text: string; fatal: boolean };

const fromHex = (hex: string | null) => (hex === null ? null : Buffer.from(hex, 'hex'));

async function run(mode: 'produce' | 'consume', topic: string, config: Config, onReport: (report: Report) => void) {
  const { command, env } = await ensureLibrdkafkaPython();
  const child = spawnTethered([command, SCRIPT, mode, topic, JSON.stringify(config)], env);
  const { stdin, stdout, stderr } = child;
  if (stdin === null || stdout === null || stderr === null) throw new Error('the client has no pipes');
  onTestFinished(() => void child.kill('SIGKILL'));

  const fatalErrors: string[] = [];
  let complaints = '';
  stderr.on('data', (chunk: Buffer) => (complaints = (complaints + chunk.toString()).slice(-2000)));
  stdin.on('error', (error) => fatalErrors.push(String(error)));
  createInterface({ input: stdout }).on('line', (line) => {
    if (child.killed) return; // Its last line may be cut short.
    const report = JSON.parse(line) as Report;
    if (report.event !== 'error') onReport(report);
    else if (report.fatal) fatalErrors.push(report.text);
  });
  const closed = once(child, 'close').then(([code]) => {
    if (code !== 0 && !child.killed) fatalErrors.push(`the client exited with ${String(code)}:\n${complaints}`);
  });
  const stop = () => {
    stdin.end();
    return closed;
  };
  return { stdin, fatalErrors, stop };
}

export interface LibrdkafkaProducer {
  readonly fatalErrors: string[];
  send(messages: readonly Message[]): void;
  /** Waits for the outcome of everything sent. */
  stop(): Promise<void>;
}

export async function startLibrdkafkaProducer(
  addresses: readonly string[],
  topic: string,
  config: Config,
  onDelivery: (value: Buffer | null, partition: number, offset: number) => void,
): Promise<LibrdkafkaProducer> {
  const { stdin, fatalErrors, stop } = await run(
    'produce',
    topic,
    { 'bootstrap.servers': addresses.join(','), ...config },
    (report) => {
      if (report.event === 'delivered') onDelivery(fromHex(report.value), report.partition, report.offset);
    },
  );
  const toLine = (message: Message) =>
    `${JSON.stringify({ ...message, value: message.value?.toString('hex') ?? null })}\n`;
  return { fatalErrors, stop, send: (messages) => void stdin.write(messages.map(toLine).join('')) };
}

export async function produceWithLibrdkafka(
  addresses: readonly string[],
  topic: string,
  codec: Codec,
  messages: readonly Message[],
): Promise<void> {
  let deliveredCount = 0;
  const producer = await startLibrdkafkaProducer(
    addresses,
    topic,
    { 'compression.codec': codec },
    () => deliveredCount++,
  );
  producer.send(messages);
  await producer.stop();
  expect(producer.fatalErrors).toEqual([]);
  expect(deliveredCount).toBe(messages.length);
}

export interface LibrdkafkaConsumer extends GroupConsumer {
  /** Every partition that it has had to give up, in order of time. */
  readonly revoked: number[];
}

export async function startLibrdkafkaConsumer(
  { addresses, topic, groupId }: Subscription,
  config: Config = {},
): Promise<LibrdkafkaConsumer> {
  const owned = new Set<number>();
  const messages: ConsumedMessage[] = [];
  const revoked: number[] = [];
  const required = { 'bootstrap.servers': addresses.join(','), 'group.id': groupId, 'auto.offset.reset': 'earliest' };
  const { fatalErrors, stop } = await run('consume', topic, { ...required, ...config }, (report) => {
    if (report.event === 'message') messages.push({ ...report, value: fromHex(report.value) });
    if (report.event === 'assigned') report.partitions.forEach((partition) => owned.add(partition));
    if (report.event === 'revoked') revoked.push(...report.partitions.filter((partition) => owned.delete(partition)));
  });
  return {
    messages,
    revoked,
    fatalErrors,
    stop,
    get assignment() {
      return [...owned].sort((a, b) => a - b);
    },
  };
}
