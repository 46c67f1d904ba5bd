// How each client library is started and set up. Every system gets the same settings.
import { fileURLToPath } from 'node:url';
import { ensureLibrdkafkaPython } from '../../scripts/tools/index.js';
import { ensureKafka } from '../../scripts/tools/kafka.js';
import type { Role, Setup } from './protocol.js';

export interface Library {
  name: string;
  commandLine: string[];
  env: Record<string, string>;
  settings: Record<Role, Setup['settings']>;
}

const LINGER_MS = 5;
/** Java's default `buffer.memory`. */
const BUFFER_BYTES = 32 * 1024 * 1024;
// Java's default batch of 16 KB is the first thing that anyone raises for throughput.
const PRODUCER = { acks: 'all', 'enable.idempotence': true, 'linger.ms': LINGER_MS, 'batch.size': 256 * 1024 };
const CONSUMER = { 'auto.offset.reset': 'earliest' };

export async function ensureLibraries(): Promise<Library[]> {
  const python = await ensureLibrdkafkaPython();
  const program = (file: string) => fileURLToPath(new URL(`programs/${file}`, import.meta.url));
  return [
    {
      name: 'librdkafka',
      commandLine: [python.command, program('librdkafka.py')],
      env: python.env,
      settings: {
        producer: { ...PRODUCER, 'queue.buffering.max.kbytes': BUFFER_BYTES / 1024, 'socket.nagle.disable': true },
        // By default it stops fetching for a whole second whenever its queue fills.
        consumer: { ...CONSUMER, 'fetch.queue.backoff.ms': 10, 'check.crcs': true },
      },
    },
    {
      name: 'kafkajs',
      commandLine: [process.execPath, '--import', import.meta.resolve('tsx'), program('kafkajs.ts')],
      env: { KAFKAJS_NO_PARTITIONER_WARNING: '1' },
      settings: {
        // kafkajs leaves batching to the application, so these two are the program's.
        producer: { lingerMs: LINGER_MS, sendRecordsMax: 2000 },
        consumer: { maxWaitTimeInMs: 500 },
      },
    },
    {
      name: 'Java',
      commandLine: ['java', '-Xms512M', '-Xmx512M', '-cp', await ensureKafka(), program('JavaClient.java')],
      env: {},
      settings: { producer: { ...PRODUCER, 'buffer.memory': BUFFER_BYTES }, consumer: CONSUMER },
    },
  ];
}
