import { ListTransactions } from '../../../wire/generated/list-transactions.js';
import { defineApi } from '../api.js';

export const listTransactions = defineApi(ListTransactions, (request, { principal, services }) =>
  services.transactionAdmin.list(principal, request),
);
