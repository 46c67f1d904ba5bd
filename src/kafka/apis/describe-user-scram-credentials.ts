import { DescribeUserScramCredentials } from '../../../wire/generated/describe-user-scram-credentials.js';
import { Refusal } from '../../control/refusal.js';
import { defineApi } from '../api.js';
import { errorFields } from '../partition-answers.js';
import { SCRAM_CODES } from '../scram-codes.js';

export const describeUserScramCredentials = defineApi(
  DescribeUserScramCredentials,
  async ({ users }, { principal, services }) => {
    const names = users?.map(({ name }) => name) ?? [];
    const answers = await services.scramCredentials.describe(principal, names);
    // Java's client fails each user with the error of the whole reply.
    if (answers instanceof Refusal) return errorFields(answers);
    const results = answers.map(({ name: user, outcome }) => {
      if (outcome instanceof Refusal) return { user, ...errorFields(outcome) };
      const credentialInfos = outcome.map(({ mechanism, iterations }) => ({
        mechanism: SCRAM_CODES[mechanism],
        iterations,
      }));
      return { user, ...errorFields(undefined), credentialInfos };
    });
    return { ...errorFields(undefined), results };
  },
);
