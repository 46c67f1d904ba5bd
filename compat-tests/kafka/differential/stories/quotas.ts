import { AlterClientQuotas } from '../../../../wire/generated/alter-client-quotas.js';
import { DescribeClientQuotas } from '../../../../wire/generated/describe-client-quotas.js';
import { story } from '../session.js';

type Entity = Record<string, string | null>;

/** To Kafka a user who never connects, and to Quorate the tenant of every client. */
const TENANT = { user: 'default' };

export const QUOTA_STORIES = [
  story(
    'Client quotas are checked, set, described and removed',
    [AlterClientQuotas, DescribeClientQuotas],
    async (s) => {
      const entry = (entity: Entity, ...ops: [key: string, value: number | null][]) => ({
        entity: Object.entries(entity).map(([entityType, entityName]) => ({ entityType, entityName })),
        ops: ops.map(([key, value]) => ({ key, value: value ?? 0, remove: value === null })),
      });
      const alter = (label: string, validateOnly: boolean, ...entries: ReturnType<typeof entry>[]) =>
        s.send(label, AlterClientQuotas, { entries, validateOnly });
      const describe = (label: string, strict: boolean, ...parts: [string, number, string | null][]) => {
        const components = parts.map(([entityType, matchType, match]) => ({ entityType, matchType, match }));
        return s.send(label, DescribeClientQuotas, { components, strict });
      };
      const untilValues = (label: string, count: number) =>
        s.until(label, DescribeClientQuotas, {}, ({ entries }) => (entries?.[0]?.values.length ?? 0) === count);

      await alter('no entries', false);
      await alter('only a check', true, entry(TENANT, ['consumer_byte_rate', 1]));
      await alter('no entity', false, entry({}, ['producer_byte_rate', 1]));
      await alter('an unknown type', false, entry({ team: 'a' }, ['producer_byte_rate', 1]));
      await alter('an empty name', false, entry({ user: '' }, ['producer_byte_rate', 1]));
      await alter('an unknown key', false, entry(TENANT, ['speed', 1]));
      await alter('a key twice', true, entry(TENANT, ['producer_byte_rate', 1], ['producer_byte_rate', 2]));
      for (const value of [0, -1, 1.5])
        await alter(`a rate of ${value}`, true, entry(TENANT, ['producer_byte_rate', value]));
      const others: Entity[] = [{ user: 'alice' }, { user: null }, { 'client-id': 'app' }];
      for (const entity of others)
        await alter(`not a tenant: ${JSON.stringify(entity)}`, true, entry(entity, ['producer_byte_rate', 1]));
      await alter('mutation rate', true, entry(TENANT, ['controller_mutation_rate', 1]));

      await alter('set', false, entry(TENANT, ['producer_byte_rate', 1e12], ['request_percentage', 5000.5]));
      await untilValues('after setting', 2);
      await describe('strictly nothing', true);
      await describe('by name', true, ['user', 0, 'default']);
      await describe('another name', false, ['user', 0, 'alice']);
      await describe('the default user', false, ['user', 1, null]);
      await describe('any user', true, ['user', 2, null]);
      await describe('any client of the user', false, ['user', 0, 'default'], ['client-id', 2, null]);
      await describe('any address', false, ['ip', 2, null]);
      await describe('an address and a user', false, ['ip', 2, null], ['user', 2, null]);
      await describe('a type twice', false, ['user', 2, null], ['user', 2, null]);
      await describe('an unknown type', false, ['team', 2, null]);
      await describe('an empty type', false, ['', 2, null]);
      await describe('a missing name', false, ['user', 0, null]);
      await describe('a needless name', false, ['user', 2, 'default']);
      await describe('an unknown match type', false, ['user', 3, null]);

      const keys = ['producer_byte_rate', 'consumer_byte_rate', 'request_percentage'];
      await alter('remove', false, entry(TENANT, ...keys.map((key): [string, null] => [key, null])));
      await untilValues('after removing', 0);
    },
    { runsOneByOne: true },
  ),
];
