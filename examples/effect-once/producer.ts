// Publishes payment-1 to payment-N, of 1 to N cents, to three accounts in turn.
import { parseArgs } from 'node:util';
import { publish } from './publish.js';

const { values: flags } = parseArgs({
  options: { url: { type: 'string', default: 'http://127.0.0.1:9644' }, count: { type: 'string', default: '10' } },
});

// One at a time, so that a retry cannot reorder an account's payments.
for (let number = 1; number <= Number(flags.count); number++) {
  const account = `account-${number % 3}`;
  const value = JSON.stringify({ account, cents: number });
  await publish(flags.url, 'payments', [{ id: `payment-${number}`, key: account, value }]);
}
