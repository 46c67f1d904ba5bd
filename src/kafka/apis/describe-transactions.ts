import { DescribeTransactions } from '../../../wire/generated/describe-transactions.js';
import { defineApi } from '../api.js';

export const describeTransactions = defineApi(DescribeTransactions, async (request, { principal, services }) => ({
  transactionStates: await services.transactionAdmin.describe(principal, request.transactionalIds),
}));
