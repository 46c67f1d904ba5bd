import { CreateAcls } from '../../../wire/generated/create-acls.js';
import { aclOf } from '../../service/acl-codes.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';

export const createAcls = defineApi(CreateAcls, async ({ creations }, { principal, services }) => ({
  results: (await services.acls.create(principal, creations.map(aclOf))).map(errorFields),
}));
