import { AlterConfigs } from '../../../wire/generated/alter-configs.js';
import { IncrementalAlterConfigs } from '../../../wire/generated/incremental-alter-configs.js';
import type { ConfigAlteration } from '../../service/config-requests.js';
import { defineApi, type RequestContext } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const alterConfigs = defineApi(AlterConfigs, (request, context) => alter(request, context, true));

export const incrementalAlterConfigs = defineApi(IncrementalAlterConfigs, (request, context) =>
  alter(request, context, false),
);

async function alter(
  { resources, validateOnly }: { resources: readonly ConfigAlteration[]; validateOnly: boolean },
  { principal, services }: RequestContext,
  replaces: boolean,
) {
  const refusals = await services.configs.alter(principal, resources, { validateOnly, replaces });
  return {
    responses: resources.map(({ resourceType, resourceName }, at) => ({
      resourceType,
      resourceName,
      ...errorFields(refusals[at]),
    })),
  };
}
