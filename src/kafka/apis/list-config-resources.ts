import { ListConfigResources } from '../../../wire/generated/list-config-resources.js';
import { Refusal } from '../../control/refusal.js';
import { ConfigResourceType } from '../../service/config-requests.js';
import { defineApi } from '../api.js';

export const listConfigResources = defineApi(ListConfigResources, async (request, { version, principal, services }) => {
  const types = version === 0 ? [ConfigResourceType.ClientMetrics] : request.resourceTypes;
  const outcome = await services.configs.list(principal, types);
  return outcome instanceof Refusal ? { errorCode: outcome.errorCode } : { configResources: outcome };
});
