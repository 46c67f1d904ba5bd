import { assert } from '../../platform/assert.js';
import { type StoreTransaction, TRANSACTION_BYTES_MAX, TRANSACTION_OPERATIONS_MAX } from './store.js';

/** Every store applies etcd's rules, so that what works on one node also works in a cluster. */
export function checkTransaction({ expect, apply }: StoreTransaction): void {
  assert(apply.length > 0, 'a transaction applies nothing');
  assert(Math.max(expect.length, apply.length) <= TRANSACTION_OPERATIONS_MAX, 'a transaction has too many operations');
  const puts = apply.filter((operation) => 'put' in operation);
  const valueBytes = puts.reduce((sum, { value }) => sum + Buffer.byteLength(value), 0);
  assert(valueBytes <= TRANSACTION_BYTES_MAX, 'a transaction is too large');

  const putKeys = new Set(puts.map(({ put }) => put));
  assert(putKeys.size === puts.length, 'a transaction names a key twice');
  for (const operation of apply) {
    if ('delete' in operation) assert(!putKeys.has(operation.delete), 'a transaction names a key twice');
    if ('deletePrefix' in operation) {
      assert(operation.deletePrefix.endsWith('/'), 'a deleted prefix does not end with a slash');
      assert(!puts.some(({ put }) => put.startsWith(operation.deletePrefix)), 'a transaction names a key twice');
    }
  }
}
