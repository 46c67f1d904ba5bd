import { DescribeAcls } from '../../../wire/generated/describe-acls.js';
import { Refusal } from '../../control/refusal.js';
import { groupBy } from '../../platform/lists.js';
import { filterOf, numbered } from '../../service/acl-codes.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const describeAcls = defineApi(DescribeAcls, async (request, { principal, services }) => {
  const outcome = await services.acls.describe(principal, filterOf(request));
  if (outcome instanceof Refusal) return errorFields(outcome);
  const byResource = groupBy(
    outcome.map(numbered),
    (acl) => `${acl.resourceType}/${acl.patternType}/${acl.resourceName}`,
  );
  return { errorMessage: null, resources: Array.from(byResource.values(), (acls) => ({ ...acls[0], acls })) };
});
