// Credits each payment once, however often it is delivered. --die-before and --die-after name a message at which the
// process kills itself, just before or just after the database has committed.
import { writeSync } from 'node:fs';
import { parseArgs } from 'node:util';
import { Kafka, logLevel } from 'kafkajs';
import { NotRetriableError, withRetries } from 'quorate/kafkajs';
import { credit, openBooks, type Payment } from './books.js';

const { values: flags } = parseArgs({
  options: {
    broker: { type: 'string', default: '127.0.0.1:9092' },
    url: { type: 'string', default: 'http://127.0.0.1:9644' },
    database: { type: 'string', default: 'books.db' },
    'session-ms': { type: 'string', default: '10000' },
    'die-before': { type: 'string' },
    'die-after': { type: 'string' },
  },
});

/** No retry can mend a malformed payment, so it becomes a dead letter at once. */
function parsePayment(value: Buffer | null): Payment {
  let payment: Partial<Payment> | null;
  try {
    payment = JSON.parse(String(value)) as Partial<Payment> | null;
  } catch {
    throw new NotRetriableError('the payment is not JSON');
  }
  if (typeof payment?.account === 'string' && Number.isSafeInteger(payment.cents)) return payment as Payment;
  throw new NotRetriableError('a payment needs an account and whole cents');
}

function dieIf(isDue: boolean): void {
  if (isDue) process.kill(process.pid, 'SIGKILL');
}

const books = openBooks(flags.database);
const kafka = new Kafka({ brokers: [flags.broker], logLevel: logLevel.WARN });
const sessionTimeout = Number(flags['session-ms']);
const plain = kafka.consumer({
  groupId: 'books',
  sessionTimeout,
  heartbeatInterval: sessionTimeout / 10,
  maxWaitTimeInMs: sessionTimeout / 10,
});
const consumer = withRetries(plain, { url: flags.url });
process.once('SIGINT', () => void consumer.disconnect());

await consumer.connect();
await consumer.subscribe({ topic: 'payments', fromBeginning: true });
await consumer.run({
  // Any other error, such as a busy database, is retried, and the account's later payments wait for it.
  async eachMessage({ message, delivery: { id } }) {
    const isNew = credit(books, id, parsePayment(message.value), () => dieIf(id === flags['die-before']));
    writeSync(process.stdout.fd, `${isNew ? 'applied' : 'duplicate'} ${id}\n`);
    dieIf(id === flags['die-after']);
  },
});
