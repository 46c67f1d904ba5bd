import { type Command, Option } from 'commander';
import { SettingError } from '../config/setting-error.js';
import type { UserSummary } from '../service/users.js';
import { DEFAULT_TENANT } from '../tenancy/principal.js';
import { path } from './admin-client.js';
import { fields, table } from './output.js';
import { readPassword } from './password.js';
import { remote, type Report } from './remote.js';

interface UserOptions {
  readonly tenant: string;
  readonly passwordStdin?: boolean;
  /** False after --no-password. */
  readonly password?: boolean;
  readonly admin?: boolean;
  readonly bare?: boolean;
}

const CREATE_EXAMPLES = `
Examples:
  echo "$PASSWORD" | quorate user create alice --tenant acme --password-stdin
  quorate user create billing --tenant acme --no-password --admin`;

export function addUserCommands(program: Command): void {
  const group = program.command('user').description("create, list, show, alter and delete a tenant's users");
  const command = (usage: string, description: string): Command =>
    group.command(usage).description(description).option('--tenant <name>', "the user's tenant", DEFAULT_TENANT);

  remote(
    withPasswordFlags(command('create <name>', "create a user; a tenant's first is its admin"))
      .option('--admin', 'allow it everything within the tenant')
      .option('--bare', 'let it log in as NAME as well as TENANT/NAME; unique in the cluster')
      .addHelpText('after', CREATE_EXAMPLES),
    async (api, [name]: [string], options: UserOptions) => {
      const { tenant, admin, bare } = options;
      const password = await passwordOf(options);
      if (password === undefined)
        throw new SettingError('give --password-stdin, or --no-password for a certificate or a token');
      return report(
        await api.call<UserSummary>('POST', path`/v1/tenants/${tenant}/users`, { name, password, admin, bare }),
      );
    },
  );

  remote(command('list', "list a tenant's users"), async (api, _: [], { tenant }: UserOptions) => {
    const json = await api.call<{ users: UserSummary[] }>('GET', path`/v1/tenants/${tenant}/users`);
    const rows = json.users.map(({ name, login, admin, mechanisms }) => [name, login, admin, mechanisms.join(',')]);
    return { json, lines: table([['NAME', 'LOGIN', 'ADMIN', 'MECHANISMS'], ...rows]) };
  });

  remote(command('show <name>', 'show a user'), async (api, [name]: [string], { tenant }: UserOptions) =>
    report(await api.call<UserSummary>('GET', userPath(tenant, name))),
  );

  remote(
    withPasswordFlags(command('alter <name>', "change a user's password, or whether it is an admin"))
      .option('--admin', 'make it an admin')
      .option('--no-admin', 'leave it only the rights that ACLs give'),
    async (api, [name]: [string], options: UserOptions) => {
      const { tenant, admin } = options;
      const password = await passwordOf(options);
      if (password === undefined && admin === undefined)
        throw new SettingError('give --password-stdin, --no-password, --admin or --no-admin');
      return report(await api.call<UserSummary>('PATCH', userPath(tenant, name), { password, admin }));
    },
  );

  remote(
    command('delete <name>', 'delete a user and the ACLs that allow it anything'),
    async (api, [name]: [string], { tenant }: UserOptions) => {
      await api.call('DELETE', userPath(tenant, name));
      return { json: { tenant, name, deleted: true }, lines: [`Deleted user ${name} of tenant ${tenant}.`] };
    },
  );
}

function withPasswordFlags(command: Command): Command {
  return command
    .addOption(new Option('--password-stdin', 'read the password from standard input').conflicts('password'))
    .option('--no-password', 'it logs in only with a certificate or a token');
}

/** Null for none, and undefined if the flags do not say. */
async function passwordOf({ passwordStdin, password }: UserOptions): Promise<string | null | undefined> {
  if (passwordStdin) return readPassword(process.stdin);
  return password === false ? null : undefined;
}

function userPath(tenant: string, name: string): string {
  return path`/v1/tenants/${tenant}/users/${name}`;
}

function report(user: UserSummary): Report {
  return { json: user, lines: fields({ ...user, mechanisms: user.mechanisms.join(',') }) };
}
