import type { Command } from 'commander';
import type { PoolStatus } from '../service/pools.js';
import { type AdminClient, path } from './admin-client.js';
import { fields } from './output.js';
import { remote, type Report } from './remote.js';

/** `tenant` is the group of commands of that name. */
export function addPoolCommands(tenant: Command): void {
  remote(
    tenant.command('pin <name> <pool>').description('move a tenant to the nodes that were started with --pool'),
    (api, [name, pool]: [string, string]) => ask(api, 'PUT', name, { pool }),
  );
  remote(
    tenant.command('unpin <name>').description('move a tenant back to the shared nodes'),
    (api, [name]: [string]) => ask(api, 'DELETE', name),
  );
  remote(
    tenant.command('pool <name>').description("show a tenant's pool, and how far it has moved there"),
    (api, [name]: [string]) => ask(api, 'GET', name),
  );
}

async function ask(api: AdminClient, method: string, name: string, body?: object): Promise<Report> {
  const status = await api.call<PoolStatus>(method, path`/v1/tenants/${name}/pool`, body);
  const partitions = Object.entries(status.partitions).map(([stage, count]) => `${count} ${stage}`);
  const lines = fields({
    tenant: status.tenant,
    pool: status.pool ?? '(shared)',
    nodes: status.nodeIds.join(', '),
    partitions: partitions.join(', '),
  });
  return { json: status, lines };
}
