import { DeleteAcls } from '../../../wire/generated/delete-acls.js';
import { Refusal } from '../../control/refusal.js';
import { filterOf, numbered } from '../../service/acl-codes.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const deleteAcls = defineApi(DeleteAcls, async ({ filters }, { principal, services }) => ({
  filterResults: (await services.acls.delete(principal, filters.map(filterOf))).map((outcome) =>
    outcome instanceof Refusal
      ? errorFields(outcome)
      : {
          errorMessage: null,
          matchingAcls: outcome.map(({ acl, refusal }) => ({ ...numbered(acl), ...errorFields(refusal) })),
        },
  ),
}));
