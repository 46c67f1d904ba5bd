import { ErrorCode } from '../../../../wire/errors.js';
import {
  AlterUserScramCredentials,
  type AlterUserScramCredentialsRequestInput,
} from '../../../../wire/generated/alter-user-scram-credentials.js';
import { DescribeUserScramCredentials } from '../../../../wire/generated/describe-user-scram-credentials.js';
import { story } from '../session.js';

const credential = (name: string, mechanism = 1, iterations = 4096) => ({
  name,
  mechanism,
  iterations,
  salt: Buffer.from('salt'),
  saltedPassword: Buffer.alloc(32 * Math.max(1, mechanism), 1),
});

export const SCRAM_STORIES = [
  story(
    'SCRAM credentials are set, described and deleted',
    [AlterUserScramCredentials, DescribeUserScramCredentials],
    async (s) => {
      const [ann, bob, missing] = [s.name('ann'), s.name('bob'), s.name('missing')];
      const alter = (label: string, request: AlterUserScramCredentialsRequestInput) =>
        s.send(label, AlterUserScramCredentials, request);
      const describe = (label: string, names: string[] | null) =>
        s.send(label, DescribeUserScramCredentials, { users: names?.map((name) => ({ name })) ?? null });
      const untilHas = (label: string, name: string, count: number) =>
        s.until(label, DescribeUserScramCredentials, { users: [{ name }] }, ({ results: [result] }) =>
          count === 0 ? result?.errorCode === ErrorCode.ResourceNotFound : result?.credentialInfos.length === count,
        );

      await alter('two users', { upsertions: [credential(ann), credential(bob, 2, 16_384)] });
      await alter('a second mechanism', { upsertions: [credential(ann, 2, 8192)] });
      await untilHas('two mechanisms', ann, 2);
      await describe('null', null);
      await describe('empty', []);
      await describe('repeated, unknown and empty names', [ann, bob, ann, missing, '']);
      await alter('nothing', {});
      await alter('bad credentials', {
        upsertions: [
          credential(''),
          credential(s.name('few'), 1, 4095),
          credential(s.name('many'), 1, 16_385),
          credential(s.name('zero'), 0),
          credential(s.name('three'), 3),
        ],
      });
      await alter('a user twice', {
        deletions: [{ name: bob, mechanism: 2 }],
        upsertions: [credential(ann), credential(ann, 2), credential(bob)],
      });
      await alter('bad deletions', {
        deletions: [
          { name: missing, mechanism: 1 },
          { name: bob, mechanism: 1 },
          { name: ann, mechanism: 0 },
          { name: '', mechanism: 1 },
        ],
      });
      await alter('deletions', {
        deletions: [
          { name: ann, mechanism: 1 },
          { name: bob, mechanism: 2 },
        ],
      });
      await untilHas('one is left', ann, 1);
      await untilHas('none is left', bob, 0);
    },
  ),
];
