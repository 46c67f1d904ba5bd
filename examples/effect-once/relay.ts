// Empties the outbox into the topic `receipts`. A crash repeats receipts, under the ids that let their readers drop them.
import { parseArgs } from 'node:util';
import { openBooks } from './books.js';
import { publish } from './publish.js';

interface Row {
  position: number;
  message_id: string;
  account: string;
  balance_cents: number;
}

const { values: flags } = parseArgs({
  options: {
    url: { type: 'string', default: 'http://127.0.0.1:9644' },
    database: { type: 'string', default: 'books.db' },
  },
});
const books = openBooks(flags.database);
const next = books.prepare('SELECT * FROM outbox ORDER BY position LIMIT 100');

for (let rows = next.all() as Row[]; rows.length > 0; rows = next.all() as Row[]) {
  const receipts = rows.map((row) => ({
    id: row.message_id,
    key: row.account,
    value: JSON.stringify({ balanceCents: row.balance_cents }),
  }));
  await publish(flags.url, 'receipts', receipts);
  books.prepare('DELETE FROM outbox WHERE position <= ?').run(rows.at(-1)!.position);
}
