import { type Command, InvalidArgumentError, Option } from 'commander';
import { SettingError } from '../config/setting-error.js';
import {
  type Acl,
  type AclFilter,
  CLUSTER_NAME,
  namesOf,
  type Operation,
  OPERATIONS,
  USER_PREFIX,
} from '../tenancy/acl.js';
import { DEFAULT_TENANT } from '../tenancy/principal.js';
import { path } from './admin-client.js';
import { table } from './output.js';
import { remote, type Report } from './remote.js';

interface AclOptions {
  readonly tenant: string;
  readonly user?: string;
  readonly host?: string;
  readonly topic?: string;
  readonly group?: string;
  readonly transactionalId?: string;
  readonly cluster?: boolean;
  readonly prefixed?: boolean;
  readonly match?: boolean;
  readonly allow?: boolean;
  readonly deny?: boolean;
  readonly operation?: readonly Operation[];
  readonly all?: boolean;
}

const ADD_EXAMPLES = `
Examples:
  quorate acl add --tenant acme --user billing --topic orders --group billing --operation read
  quorate acl add --tenant acme --user '*' --topic public. --prefixed --operation read,write
  quorate acl add --user ANONYMOUS --topic '*' --operation delete --deny`;

export function addAclCommands(program: Command): void {
  const group = program.command('acl').description("add, list and delete a tenant's ACLs");
  const command = (name: string, description: string): Command =>
    group
      .command(name)
      .description(description)
      .option('--tenant <name>', 'whose ACLs', DEFAULT_TENANT)
      .option('--user <name>', "a user's name without its tenant, or *", once)
      .option('--host <address>', 'an IP address, a CIDR range or *', once)
      .option('--topic <name>', 'a topic, or *', once)
      .option('--group <id>', 'a group, or *', once)
      .option('--transactional-id <id>', 'a transactional id, or *', once)
      .option('--cluster', 'the tenant as a whole')
      .option('--prefixed', 'the names are prefixes')
      .option('--operation <names>', namesOf(OPERATIONS).join(', '), parseOperations)
      .option('--deny', 'ACLs that deny');
  const filtered = (name: string, description: string): Command =>
    command(name, description)
      .addOption(new Option('--allow', 'ACLs that allow').conflicts('deny'))
      .addOption(new Option('--match', 'also the prefixes and wildcards that cover the name').conflicts('prefixed'));

  remote(
    command('add', 'allow or deny each operation on each resource').addHelpText('after', ADD_EXAMPLES),
    async (api, _: [], options: AclOptions) => {
      const acls = combinations(options);
      if (options.user === undefined || options.operation === undefined || acls[0]?.resourceType === undefined)
        throw new SettingError('give --user, --operation, and --topic, --group, --transactional-id or --cluster');
      return report((await api.call<{ acls: Acl[] }>('POST', routeOf(options), { acls })).acls);
    },
  );

  for (const [method, subcommand] of [
    ['GET', filtered('list', 'list the ACLs that fit the flags')],
    [
      'DELETE',
      filtered('delete', 'delete the ACLs that fit the flags').option('--all', 'needed if no flag narrows it'),
    ],
  ] as const) {
    remote(subcommand, async (api, _: [], options: AclOptions) => {
      const found: Acl[] = [];
      for (const filter of combinations(options)) {
        const query = new URLSearchParams(
          Object.entries(filter).filter((entry): entry is [string, string] => entry[1] !== undefined),
        );
        if (options.all) query.set('all', 'true');
        if (method === 'DELETE' && query.size === 0) throw new SettingError('give flags that say which ACLs, or --all');
        found.push(...(await api.call<{ acls: Acl[] }>(method, `${routeOf(options)}?${query.toString()}`)).acls);
      }
      return report(found);
    });
  }
}

/** One for each resource and operation that the flags name. */
function combinations(options: AclOptions): AclFilter[] {
  const { user, host, topic, group, transactionalId, cluster, prefixed, match, allow, deny } = options;
  const names = {
    Topic: topic,
    Group: group,
    TransactionalId: transactionalId,
    Cluster: cluster ? CLUSTER_NAME : undefined,
  };
  const resources = namesOf(names).flatMap<AclFilter>((resourceType) =>
    names[resourceType] === undefined ? [] : { resourceType, resourceName: names[resourceType] },
  );
  return (resources.length > 0 ? resources : [{}]).flatMap((resource: AclFilter) =>
    (options.operation ?? [undefined]).map((operation) => ({
      ...resource,
      patternType: prefixed ? 'Prefixed' : resource.resourceType && (match ? 'Match' : 'Literal'),
      principal: user === undefined || user.startsWith(USER_PREFIX) ? user : USER_PREFIX + user,
      host,
      operation,
      permission: deny ? 'Deny' : allow ? 'Allow' : undefined,
    })),
  );
}

/** Otherwise the last one would win unnoticed. */
function once(value: string, earlier: string | undefined): string {
  if (earlier !== undefined) throw new InvalidArgumentError('The flag can be given only once.');
  return value;
}

/** Takes DescribeConfigs, describe-configs and Kafka's DESCRIBE_CONFIGS. */
function parseOperations(text: string, earlier: readonly Operation[] = []): Operation[] {
  const operations = text.split(',').map((word) => {
    const found = namesOf(OPERATIONS).find(
      (name) => name.toLowerCase() === word.replaceAll(/[-_ ]/g, '').toLowerCase(),
    );
    if (found === undefined) throw new InvalidArgumentError(`The operations are ${namesOf(OPERATIONS).join(', ')}.`);
    return found;
  });
  return [...new Set([...earlier, ...operations])];
}

function routeOf({ tenant }: AclOptions): string {
  return path`/v1/tenants/${tenant}/acls`;
}

function report(acls: readonly Acl[]): Report {
  const rows = acls.map((acl) => [
    acl.principal,
    acl.host,
    acl.permission,
    acl.operation,
    acl.resourceType,
    acl.patternType,
    acl.resourceName,
  ]);
  rows.sort((a, b) => (a.join('\0') < b.join('\0') ? -1 : 1));
  return {
    json: { acls },
    lines: table([['PRINCIPAL', 'HOST', 'PERMISSION', 'OPERATION', 'RESOURCE', 'PATTERN', 'NAME'], ...rows]),
  };
}
