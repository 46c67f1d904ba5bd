import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { fencedAs } from '../transaction-errors.js';

const PRODUCER_FENCED_FROM = 4;

export const initProducerId = defineApi(InitProducerId, async (request, { version, principal, services }) => {
  const { transactionalId, transactionTimeoutMs } = request;
  const refusal = services.producers.check(principal, request);
  if (refusal === undefined && transactionalId !== null) {
    const reply = await services.transactions.init(principal, { ...request, transactionalId }, transactionTimeoutMs);
    return { ...reply, errorCode: fencedAs(reply.errorCode, version >= PRODUCER_FENCED_FROM) };
  }
  const outcome = refusal ?? (await services.producers.init(principal));
  return outcome instanceof Refusal ? { errorCode: outcome.errorCode, producerId: -1, producerEpoch: -1 } : outcome;
});
