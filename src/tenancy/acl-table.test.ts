import { BlockList, isIPv4 } from 'node:net';
import fc from 'fast-check';
import { expect, it, vi } from 'vitest';
import { type Acl, bitsOf, matchesFilter, type Operation } from './acl.js';
import { AclTable, type Subject } from './acl-table.js';
import { rangeKey } from './address-range.js';

const ASKED: Operation[] = ['Read', 'Write', 'Create', 'Describe', 'DescribeConfigs', 'AlterConfigs', 'TwoPhaseCommit'];
const ADDRESSES = ['10.0.0.1', '10.0.1.1', '::ffff:10.0.0.1', '::1', '2001:db8::5'];
const HOSTS = ['10.0.0.1', '10.0.0.0/24', '0.0.0.0/0', '::1', '0:0:0:0:0:0:0:1', '2001:DB8::/33', 'localhost'];

const names = fc.string({ unit: fc.constantFrom('a', 'a', 'b', '*'), minLength: 1, maxLength: 4 });
const acls = fc.record<Acl>({
  resourceType: fc.constantFrom('Topic', 'Topic', 'Group'),
  resourceName: names,
  patternType: fc.constantFrom('Literal', 'Prefixed'),
  principal: fc.constantFrom('User:ann', 'User:ann', 'User:bob', 'User:*', 'Group:ann'),
  host: fc.oneof(fc.constant('*'), fc.constantFrom(...HOSTS)),
  operation: fc.constantFrom('All', ...ASKED),
  permission: fc.constantFrom('Allow', 'Allow', 'Deny'),
});
const subjects = fc.record<Subject>({
  user: fc.constantFrom('ann', 'cat'),
  host: fc.constantFrom(undefined, ...ADDRESSES),
  isTrusted: fc.boolean(),
});

function covers(host: string, address: string | undefined): boolean {
  if (host === '*' || host === 'localhost' || address === undefined) return host === '*';
  const [start = '', length] = host.split('/');
  const list = new BlockList();
  list.addSubnet(start, Number(length ?? (isIPv4(start) ? 32 : 128)), isIPv4(start) ? 'ipv4' : 'ipv6');
  return list.check(address, isIPv4(address) ? 'ipv4' : 'ipv6');
}

/** Kafka's rules, by looking at every ACL. */
function naivelyAllows(all: readonly Acl[], subject: Subject, operation: Operation, name: string): boolean {
  const applying = all.filter(
    (acl) =>
      matchesFilter(acl, { resourceType: 'Topic', resourceName: name, patternType: 'Match' }) &&
      [`User:${subject.user}`, 'User:*'].includes(acl.principal) &&
      covers(acl.host, subject.host),
  );
  const has = (permission: string, operations: string[]): boolean =>
    applying.some((acl) => acl.permission === permission && operations.includes(acl.operation));
  const implying =
    operation === 'Describe' ? ['Read', 'Write'] : operation === 'DescribeConfigs' ? ['AlterConfigs'] : [];
  return !has('Deny', ['All', operation]) && (subject.isTrusted || has('Allow', ['All', operation, ...implying]));
}

it('agrees with a look at every ACL, through any additions and removals', () => {
  const steps = fc.array(fc.tuple(fc.oneof(acls, acls, fc.nat()), subjects, names), { maxLength: 40, size: 'max' });
  fc.assert(
    fc.property(steps, (history) => {
      const table = new AclTable();
      for (const [change, subject, name] of history) {
        if (typeof change === 'object') table.set(JSON.stringify(change), change);
        else table.set([...table.byId.keys()][change % table.byId.size] ?? '', undefined);
        const all = [...table.byId.values()];
        const expected = bitsOf(...ASKED.filter((operation) => naivelyAllows(all, subject, operation, name)));
        expect(table.operations(subject, 'Topic', name) & bitsOf(...ASKED)).toBe(expected);
        const candidates = ['z', ...all.flatMap(({ resourceName }) => [resourceName, `${resourceName}z`])];
        const writable = candidates.filter((each) => naivelyAllows(all, subject, 'Write', each));
        expect(table.allowsSomewhere(subject, 'Topic', bitsOf('Write'))).toBe(writable.length > 0);
      }
      for (const id of Array.from(table.byId.keys())) table.set(id, undefined);
      expect([table.namesHosts, table.storedBytes, table.deniesNothingTo('ann')]).toEqual([false, 0, true]);
    }),
    { seed: 6, numRuns: 150 },
  );
});

it('holds to a range for as long as any spelling of it is left', () => {
  const table = new AclTable();
  const spellings = ['10.0.0.0/24', '10.0.0.77/24', '::ffff:10.0.0.0/120'];
  const acl = { resourceType: 'Topic', resourceName: 'a', patternType: 'Literal', principal: 'User:ann' } as const;
  for (const host of spellings) table.set(host, { ...acl, host, operation: 'Create', permission: 'Allow' });
  const allowed = spellings.map((host) => {
    table.set(host, undefined);
    return table.operations({ user: 'ann', host: '10.0.0.1', isTrusted: false }, 'Topic', 'a');
  });
  expect(allowed).toEqual([bitsOf('Create'), bitsOf('Create'), 0]);
});

it("searches a user's ACLs once until they change", () => {
  const table = new AclTable();
  const acl = {
    resourceType: 'Topic',
    patternType: 'Literal',
    principal: 'User:ann',
    host: '*',
    permission: 'Allow',
  } as const;
  const mayWrite = (host: string) =>
    table.allowsSomewhere({ user: 'ann', host, isTrusted: false }, 'Topic', bitsOf('Write'));
  table.set('read', { ...acl, resourceName: 'a', operation: 'Read' });
  expect(mayWrite('10.0.0.1')).toBe(false);
  const checks = vi.spyOn(table, 'operations');
  expect(mayWrite('10.0.0.2')).toBe(false);
  expect(checks).not.toHaveBeenCalled();
  table.set('write', { ...acl, resourceName: 'b', operation: 'Write', host: '10.0.0.1' });
  expect([mayWrite('10.0.0.1'), mayWrite('10.0.0.2')]).toEqual([true, false]);
});

it.each(['', 'example.com', '10.0.0.0/33', '10.0.0.0/', '10.0.0/8', '::/129', '::1/-1', '1::2::3', '/8'])(
  '%j is no range',
  (text) => {
    expect(rangeKey(text)).toBeUndefined();
  },
);

it('takes no notice of the zone of a link-local address', () => {
  expect(rangeKey('fe80::1%eth0')).toBe(rangeKey('fe80:0:0:0:0:0:0.0.0.1/128'));
});
