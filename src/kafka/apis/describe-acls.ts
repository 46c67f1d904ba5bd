import { DescribeAcls } from '../../../wire/generated/describe-acls.js';
import { Refusal } from '../../control/refusal.js';
import { filterOf, numbered } from '../../service/acl-codes.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const describeAcls = defineApi(DescribeAcls, async (request, { principal, services }) => {
  const outcome = await services.acls.describe(principal, filterOf(request));
  if (outcome instanceof Refusal) return errorFields(outcome);
  const byResource = new Map<string, ReturnType<typeof numbered>[]>();
  for (const acl of outcome.map(numbered)) {
    const key = `${acl.resourceType}/${acl.patternType}/${acl.resourceName}`;
    if (byResource.get(key)?.push(acl) === undefined) byResource.set(key, [acl]);
  }
  return { errorMessage: null, resources: Array.from(byResource.values(), (acls) => ({ ...acls[0], acls })) };
});
