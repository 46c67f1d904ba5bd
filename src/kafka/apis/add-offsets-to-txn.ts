import { AddOffsetsToTxn } from '../../../wire/generated/add-offsets-to-txn.js';
import { defineApi } from '../api.js';
import { fencedAs } from '../transaction-errors.js';

const PRODUCER_FENCED_FROM = 2;

export const addOffsetsToTxn = defineApi(AddOffsetsToTxn, async (request, { version, principal, services }) => {
  const errorCode = await services.transactionOffsets.addGroup(principal, request, request.groupId);
  return { errorCode: fencedAs(errorCode, version >= PRODUCER_FENCED_FROM) };
});
