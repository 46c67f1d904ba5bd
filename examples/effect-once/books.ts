// The effect: a payment is credited to an account. SQLite stands for any database with transactions.
import Database from 'libsql';

export interface Payment {
  readonly account: string;
  readonly cents: number;
}

export function openBooks(file: string): Database.Database {
  const database = new Database(file);
  database.exec(`
    PRAGMA busy_timeout = 10000;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS applied (message_id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS balances (account TEXT PRIMARY KEY, cents INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS outbox (
      position INTEGER PRIMARY KEY AUTOINCREMENT,
      message_id TEXT NOT NULL,
      account TEXT NOT NULL,
      balance_cents INTEGER NOT NULL
    );
  `);
  return database;
}

/**
 * Returns false if the message has been applied before. The id, the result and the outbox row commit together, so a
 * crash leaves all three or none. The unique constraint decides, and not a read beforehand, which two consumers could
 * both pass.
 */
export function credit(
  books: Database.Database,
  messageId: string,
  payment: Payment,
  beforeCommit: () => void,
): boolean {
  const { account, cents } = payment;
  const apply = books.transaction((): boolean => {
    const claim = books.prepare('INSERT INTO applied VALUES (?) ON CONFLICT DO NOTHING').run(messageId);
    if (claim.changes === 0) return false;
    books
      .prepare('INSERT INTO balances VALUES (?, ?) ON CONFLICT DO UPDATE SET cents = cents + excluded.cents')
      .run(account, cents);
    books
      .prepare(
        'INSERT INTO outbox (message_id, account, balance_cents) SELECT ?, account, cents FROM balances WHERE account = ?',
      )
      .run(`receipt-${messageId}`, account);
    beforeCommit();
    return true;
  });
  return apply();
}
