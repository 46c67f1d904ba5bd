import { waitFor } from '../../scripts/cluster/wait.js';
import { WireClient } from '../../scripts/cluster/wire-client.js';
import { FindCoordinator } from '../../wire/generated/find-coordinator.js';
import { OffsetFetch } from '../../wire/generated/offset-fetch.js';
import { expectCode, expectEqual } from './replies.js';

export type Connect = (address: string) => Promise<WireClient>;

/** Closes every connection that `use` opened, however it ends. */
export async function withConnections<Result>(use: (connect: Connect) => Promise<Result>): Promise<Result> {
  const clients: WireClient[] = [];
  try {
    return await use(async (address) => {
      const client = await WireClient.connect(address);
      clients.push(client);
      return client;
    });
  } finally {
    for (const client of clients) client.close();
  }
}

/** By key, the address of its coordinator, which may not serve yet. */
export async function askForCoordinators(
  client: WireClient,
  kind: 'group' | 'transaction',
  keys: readonly string[],
): Promise<Map<string, string>> {
  const request = { keyType: kind === 'group' ? 0 : 1, coordinatorKeys: keys };
  const { coordinators } = await client.send(FindCoordinator, 4, request);
  for (const coordinator of coordinators) expectCode('FindCoordinator', coordinator);
  const found = new Map(coordinators.map(({ key, host, port }) => [key, `${host}:${port}`]));
  expectEqual('keys with a coordinator', found.size, keys.length);
  return found;
}

/** The address of each group's coordinator, once all of them serve. Kafka creates its offsets topic on demand. */
export function findCoordinators(address: string, groupIds: readonly string[]): Promise<Map<string, string>> {
  const find = async (connect: Connect) => {
    const found = await askForCoordinators(await connect(address), 'group', groupIds);
    for (const coordinator of new Set(found.values())) {
      const groups = groupIds.filter((id) => found.get(id) === coordinator).map((groupId) => ({ groupId, topics: [] }));
      const reply = await (await connect(coordinator)).send(OffsetFetch, 8, { groups });
      for (const group of reply.groups) expectCode('OffsetFetch', group);
    }
    return found;
  };
  return waitFor('coordinators', () => withConnections(find));
}
