import { EndTxn } from '../../../wire/generated/end-txn.js';
import { defineApi } from '../api.js';
import { fencedAs } from '../transaction-errors.js';

const PRODUCER_FENCED_FROM = 2;
const RAISES_EPOCH_FROM = 5;

export const endTxn = defineApi(EndTxn, async (request, { version, principal, services }) => {
  const ending = { ...request, isCommit: request.committed, raisesEpoch: version >= RAISES_EPOCH_FROM };
  const { errorCode, producerId, producerEpoch } = await services.transactions.end(principal, ending);
  return { errorCode: fencedAs(errorCode, version >= PRODUCER_FENCED_FROM), producerId, producerEpoch };
});
