import { AlterUserScramCredentials } from '../../../wire/generated/alter-user-scram-credentials.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';
import { mechanismOf } from '../scram-codes.js';

export const alterUserScramCredentials = defineApi(
  AlterUserScramCredentials,
  async ({ deletions, upsertions }, { principal, services }) => {
    const answers = await services.scramCredentials.alter(principal, [
      ...deletions.map(({ name, mechanism }) => ({ name, mechanism: mechanismOf(mechanism), secret: null })),
      ...upsertions.map(({ name, mechanism, ...secret }) => ({ name, mechanism: mechanismOf(mechanism), secret })),
    ]);
    return { results: answers.map(({ name, refusal }) => ({ user: name, ...errorFields(refusal) })) };
  },
);
