import { InitProducerId } from '../../../wire/generated/init-producer-id.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';

export const initProducerId = defineApi(InitProducerId, async (request, { principal, services }) => {
  const outcome = await services.producers.init(principal, request);
  return outcome instanceof Refusal ? { errorCode: outcome.errorCode, producerId: -1, producerEpoch: -1 } : outcome;
});
