import { setTimeout } from 'node:timers/promises';
import type { Command } from 'commander';
import type { TenantSummary } from '../service/tenants.js';
import { type AdminClient, path, RefusedError } from './admin-client.js';
import { fields, table } from './output.js';
import { addPoolCommands } from './pool.js';
import { remote } from './remote.js';

const POLL_MS = 1000;
const POLLS_MAX = 120;

export function addTenantCommands(program: Command): void {
  const group = program.command('tenant').description('create, list, show, pin and delete tenants');

  remote(group.command('create <name>').description('create a tenant'), async (api, [name]: [string]) => {
    const json = await api.call<TenantSummary>('POST', '/v1/tenants', { name });
    const next = `  quorate user create NAME --tenant ${name} --password-stdin`;
    return { json, lines: [`Created tenant ${name}. Its first user will be its admin:`, next] };
  });

  remote(group.command('list').description('list the tenants'), async (api) => {
    const json = await api.call<{ tenants: TenantSummary[] }>('GET', '/v1/tenants');
    const rows = json.tenants.map((each) => [
      each.name,
      each.state,
      each.users,
      each.acls,
      each.topics,
      each.partitions,
    ]);
    return { json, lines: table([['NAME', 'STATE', 'USERS', 'ACLS', 'TOPICS', 'PARTITIONS'], ...rows]) };
  });

  remote(group.command('show <name>').description('show what a tenant owns'), async (api, [name]: [string]) => {
    const json = await api.call<TenantSummary>('GET', path`/v1/tenants/${name}`);
    return { json, lines: fields({ ...json }) };
  });

  remote(
    group
      .command('delete <name>')
      .description('delete a tenant with its users, ACLs, groups and transactional ids')
      .option('--force', 'also delete its topics and their records, for good'),
    async (api, [name]: [string], { force = false }: { force?: boolean }) => {
      const left = await api.call<TenantSummary | undefined>(
        'DELETE',
        path`/v1/tenants/${name}?force=${String(force)}`,
      );
      if (left !== undefined) await untilGone(api, left);
      return { json: { name, deleted: true }, lines: [`Deleted tenant ${name}.`] };
    },
  );

  addPoolCommands(group);
}

async function untilGone(api: AdminClient, { name, id }: TenantSummary): Promise<void> {
  process.stderr.write(`Tenant ${name} is being removed. That goes on if this command is stopped.\n`);
  for (let poll = 0; poll < POLLS_MAX; poll++) {
    await setTimeout(POLL_MS);
    try {
      if ((await api.call<TenantSummary>('GET', path`/v1/tenants/${name}`)).id !== id) return;
    } catch (error) {
      if (error instanceof RefusedError && error.status === 404) return;
      throw error;
    }
  }
  throw new Error(`tenant ${name} is still being removed, which needs etcd and a leader for each internal partition`);
}
