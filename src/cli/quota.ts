import type { Command } from 'commander';
import { quote, SettingError } from '../config/setting-error.js';
import type { TenantQuotas } from '../service/quotas.js';
import { parseQuota, parseQuotaName, QUOTA_NAMES, type QuotaName, QUOTAS } from '../tenancy/quotas/definitions.js';
import { type AdminClient, path } from './admin-client.js';
import { table } from './output.js';
import { remote, type Report } from './remote.js';

const HEADINGS = ['QUOTA', 'LIMIT', 'USAGE'];

export function addQuotaCommands(program: Command): void {
  const group = program.command('quota').description("set, list, show and delete tenants' quotas");
  const summaries = table(QUOTA_NAMES.map((name) => [`  ${name}`, QUOTAS[name].summary]));

  remote(
    group
      .command('set <tenant> <quota=value...>')
      .description('set some quotas, such as produce.bytes=5MB/s storage.bytes=1GB, and keep the others')
      .addHelpText('after', `\nQuotas, each for the whole cluster:\n${summaries.join('\n')}`),
    (api, [tenant, assignments]: [string, string[]]) => change(api, tenant, assignments.map(parseAssignment)),
  );

  remote(group.command('list').description('list the quotas of every tenant'), async (api) => {
    const json = await api.call<{ tenants: TenantQuotas[] }>('GET', '/v1/quotas');
    const rows = json.tenants.flatMap((each) => rowsOf(each).map((row) => [each.tenant, ...row]));
    return { json, lines: table([['TENANT', ...HEADINGS], ...rows]) };
  });

  remote(
    group.command('show <tenant>').description("show a tenant's limits and usage"),
    async (api, [tenant]: [string]) => reportOf(await api.call<TenantQuotas>('GET', routeOf(tenant))),
  );

  remote(
    group.command('delete <tenant> [quota...]').description("remove the named quotas, or else all of the tenant's"),
    (api, [tenant, given]: [string, string[]]) => {
      const names = given.length === 0 ? QUOTA_NAMES : given.map(parseQuotaName);
      return change(
        api,
        tenant,
        names.map((name) => [name, null]),
      );
    },
  );
}

function parseAssignment(text: string): [QuotaName, number] {
  const at = text.indexOf('=');
  if (at < 0) throw new SettingError(`${quote(text)} is not QUOTA=VALUE, such as produce.bytes=5MB/s`);
  const name = parseQuotaName(text.slice(0, at));
  return [name, parseQuota(name, text.slice(at + 1))];
}

async function change(api: AdminClient, tenant: string, changes: [QuotaName, number | null][]): Promise<Report> {
  const repeated = changes.find(([name], at) => changes.findIndex(([other]) => other === name) < at);
  if (repeated !== undefined) throw new SettingError(`${repeated[0]} is given twice`);
  return reportOf(await api.call<TenantQuotas>('PATCH', routeOf(tenant), Object.fromEntries(changes)));
}

function routeOf(tenant: string): string {
  return path`/v1/tenants/${tenant}/quotas`;
}

function reportOf(json: TenantQuotas): Report {
  const rows = rowsOf(json);
  return { json, lines: rows.length === 0 ? [`Tenant ${json.tenant} has no quotas.`] : table([HEADINGS, ...rows]) };
}

function rowsOf({ limits, usage }: TenantQuotas): (string | undefined)[][] {
  return QUOTA_NAMES.filter((name) => name in limits).map((name) => [
    name,
    ...[limits[name], usage[name]].map((value) => (value === undefined ? undefined : QUOTAS[name].display(value))),
  ]);
}
